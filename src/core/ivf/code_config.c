/*
 * Chooses the format of the RaBitQ codes by a cost model.
 *
 * A longer code costs more to project a query for and to scan. A shorter one orders the vectors less
 * accurately, so more SQ codes must be read. How many follows from two measurements of neighbors in the
 * sample: the error of a distance estimate, and the intrinsic dimension.
 */
#include "core/ivf/code_config.h"

#include <math.h>
#include <string.h>

#include "core/math/linalg.h"
#include "core/quant/rabitq.h"
#include "core/quant/sq_code.h"

#define DIMS_STEP 16
#define MAX_STEP_COUNT (NN_MAX_CODE_DIMS / DIMS_STEP)

/*
 * The cost model, in approximate nanoseconds; only the ratios matter. With d dimensions of b bits, N vectors
 * and g = half_intrinsic_dim:
 *
 *   cost       = COST_PER_WEIGHT * input dimensions * d + scanned * code cost + candidates * SQ cost
 *   code cost  = COST_PER_CODE_BYTE * bytes + COST_PER_CODE_DIM * d
 *   SQ cost    = COST_PER_SQ_CODE * min(MAX_SQ_COST_FACTOR, 1 + N / SQ_COST_DOUBLING_ROWS)
 *                + COST_PER_SQ_BYTE * bytes
 *   scanned    = min(N, sqrt(N) * max(MIN_SCAN_FACTOR, g^3 / SCAN_FACTOR_DIVISOR))
 *   candidates = BASELINE_CANDIDATES * exp(CANDIDATE_GROWTH_RATE * error * g)
 *   error      = hypot(QUANTIZATION_ERROR_SCALE * code error(b) / sqrt(d), relative projection error)
 *
 * The constants are empirical, and the data that they were fitted on is not recorded. Each comment gives the
 * choice (d x b) without that constant (0 for a term, 1 for a factor) for the fashion set of stop_rule.c,
 * where the full model chooses 96 x 4, and 96 x 2 for N = 1,000,000. The effect of those choices on time is
 * not measured.
 */
#define COST_PER_WEIGHT 0.035        /* 160 x 2 */
#define COST_PER_CODE_BYTE 0.06      /* 144 x 8 */
#define COST_PER_CODE_DIM 0.002      /* the same, but 96 x 2 instead of 80 x 2 for N = 10,000,000 */
#define COST_PER_SQ_CODE 140.0       /* 96 x 2 */
#define COST_PER_SQ_BYTE 0.08        /* 112 x 2 */
#define MIN_SCAN_FACTOR 2            /* the same; on a 4-dimensional manifold, 80 x 4 instead of 64 x 4 */
#define SCAN_FACTOR_DIVISOR 20       /* 64 x 2 */
#define BASELINE_CANDIDATES 15       /* 64 x 2 */
#define CANDIDATE_GROWTH_RATE 2.7    /* 64 x 2 */
#define QUANTIZATION_ERROR_SCALE 1.7 /* 112 x 2 */

/*
 * Each SQ code read is on a different page, which is less likely to be in a CPU cache in a larger index.
 * Added when a query of 10,000,000 rows spent most of its time on page accesses.
 */
#define SQ_COST_DOUBLING_ROWS 4e6 /* 80 x 2 for N = 1,000,000 */
#define MAX_SQ_COST_FACTOR 4      /* applies above 12,000,000 rows; not measured */

/* Sums over the queries. Element i is for the first (i + 1) * DIMS_STEP components. */
typedef struct ProjectionStats
{
	double projected_sq_dist[MAX_STEP_COUNT]; /* mean squared distance to a neighbor, after projection */
	double projection_error[MAX_STEP_COUNT];  /* standard deviation of the error that projection causes */
} ProjectionStats;

/* Row 0 of `rows` is a query, and the others are its neighbors. `projected` has their PCA coordinates. */
static void
add_query_stats(const NnMatrix *rows, const NnMatrix *projected, ProjectionStats *stats)
{
	const NnVector query = {rows->values, rows->cols, false};
	double mean_errors[MAX_STEP_COUNT] = {0};
	double mean_sq_errors[MAX_STEP_COUNT] = {0};

	for (int row = 1; row <= NN_SAMPLE_KNN_K; row++)
	{
		const float *values = nn_matrix_get_row(rows, row);
		const float *coordinates = nn_matrix_get_row(projected, row);
		const double sq_dist = nn_kernels.squared_l2(query, (NnVector){values, rows->cols, false});
		double residual_sq_norm = nn_dot(values, values, rows->cols);
		double projected_sq_dist = 0;

		for (int i = 0; i < projected->cols; i++)
		{
			projected_sq_dist += pow(coordinates[i] - projected->values[i], 2);
			residual_sq_norm -= pow(coordinates[i], 2);
			if ((i + 1) % DIMS_STEP == 0 || i + 1 == projected->cols)
			{
				double error = sq_dist - projected_sq_dist - NN_RESIDUAL_SQ_NORM_WEIGHT * residual_sq_norm;

				stats->projected_sq_dist[i / DIMS_STEP] += projected_sq_dist / NN_SAMPLE_KNN_K;
				mean_errors[i / DIMS_STEP] += error / NN_SAMPLE_KNN_K;
				mean_sq_errors[i / DIMS_STEP] += error * error / NN_SAMPLE_KNN_K;
			}
		}
	}
	for (int step = 0; step * DIMS_STEP < projected->cols; step++)
		stats->projection_error[step] +=
		    sqrt(fmax(0, mean_sq_errors[step] - mean_errors[step] * mean_errors[step]));
}

