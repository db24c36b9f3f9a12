/* Tests SQ codes. Exact search is correct only if no lower bound exceeds the operator's value. */
#include <float.h>
#include <string.h>

#include "check.h"
#include "core/base/rng.h"
#include "core/quant/sq_code.h"

#define ROW_COUNT 12
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/*
 * Most patterns quantize with no error, or with an error parallel to the difference from another such vector.
 * In both cases the bound is tight, so any rounding error shows.
 */
typedef enum Pattern
{
	NORMAL,
	CONSTANT,
	TWO_LEVELS,
	LATTICE,
	HALF_STEPS,
	SPIKE,
	MIXED_MAGNITUDES,
	PATTERN_COUNT
} Pattern;

/* Rows are `shift + scale * pattern`, stored as float or double. */
typedef struct Trial
{
	NnRng *rng;
	NnArena *arena;
	int dims;
	double scale;
	double shift;
	NnPreprocessor preprocessor;
	NnVector rows[ROW_COUNT];
	NnSqBatch sq_codes;
} Trial;

static double
generate_element(NnRng *rng, Pattern pattern, int i)
{
	switch (pattern)
	{
		case CONSTANT:
			return 1;
		case TWO_LEVELS:
			return i % 2;
		case LATTICE:
			return i == 0 ? 1 : (double) nn_rng_next_below(rng, 4) / 3;
		case HALF_STEPS:
			return i < 2 ? i : 0.4999;
		case SPIKE:
			return i == 0 ? 1 : 1e-3;
		case MIXED_MAGNITUDES:
			return nn_rng_next_normal(rng) * pow(10, -12 * nn_rng_next_uniform(rng));
		default:
			return nn_rng_next_normal(rng);
	}
}

/* Stores the values as double, or sometimes as float where they fit. */
static NnVector
store_vector(const Trial *trial, const double *values)
{
	float *floats = NN_NEW(trial->arena, float, trial->dims);
	bool fits_float = nn_rng_next_below(trial->rng, 2) == 0;

	for (int i = 0; fits_float && i < trial->dims; i++)
	{
		fits_float = fabs(values[i]) <= FLT_MAX;
		floats[i] = fits_float ? (float) values[i] : 0;
	}
	return (NnVector){fits_float ? (const void *) floats : values, trial->dims, !fits_float};
}

static NnVector
generate_vector(const Trial *trial, Pattern pattern, double factor)
{
	double *values = NN_NEW(trial->arena, double, trial->dims);

	for (int i = 0; i < trial->dims; i++)
		values[i] = trial->shift + trial->scale * factor * generate_element(trial->rng, pattern, i);
	return store_vector(trial, values);
}

/* Usually a standard normal value, but sometimes 0 or of extreme magnitude. */
static double
generate_factor(NnRng *rng)
{
	switch (nn_rng_next_below(rng, 12))
	{
		case 0:
			return 0;
		case 1:
			return pow(10, 50 * nn_rng_next_uniform(rng) - 25);
		default:
			return nn_rng_next_normal(rng);
	}
}

/* A point on the line through a and b, sometimes very close to a, and sometimes scaled. */
static NnVector
generate_related_vector(const Trial *trial, NnVector a, NnVector b)
{
	const double weight = pow(10, -17 * nn_rng_next_uniform(trial->rng)) * nn_rng_next_normal(trial->rng);
	const double factor = nn_rng_next_below(trial->rng, 3) == 0 ? generate_factor(trial->rng) : 1;
	double *values = NN_NEW(trial->arena, double, trial->dims);

	for (int i = 0; i < trial->dims; i++)
		values[i] = factor * (nn_vector_get_element(a, i) +
		                      weight * (nn_vector_get_element(b, i) - nn_vector_get_element(a, i)));
	return store_vector(trial, values);
}

/*
 * Fits the preprocessor as a build does. It stays the identity if the sample is constant in single precision.
 */
