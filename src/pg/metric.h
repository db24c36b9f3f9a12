/* The SQL names of distance metrics, and the one conversion between their two stored enums. */
#ifndef NN_PG_METRIC_H
#define NN_PG_METRIC_H

#include "core/math/distance.h"
#include "core/model/model.h"

#define NN_MODEL_METRIC_COUNT (NN_MODEL_COSINE + 1)

/* Returns the NnMetric for a model's metric. Both enums are stored, with different values, so never cast. */
NnMetric nn_metric_from_model_metric(NnModelMetric metric);

/* Returns the static string that options and views use for `metric`: "l2", "cosine" or "ip". */
const char *nn_metric_get_name(NnMetric metric);

#endif
