/* The SQL names of distance metrics, and the one conversion between their two stored enums. */
#include "postgres.h"

#include "pg/metric.h"

NnMetric
nn_metric_from_model_metric(NnModelMetric metric)
{
	static const NnMetric metrics[NN_MODEL_METRIC_COUNT] = {
	    [NN_MODEL_L2] = NN_METRIC_L2, [NN_MODEL_COSINE] = NN_METRIC_COSINE};

	Assert(metric < lengthof(metrics));
	return metrics[metric];
}

const char *
nn_metric_get_name(NnMetric metric)
{
	static const char *const names[] = {
	    [NN_METRIC_L2] = "l2", [NN_METRIC_COSINE] = "cosine", [NN_METRIC_INNER_PRODUCT] = "ip"};

	Assert(metric < lengthof(names) && names[metric] != NULL);
	return names[metric];
}