static void
fit_preprocessor(Trial *trial)
{
	const Pattern pattern = nn_rng_next_below(trial->rng, PATTERN_COUNT);
	NnMatrix sample = {NN_NEW(trial->arena, float, (size_t) ROW_COUNT * trial->dims), ROW_COUNT, trial->dims};
	uint64_t tags[ROW_COUNT] = {0};
	NnPreprocessor preprocessor;

	for (int row = 0; row < ROW_COUNT; row++)
	{
		const NnVector vector = generate_vector(trial, pattern, nn_rng_next_normal(trial->rng));

		for (int i = 0; i < trial->dims; i++)
			nn_matrix_get_row(&sample, row)[i] =
			    (float) fmax(-FLT_MAX, fmin(FLT_MAX, nn_vector_get_element(vector, i)));
	}
	if (nn_preprocessor_fit(trial->arena, trial->preprocessor.metric, &sample, tags, &preprocessor) == NN_OK)
		trial->preprocessor = preprocessor;
}

static const NnSqCode *
get_sq_code(const Trial *trial, int row)
{
	return (const NnSqCode *) ((const char *) trial->sq_codes.first + row * trial->sq_codes.stride);
}

/* The bytes between and after the SQ codes are arbitrary, as on a page. */
static void
encode_rows(Trial *trial)
{
	const NnSqFormat format = nn_sq_make_format(trial->dims, 0);
	const size_t stride = nn_sq_code_size(format) + 8;
	char *page = NN_NEW(trial->arena, char, (ROW_COUNT * stride) + NN_SQ_OVERREAD_BYTES);
	float *preprocessed = NN_NEW(trial->arena, float, trial->dims);

	memset(page, 0xFF, ROW_COUNT * stride + NN_SQ_OVERREAD_BYTES);
	trial->sq_codes = (NnSqBatch){(const NnSqCode *) page, stride, ROW_COUNT, NULL};
	for (int row = 0; row < ROW_COUNT; row++)
	{
		const NnPreprocessStatus status =
		    nn_preprocessor_apply(&trial->preprocessor, trial->rows[row], preprocessed);

		/* An index stores no SQ code for a zero norm. Here it gets one that gives no bound. */
		nn_sq_encode(format, preprocessed, status, (NnSqCode *) (page + row * stride));
	}
}

static NnSqQuery
prepare_query(const Trial *trial, NnVector query)
{
	return nn_sq_make_query(
	    &trial->preprocessor, query,
	    NN_NEW(trial->arena, int8_t, nn_sq_query_buffer_size(nn_sq_make_format(trial->dims, 0))));
}

static void
check_bounds(const Trial *trial, NnVector vector)
{
	const NnSqQuery query = prepare_query(trial, vector);
	float keys[ROW_COUNT];

	nn_sq_compute_lower_bounds(&query, trial->sq_codes, keys);
	for (int row = 0; row < ROW_COUNT; row++)
	{
		const double bound = nn_sq_key_to_distance(&query, keys[row]);
		double distance;

		/* A top-k buffer would never accept such a key, and the row would be lost. */
		CHECK_COMPARE(keys[row], <, INFINITY);
		if (nn_distance_compute(trial->preprocessor.metric, trial->rows[row], vector, &distance) &&
		    !isnan(distance) && !(bound <= distance))
			check_fail(__FILE__, __LINE__, "metric %d, %d dims, scale %g, shift %g: bound %.17g > %.17g",
			           trial->preprocessor.metric, trial->dims, trial->scale, trial->shift, bound, distance);
	}
}

static void
run_trial(NnRng *rng, NnMetric metric, int dims)
{
	static const double scales[] = {1,      1,      1,     255,   1e-6,  1e-12,  1e-17,  1e-20,
	                                1e-22,  1e-30,  1e-38, 1e-44, 1e-80, 1e-140, 1e-160, 1e-162,
	                                1e-200, 1e-310, 1e11,  1e20,  1e37,  1e100,  1e150};
	static const double shifts[] = {0, 0, 0, 0, 1, -1e3, 1e6, 1e12};
	NnArena arena = {.env = &check_env};
	Trial trial = {rng, &arena, dims, scales[nn_rng_next_below(rng, COUNT_OF(scales))]};

	nn_kernels_select_level(nn_rng_next_below(rng, NN_SIMD_LEVEL_COUNT));
	trial.shift = trial.scale * shifts[nn_rng_next_below(rng, COUNT_OF(shifts))];
	trial.preprocessor = nn_preprocessor_make_identity(metric, dims);
	if (nn_rng_next_below(rng, 2) == 0)
		fit_preprocessor(&trial);
	for (int row = 0; row < ROW_COUNT; row++)
		trial.rows[row] =
		    generate_vector(&trial, nn_rng_next_below(rng, PATTERN_COUNT), generate_factor(rng));
	encode_rows(&trial);

	/* A standby's CPU can differ from the one that wrote the SQ codes. */
	nn_kernels_select_level(nn_rng_next_below(rng, NN_SIMD_LEVEL_COUNT));
	for (int row = 0; row < ROW_COUNT; row++)
	{
		check_bounds(&trial, trial.rows[row]);
		check_bounds(&trial, generate_related_vector(&trial, trial.rows[row],
		                                             trial.rows[nn_rng_next_below(rng, ROW_COUNT)]));
		check_bounds(&trial,
		             generate_vector(&trial, nn_rng_next_below(rng, PATTERN_COUNT), generate_factor(rng)));
	}
	nn_arena_free(&arena);
}