static NnStatus
compute_projection_stats(NnArena *scratch, const NnSampleKnn *sample_knn, const NnMatrix *components,
                         ProjectionStats *stats)
{
	const size_t row_bytes = components->cols * sizeof(float);
	NnMatrix rows = {nn_arena_alloc(scratch, NN_SAMPLE_KNN_K + 1, row_bytes), NN_SAMPLE_KNN_K + 1,
	                 components->cols};
	NnMatrix projected = {NN_NEW(scratch, float, (size_t) rows.rows * components->rows), rows.rows,
	                      components->rows};

	if (scratch->failed)
		return NN_NO_MEMORY;
	for (int q = 0; q < NN_SAMPLE_KNN_QUERY_COUNT; q++)
	{
		memcpy(rows.values, nn_sample_knn_get_query(sample_knn, q).values, row_bytes);
		for (int i = 0; i < NN_SAMPLE_KNN_K; i++)
			memcpy(nn_matrix_get_row(&rows, i + 1), nn_sample_knn_get_neighbor(sample_knn, q, i).values,
			       row_bytes);
		nn_gemm(1, &rows, NN_NO_TRANSPOSE, components, NN_TRANSPOSE, 0, &projected);
		add_query_stats(&rows, &projected, stats);
		NN_TRY(nn_env_check_cancel(scratch->env));
	}
	return NN_OK;
}

/* Returns the estimated time of a search for 10 neighbors. */
static double
estimate_search_cost(const ProjectionStats *stats, double half_intrinsic_dim, NnCodeConfig config,
                     int in_dims, double row_count)
{
	/* The error of a RaBitQ code relative to the vector's norm, by bits per dimension. */
	static const double code_errors[] = {[1] = 0.755, [2] = 0.365, [4] = 0.108, [8] = 0.008};
	const int step = (config.dims - 1) / DIMS_STEP;

	const double quantization_error = QUANTIZATION_ERROR_SCALE * code_errors[config.bits] *
	                                  stats->projected_sq_dist[step] / sqrt(config.dims);
	const double error = hypot(quantization_error, stats->projection_error[step]) /
	                     fmax(1e-30, stats->projected_sq_dist[step]);
	const double scanned_count = fmin(
	    row_count, sqrt(row_count) * fmax(MIN_SCAN_FACTOR, pow(half_intrinsic_dim, 3) / SCAN_FACTOR_DIVISOR));
	const double candidate_count =
	    BASELINE_CANDIDATES * exp(CANDIDATE_GROWTH_RATE * error * half_intrinsic_dim);

	return COST_PER_WEIGHT * in_dims * config.dims +
	       scanned_count *
	           (COST_PER_CODE_BYTE * 4 * nn_rabitq_make_format(config.dims, config.bits).word_count +
	            COST_PER_CODE_DIM * config.dims) +
	       candidate_count *
	           (COST_PER_SQ_CODE * fmin(MAX_SQ_COST_FACTOR, 1 + row_count / SQ_COST_DOUBLING_ROWS) +
	            COST_PER_SQ_BYTE * (double) nn_sq_code_size(nn_sq_make_format(in_dims, 0)));
}

NnStatus
nn_code_config_choose(const NnEnv *env, const NnSampleKnn *sample_knn, const NnMatrix *components,
                      double row_count, NnCodeConfig *config)
{
	NnArena scratch = {.env = env};
	ProjectionStats stats = {0};
	NnStatus status = compute_projection_stats(&scratch, sample_knn, components, &stats);
	double min_cost = INFINITY;

	nn_arena_free(&scratch);
	*config = (NnCodeConfig){components->rows, 2};
	for (int bits = 8; bits >= 1; bits /= 2)
		for (int dims = DIMS_STEP; dims < components->rows + DIMS_STEP; dims += DIMS_STEP)
		{
			NnCodeConfig alternative = {NN_MIN(dims, components->rows), bits};
			double cost = estimate_search_cost(&stats, sample_knn->half_intrinsic_dim, alternative,
			                                   components->cols, row_count);

			if (cost < min_cost && alternative.dims * bits <= NN_MAX_CODE_DIMS)
			{
				min_cost = cost;
				*config = alternative;
			}
		}
	return status;
}
