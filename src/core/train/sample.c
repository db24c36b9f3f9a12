/* Shuffles a sample, and normalizes or clips its rows. */
#include "core/train/sample.h"

#include "core/base/rng.h"
#include "core/math/distance.h"
#include "core/math/quantile.h"
#include "core/model/codec.h"
#include "core/simd/kernels.h"

#define ROWS_PER_CANCEL_CHECK 1024

/* Evenly spaced rows from which the center and the inlier radius are estimated. */
#define CENTER_SAMPLE_SIZE 15
#define RADIUS_SAMPLE_SIZE 1024

/*
 * The inlier radius is the INLIER_QUANTILE quantile of the distance from the center. A row beyond
 * OUTLIER_RADIUS_FACTOR times that radius is an outlier, and is moved onto the radius.
 */
#define OUTLIER_RADIUS_FACTOR 100
#define INLIER_QUANTILE 0.95

void
nn_sample_convert_row(NnVector vector, NnModelMetric metric, float *row)
{
	if (metric == NN_MODEL_COSINE)
		nn_vector_copy_direction(vector, row);
	else
		nn_vector_to_floats(vector, row);
}

NnStatus
nn_sample_shuffle(const NnEnv *env, const NnMatrix *sample, int draw_count, uint64_t seed)
{
	NN_ASSERT(draw_count >= 0 && draw_count <= sample->rows);

	NnRng rng = {seed};

	for (int row = sample->rows - 1; row >= sample->rows - draw_count; row--)
	{
		float *values = nn_matrix_get_row(sample, row);
		float *other_values = nn_matrix_get_row(sample, (int) nn_rng_next_below(&rng, row + 1));

		for (int col = 0; col < sample->cols; col++)
		{
			float value = values[col];

			values[col] = other_values[col];
			other_values[col] = value;
		}
		if (row % ROWS_PER_CANCEL_CHECK == 0)
			NN_TRY(nn_env_check_cancel(env));
	}
	return NN_OK;
}

uint32_t
nn_sample_compute_row_digest(const float *values, int dims)
{
	return (uint32_t) nn_model_compute_checksum((const uint8_t *) values, dims * sizeof(float));
}

static double
compute_radius(const NnMatrix *sample, int row, const float *center)
{
	return sqrt(nn_kernels.squared_l2((NnVector){nn_matrix_get_row(sample, row), sample->cols, false},
	                                  (NnVector){center, sample->cols, false}));
}

/* Sets `center` to the median of each column, and returns the inlier radius. */
static double
estimate_inlier_radius(const NnMatrix *sample, float *center)
{
	double values[RADIUS_SAMPLE_SIZE];
	int count = NN_MIN(sample->rows, CENTER_SAMPLE_SIZE);

	for (int col = 0; col < sample->cols; col++)
	{
		for (int i = 0; i < count; i++)
			values[i] = nn_matrix_get_row(sample, (int) ((int64_t) i * sample->rows / count))[col];
		center[col] = (float) nn_compute_quantile(values, count, 0.5);
	}
	count = NN_MIN(sample->rows, RADIUS_SAMPLE_SIZE);
	for (int i = 0; i < count; i++)
		values[i] = compute_radius(sample, (int) ((int64_t) i * sample->rows / count), center);
	return nn_compute_quantile(values, count, INLIER_QUANTILE);
}

NnStatus
nn_sample_normalize_or_clip(const NnEnv *env, const NnMatrix *sample, NnModelMetric metric)
{
	const bool is_cosine = metric == NN_MODEL_COSINE;
	float center[NN_MAX_DIMS] = {0};
	const double target_radius = is_cosine ? 1 : estimate_inlier_radius(sample, center);
	const double max_radius = is_cosine ? 0 : OUTLIER_RADIUS_FACTOR * target_radius;

	for (int row = 0; target_radius > 0 && row < sample->rows; row++)
	{
		const double radius = compute_radius(sample, row, center);
		const double factor = radius > max_radius ? target_radius / radius : 1;
		float *values = nn_matrix_get_row(sample, row);

		for (int col = 0; radius > max_radius && col < sample->cols; col++)
			values[col] = (float) (center[col] + ((double) values[col] - center[col]) * factor);
		if (row % ROWS_PER_CANCEL_CHECK == 0)
			NN_TRY(nn_env_check_cancel(env));
	}
	return NN_OK;
}