TEST(sq_code_bound_never_exceeds_distance)
{
	static const int dimensions[] = {1,   2,   3,   4,    5,    16,   17,   64,   65,
	                                 127, 500, 501, 1024, 1025, 8000, 8001, 16384};
	NnRng rng = {1};

	for (NnMetric metric = NN_METRIC_L2; metric <= NN_METRIC_INNER_PRODUCT; metric++)
		for (size_t d = 0; d < COUNT_OF(dimensions); d++)
			for (int trial = 0; trial < 8 + 40000 / (dimensions[d] + 40); trial++)
				run_trial(&rng, metric, dimensions[d]);
}

/* Sums over pairs of normally distributed vectors. */
typedef struct ErrorSums
{
	double bound_gap;      /* distance - lower bound */
	double estimate_error; /* |distance - estimate| */
	double distance_sum;   /* the scale for both */
	int overestimate_count;
	int pair_count;
} ErrorSums;

static void
add_errors(NnRng *rng, NnMetric metric, int dims, ErrorSums *sums)
{
	NnArena arena = {.env = &check_env};
	Trial trial = {rng, &arena, dims, .scale = 1,
	               .preprocessor = nn_preprocessor_make_identity(metric, dims)};
	float keys[ROW_COUNT];

	for (int row = 0; row < ROW_COUNT; row++)
		trial.rows[row] = generate_vector(&trial, NORMAL, 1);
	encode_rows(&trial);

	const NnVector vector = generate_vector(&trial, NORMAL, 1);
	const NnSqQuery query = prepare_query(&trial, vector);

	nn_sq_compute_lower_bounds(&query, trial.sq_codes, keys);
	for (int row = 0; row < ROW_COUNT; row++)
	{
		const double estimate =
		    nn_sq_key_to_distance(&query, nn_sq_estimate_key(&query, get_sq_code(&trial, row)));
		double distance;

		nn_distance_compute(metric, trial.rows[row], vector, &distance);
		sums->bound_gap += distance - nn_sq_key_to_distance(&query, keys[row]);
		sums->estimate_error += fabs(distance - estimate);
		sums->distance_sum += metric == NN_METRIC_INNER_PRODUCT ? dims : distance;
		sums->overestimate_count += estimate > distance;
		sums->pair_count++;
	}
	nn_arena_free(&arena);
}

/* A bound of -infinity would pass the test above. */
TEST(sq_code_bound_and_estimate_are_tight)
{
	static const int dimensions[] = {32, 128, 768, 1536};
	NnRng rng = {2};

	for (NnMetric metric = NN_METRIC_L2; metric <= NN_METRIC_INNER_PRODUCT; metric++)
		for (size_t d = 0; d < COUNT_OF(dimensions); d++)
		{
			/* Normal values span about 7 standard deviations, and the error is step / sqrt(12). */
			const double quantization_error =
			    7 / sqrt(12) / ((1 << nn_sq_make_format(dimensions[d], 0).bits) - 1);
			ErrorSums sums = {0};

			for (int trial = 0; trial < 100; trial++)
				add_errors(&rng, metric, dimensions[d], &sums);
			CHECK_COMPARE(sums.bound_gap / sums.distance_sum, <, 3 * quantization_error);
			CHECK_COMPARE(sums.estimate_error, <, sums.bound_gap / 2);
			CHECK_COMPARE(sums.overestimate_count, <, sums.pair_count / 50.0);
		}
}
