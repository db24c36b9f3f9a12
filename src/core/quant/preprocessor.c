/* Fits and applies the preprocessing of an index's vectors. */
#include "core/quant/preprocessor.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "core/math/topk.h"
#include "core/simd/vector_math.h"

/* Limit on a preprocessed norm. Sums of squares of coordinates this large still fit in a float. */
#define MAX_NORM 1e12

/* A sample vector with a larger norm would dominate the mean and the scale. */
#define MAX_NORM_TO_MEDIAN_RATIO 1000

/*
 * The near-mean threshold is NEAR_MEAN_FACTOR times the 1/NEAR_MEAN_QUANTILE_DIVISOR quantile of the sample's
 * squared norms. Up to MIN_NEAR_MEAN_SQ_NORM the test is disabled: the sample has vectors near the mean, so
 * the lists there serve new ones too.
 */
#define NEAR_MEAN_QUANTILE_DIVISOR 300
#define NEAR_MEAN_FACTOR 0.7
#define MIN_NEAR_MEAN_SQ_NORM 0.2

const float nn_zero_vector[NN_MAX_DIMS] = {0};

NN_VECTORIZED static void
center_and_scale(const NnPreprocessor *preprocessor, NnVector vector, double norm_factor,
                 float *restrict output)
{
	const float *mean = preprocessor->mean ? preprocessor->mean : nn_zero_vector;
	const double scale = preprocessor->scale;

	for (int i = 0; i < vector.dims; i++)
		output[i] = (float) ((nn_vector_get_element(vector, i) * norm_factor - mean[i]) * scale);
}

/* If target_norm is positive, first scales the vector to that norm. */
static NnPreprocessStatus
preprocess_vector(const NnPreprocessor *preprocessor, NnVector vector, double target_norm,
                  float *preprocessed)
{
	NN_ASSERT(vector.dims == preprocessor->dims && vector.dims <= NN_MAX_DIMS);

	double sq_norm = target_norm > 0 ? nn_kernels.dot(vector, vector) : 1;

	if (sq_norm == 0)
		return NN_PREPROCESS_ZERO_NORM;
	center_and_scale(preprocessor, vector, target_norm > 0 ? target_norm / sqrt(sq_norm) : 1, preprocessed);
	if (nn_dot(preprocessed, preprocessed, vector.dims) < MAX_NORM * MAX_NORM)
		return sq_norm > NN_MAX_INACCURATE_SUM && isfinite(sq_norm) ? NN_PREPROCESS_OK
		                                                            : NN_PREPROCESS_CLIPPED;
	for (int i = 0; i < vector.dims; i++)
		preprocessed[i] = fmaxf(-MAX_NORM, fminf(MAX_NORM, preprocessed[i]));
	return NN_PREPROCESS_CLIPPED;
}

NnPreprocessStatus
nn_preprocessor_apply_unscaled(const NnPreprocessor *preprocessor, NnVector vector, float *preprocessed)
{
	return preprocess_vector(preprocessor, vector, preprocessor->metric == NN_METRIC_COSINE ? 1 : 0,
	                         preprocessed);
}

NN_COLD static NnPreprocessStatus
preprocess_tiny_vector(const NnPreprocessor *preprocessor, NnVector vector, float *preprocessed)
{
	double rescaled[NN_MAX_DIMS];

	nn_vector_rescale(vector, rescaled);
	return nn_preprocessor_apply_unscaled(preprocessor, (NnVector){rescaled, vector.dims, true},
	                                      preprocessed);
}

NnPreprocessStatus
nn_preprocessor_apply(const NnPreprocessor *preprocessor, NnVector vector, float *preprocessed)
{
	const NnPreprocessStatus status = nn_preprocessor_apply_unscaled(preprocessor, vector, preprocessed);

	if (status != NN_PREPROCESS_OK && preprocessor->metric == NN_METRIC_COSINE &&
	    nn_vector_is_tiny(vector, nn_kernels.dot(vector, vector)))
		return preprocess_tiny_vector(preprocessor, vector, preprocessed);
	return status;
}

NnPreprocessStatus
nn_preprocessor_apply_to_query(const NnPreprocessor *preprocessor, NnVector query, float *preprocessed)
{
	if (preprocessor->metric == NN_METRIC_INNER_PRODUCT)
		return preprocess_vector(preprocessor, query, preprocessor->typical_norm, preprocessed);
	return nn_preprocessor_apply(preprocessor, query, preprocessed);
}

void
nn_preprocessor_invert(const NnPreprocessor *preprocessor, const float *preprocessed, float *vector)
{
	const double norm_factor = preprocessor->metric == NN_METRIC_COSINE ? preprocessor->typical_norm : 1;
	const double inverse_scale = 1 / preprocessor->scale;

	for (int i = 0; i < preprocessor->dims; i++)
	{
		double value = (preprocessed[i] * inverse_scale + preprocessor->mean[i]) * norm_factor;

		vector[i] = (float) NN_MAX(-FLT_MAX, NN_MIN(FLT_MAX, value));
	}
}

