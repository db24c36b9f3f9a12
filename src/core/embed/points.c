/*
 * Reads a map's input rows into a centered and scaled float matrix.
 *
 * Each row is first stored as a unit direction from the origin, with its radius kept separately as a double.
 * The scale is chosen once all radii are known. Thus no offset, scale or outlier reduces the precision of the
 * other rows.
 */
#include "core/embed/points.h"

#include <string.h>

#include "core/base/rng.h"
#include "core/math/linalg.h"
#include "core/math/quantile.h"
#include "core/simd/kernels.h"

/* The origin is the coordinate-wise median of this many rows. */
#define ORIGIN_SAMPLE_ROWS 15

/* Rows between checks for cancellation. */
#define ROWS_PER_CANCEL_CHECK 256

/* In multiples of NnPoints.scale. Keeps squared distances far below NN_MASKED_SQ_DISTANCE. */
#define SOFT_CLIP_RADIUS 1e4

typedef struct ReadState
{
	NnArena scratch;
	const NnMapSource *source;
	NnMatrix *matrix;
	double *row; /* the current row */
	double *origin;
	double *radii; /* each point's distance from the origin */
	int *slots;    /* linear-probing hash table of point indexes plus 1; 0 is empty */
	size_t slot_count;
} ReadState;

/* Scales the values to unit norm, unless all are zero. Returns their original norm. */
static double
normalize_values(double *values, int dims)
{
	const NnVector vector = {values, dims, true};
	double sq_norm = nn_kernels.dot(vector, vector);
	int exponent = 0;

	if (nn_vector_is_tiny(vector, sq_norm))
	{
		exponent = nn_vector_rescale(vector, values);
		sq_norm = nn_kernels.dot(vector, vector);
	}

	const double factor = sq_norm > 0 ? 1 / sqrt(sq_norm) : 0;

	for (int i = 0; i < dims; i++)
		values[i] *= factor;
	return ldexp(sqrt(sq_norm), exponent);
}

/* Copies a source row to `values`, normalized under cosine. Returns false if the row is missing. */
static bool
read_row(const NnMapSource *source, int row, double *values)
{
	NnVector vector = source->fetch_row(source->callback_arg, row);

	if (vector.values == NULL)
		return false;
	NN_ASSERT(vector.dims == source->dims);
	for (int i = 0; i < source->dims; i++)
		values[i] = nn_vector_get_element(vector, i);
	if (source->cosine)
		normalize_values(values, source->dims);
	return true;
}

/* Sets state->origin to the median of each column, over rows spread evenly through the source. */
static NnStatus
estimate_origin(ReadState *state)
{
	const NnMapSource *source = state->source;
	const size_t dims = source->dims;
	double *sample = NN_NEW(&state->scratch, double, dims *ORIGIN_SAMPLE_ROWS);
	int count = 0;

	if (state->scratch.failed)
		return NN_NO_MEMORY;
	for (int row = 0; row < source->row_count && count < ORIGIN_SAMPLE_ROWS; row++)
	{
		if (read_row(source, row, sample + count * dims))
			row += (source->row_count - row - 1) / (ORIGIN_SAMPLE_ROWS - count++ + 1);
		if (row % ROWS_PER_CANCEL_CHECK == 0)
			NN_TRY(nn_env_check_cancel(state->scratch.env));
	}
	for (size_t i = 0; i < dims && count > 0; i++)
	{
		double column[ORIGIN_SAMPLE_ROWS];

		for (int row = 0; row < count; row++)
			column[row] = sample[row * dims + i];
		state->origin[i] = nn_compute_quantile(column, count, 0.5);
	}
	return NN_OK;
}

static uint64_t
hash_point(const float *direction, int dims, double radius)
{
	NnRng mixer;

	memcpy(&mixer.state, &radius, sizeof(radius));
	for (int i = 0; i < dims; i++)
	{
		uint32_t bits;

		memcpy(&bits, &direction[i], sizeof(bits));
		mixer.state = (mixer.state << 7 | mixer.state >> 57) * 5 + bits;
	}
	return nn_rng_next(&mixer);
}

/* Returns the earlier point that equals `point`. If there is none, inserts `point` and returns it. */
static int
find_or_insert_point(ReadState *state, int point)
{
	const NnMatrix *matrix = state->matrix;
	const float *direction = nn_matrix_get_row(matrix, point);
	size_t slot = hash_point(direction, matrix->cols, state->radii[point]) % state->slot_count;

	for (; state->slots[slot] != 0; slot = (slot + 1) % state->slot_count)
	{
		int other = state->slots[slot] - 1;

		if (state->radii[other] == state->radii[point] &&
		    memcmp(nn_matrix_get_row(matrix, other), direction, sizeof(float) * matrix->cols) == 0)
			return other;
	}
	state->slots[slot] = point + 1;
	return point;
}

