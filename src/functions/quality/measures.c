/* Input validation and result columns, shared by nnembed_quality and nnembed_evaluate. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"

#include "functions/quality/measures.h"
#include "pg/compat.h"
#include "pg/pg_env.h"
#include "pg/sql_call.h"
#include "pg/vector_arg.h"

bool
nn_measures_check_vector(NnVector vector, NnModelMetric metric)
{
	nn_vector_check_float4_range(vector);
	return metric != NN_MODEL_COSINE || !nn_vector_is_zero(vector);
}

static Datum
create_array(Oid type, size_t element_size, const void *values, int count)
{
	if (count == 0)
		return PointerGetDatum(construct_empty_array(type));

	ArrayType *array = nn_array_create(type, element_size, count);

	memcpy(ARR_DATA_PTR(array), values, element_size * count);
	return PointerGetDatum(array);
}

static NullableDatum
compute_mean_ratio(const NnQualityMetrics *metrics)
{
	double mean = 0;

	for (int i = 0; i < metrics->ratio_count; i++)
		mean += metrics->ratios[i] / metrics->ratio_count;
	return (NullableDatum){Float8GetDatum(mean), metrics->ratio_count == 0};
}

/* Returns a percentile of the sorted distance ratios, as percentile_disc defines it. */
static NullableDatum
get_ratio_percentile(const NnQualityMetrics *metrics, int percent)
{
	Assert(percent >= 1 && percent <= 100);

	if (metrics->ratio_count == 0)
		return (NullableDatum){.isnull = true};
	return (NullableDatum){Float8GetDatum(metrics->ratios[(metrics->ratio_count * percent - 1) / 100])};
}

void
nn_measures_compute_columns(const NnQualityRequest *request, NullableDatum *columns)
{
	NnArena arena = {.env = nn_pg_env_create(CurrentMemoryContext)};
	NnQualityMetrics metrics;

	nn_pg_check_status(nn_quality_compute_metrics(&arena, request, &metrics), "measure quality");

	const NullableDatum row[NN_MEASURE_COLUMN_COUNT] = {
	    {Int32GetDatum(request->rows.count)},
	    {Int32GetDatum(metrics.query_count)},
	    {BoolGetDatum(metrics.is_sampled)},
	    {Float8GetDatum(metrics.auc)},
	    {Float8GetDatum(metrics.recall)},
	    {Float8GetDatum(metrics.top_k_hit_rates[0])},
	    {Float8GetDatum(metrics.top_k_hit_rates[1])},
	    {Float8GetDatum(metrics.top_k_hit_rates[2])},
	    {Float8GetDatum(metrics.top_k_hit_rates[3])},
	    compute_mean_ratio(&metrics),
	    get_ratio_percentile(&metrics, 50),
	    get_ratio_percentile(&metrics, 90),
	    {create_array(INT4OID, sizeof(int), metrics.k, metrics.curve_length)},
	    {create_array(FLOAT8OID, sizeof(double), metrics.q_nx, metrics.curve_length)},
	    {create_array(FLOAT8OID, sizeof(double), metrics.r_nx, metrics.curve_length)},
	    {create_array(FLOAT8OID, sizeof(double), metrics.ratios, metrics.ratio_count)}};

	memcpy(columns, row, sizeof(row));
	nn_arena_free(&arena);
}