double
nn_preprocessor_compute_bias(const NnPreprocessor *preprocessor, const float *preprocessed)
{
	if (preprocessor->metric == NN_METRIC_INNER_PRODUCT)
		return -2 * preprocessor->scale * nn_dot(preprocessor->mean, preprocessed, preprocessor->dims);
	return nn_dot(preprocessed, preprocessed, preprocessor->dims);
}

static float
compute_row_norm(const NnMatrix *matrix, int row)
{
	return (float) fmin(
	    FLT_MAX, sqrt(nn_dot(nn_matrix_get_row(matrix, row), nn_matrix_get_row(matrix, row), matrix->cols)));
}

/* Removes the rows that must not influence the fit. Returns the median of the nonzero norms. */
static double
remove_extreme_rows(NnMetric metric, NnMatrix *sample, uint64_t *tags, NnKeyId *norms)
{
	int nonzero_count = 0;
	int kept_count = 0;

	for (int row = 0; row < sample->rows; row++)
		if (compute_row_norm(sample, row) > 0)
			norms[nonzero_count++] = nn_keyid_pack(compute_row_norm(sample, row), row);
	nn_keyid_sort(norms, nonzero_count);

	double median = nonzero_count > 0 ? nn_keyid_get_key(norms[nonzero_count / 2]) : 0;

	for (int row = 0; row < sample->rows; row++)
	{
		double norm = compute_row_norm(sample, row);

		if (metric == NN_METRIC_COSINE ? norm == 0 : norm > MAX_NORM_TO_MEDIAN_RATIO * median)
			continue;
		tags[kept_count] = tags[row];
		memmove(nn_matrix_get_row(sample, kept_count++), nn_matrix_get_row(sample, row),
		        sample->cols * sizeof(float));
	}
	sample->rows = kept_count;
	return median;
}

/* `sums` is zeroed scratch space for one row. */
static NnStatus
fit_mean_and_scale(const NnMatrix *sample, double *sums, NnPreprocessor *preprocessor)
{
	double sq_dist_sum = 0;

	for (int row = 0; row < sample->rows; row++)
		for (int i = 0; i < sample->cols; i++)
			sums[i] += nn_matrix_get_row(sample, row)[i];
	for (int i = 0; i < sample->cols; i++)
		preprocessor->mean[i] = (float) (sums[i] / NN_MAX(1, sample->rows));
	for (int row = 0; row < sample->rows; row++)
		sq_dist_sum += nn_kernels.squared_l2((NnVector){nn_matrix_get_row(sample, row), sample->cols, false},
		                                     (NnVector){preprocessor->mean, sample->cols, false});
	if (sq_dist_sum == 0)
		return NN_TOO_FEW_ROWS;
	preprocessor->scale = sqrt(sample->rows / sq_dist_sum);
	return NN_OK;
}

/* `scratch` has space for one row. */
static void
preprocess_in_place(const NnPreprocessor *preprocessor, const NnMatrix *sample, float *scratch)
{
	for (int i = 0; i < sample->rows; i++)
	{
		memcpy(scratch, nn_matrix_get_row(sample, i), sample->cols * sizeof(float));
		nn_preprocessor_apply(preprocessor, (NnVector){scratch, sample->cols, false},
		                      nn_matrix_get_row(sample, i));
	}
}

static double
compute_near_mean_threshold(const NnMatrix *preprocessed, NnKeyId *norms)
{
	for (int row = 0; row < preprocessed->rows; row++)
		norms[row] = nn_keyid_pack(compute_row_norm(preprocessed, row), row);
	nn_keyid_sort(norms, preprocessed->rows);

	const double sq_norm =
	    NEAR_MEAN_FACTOR * pow(nn_keyid_get_key(norms[preprocessed->rows / NEAR_MEAN_QUANTILE_DIVISOR]), 2);

	return sq_norm > MIN_NEAR_MEAN_SQ_NORM ? sq_norm : 0;
}

NnStatus
nn_preprocessor_fit(NnArena *result_arena, NnMetric metric, NnMatrix *sample, uint64_t *tags,
                    NnPreprocessor *preprocessor)
{
	NnArena scratch = {.env = result_arena->env};
	NnKeyId *norms = NN_NEW(&scratch, NnKeyId, sample->rows);
	double *sums = NN_NEW(&scratch, double, sample->cols);
	float *scratch_vector = NN_NEW(&scratch, float, sample->cols);
	float *mean = NN_NEW(result_arena, float, sample->cols);
	NnStatus status = NN_NO_MEMORY;

	if (!scratch.failed && !result_arena->failed)
	{
		*preprocessor = nn_preprocessor_make_identity(metric, sample->cols);
		preprocessor->typical_norm = remove_extreme_rows(metric, sample, tags, norms);
		if (metric == NN_METRIC_COSINE)
			preprocess_in_place(preprocessor, sample, scratch_vector);
		preprocessor->mean = mean;
		status = fit_mean_and_scale(sample, sums, preprocessor);
	}
	if (status == NN_OK)
	{
		preprocess_in_place(preprocessor, sample, scratch_vector);
		preprocessor->near_mean_sq_norm = compute_near_mean_threshold(sample, norms);
	}
	nn_arena_free(&scratch);
	return status;
}