/* Adds state->row as a point unless it duplicates one, and returns the point's index. */
static int
add_point(ReadState *state, bool is_verbatim)
{
	NnMatrix *matrix = state->matrix;
	float *direction = nn_matrix_get_row(matrix, matrix->rows);

	for (int i = 0; i < matrix->cols; i++)
		state->row[i] -= state->origin[i];
	state->radii[matrix->rows] = normalize_values(state->row, matrix->cols);
	for (int i = 0; i < matrix->cols; i++)
		direction[i] = (float) state->row[i] + 0.0F; /* -0 becomes 0 */

	int point = is_verbatim ? matrix->rows : find_or_insert_point(state, matrix->rows);

	matrix->rows += point == matrix->rows;
	return point;
}

/*
 * Chooses *scale, and multiplies each direction by its radius in that unit. The scale is the 90th percentile
 * of a sample of the radii, or their maximum if is_verbatim or if that percentile is 0.
 */
static NnStatus
apply_radii(ReadState *state, bool is_verbatim, double *scale)
{
	const NnMatrix *matrix = state->matrix;
	double sample[1024];
	int count = NN_MIN(matrix->rows, (int) (sizeof(sample) / sizeof(sample[0])));
	double max_radius = 0;

	for (int i = 0; i < count; i++)
		sample[i] = state->radii[(int64_t) i * matrix->rows / count];
	nn_sort_doubles(sample, count);
	for (int point = 0; point < matrix->rows; point++)
		max_radius = fmax(max_radius, state->radii[point]);
	*scale = count > 0 && !is_verbatim ? sample[(count - 1) * 9 / 10] : 0;
	if (*scale == 0)
		*scale = max_radius > 0 ? max_radius : 1;
	for (int point = 0; point < matrix->rows; point++)
	{
		float *values = nn_matrix_get_row(matrix, point);
		float radius =
		    (float) nn_soft_clip_radius(fmin(state->radii[point] / *scale, 1e100), SOFT_CLIP_RADIUS);

		for (int i = 0; i < matrix->cols; i++)
			values[i] *= radius;
		if (point % ROWS_PER_CANCEL_CHECK == 0)
			NN_TRY(nn_env_check_cancel(state->scratch.env));
	}
	return NN_OK;
}

static NnStatus
read_rows(ReadState *state, bool is_verbatim, int max_points, int *row_to_point)
{
	const NnMapSource *source = state->source;

	NN_TRY(estimate_origin(state));
	for (int row = 0; row < source->row_count; row++)
	{
		row_to_point[row] = read_row(source, row, state->row) ? add_point(state, is_verbatim) : -1;
		if (state->matrix->rows > max_points)
			return NN_TOO_LARGE;
		if (row % ROWS_PER_CANCEL_CHECK == 0)
			NN_TRY(nn_env_report_progress(state->scratch.env, "reading rows",
			                              NN_PROGRESS_AFTER_READ * row / source->row_count, NAN));
	}
	return NN_OK;
}

NnStatus
nn_points_read(NnArena *result_arena, const NnMapSource *source, bool is_verbatim, int max_points,
               int *row_to_point, NnPoints *points)
{
	const int capacity = max_points < source->row_count ? max_points + 1 : source->row_count;
	ReadState state = {.scratch = {.env = result_arena->env}, .source = source, .matrix = &points->matrix};

	points->matrix = nn_matrix_create(result_arena, capacity, source->dims);
	points->matrix.rows = 0;
	state.row = NN_NEW(&state.scratch, double, source->dims);
	state.origin = NN_NEW(&state.scratch, double, source->dims);
	state.radii = NN_NEW(&state.scratch, double, capacity);
	state.slot_count = 2 * (size_t) capacity + 1;
	state.slots = NN_NEW(&state.scratch, int, state.slot_count);

	NnStatus status =
	    result_arena->failed ? NN_NO_MEMORY : read_rows(&state, is_verbatim, max_points, row_to_point);

	if (status == NN_OK)
		status = apply_radii(&state, is_verbatim, &points->scale);
	nn_arena_free(&state.scratch);
	return status;
}
