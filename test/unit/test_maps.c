/* Tests the components of the map engine, and complete maps. */
#include <string.h>

#include "check.h"
#include "core/embed/all_pairs.h"
#include "core/embed/barnes_hut.h"
#include "core/embed/knn_graph.h"
#include "core/embed/lbfgs.h"
#include "core/embed/map.h"
#include "core/embed/rp_forest.h"
#include "core/math/linalg.h"
#include "core/math/sq_distances.h"
#include "samples.h"

static void
compute_sq_dists(const NnMatrix *points, int row, float *sq_dists)
{
	for (int j = 0; j < points->rows; j++)
		sq_dists[j] = nn_sq_distances_compute_pair(nn_matrix_get_row(points, row),
		                                           nn_matrix_get_row(points, j), points->cols);
	nn_lanes_mask_self_and_padding(sq_dists, points->rows, row);
}

static void
compute_exact_affinities(const NnMatrix *points, int row, float *sq_dists, float *affinities)
{
	float precisions[NN_MAX_SCALES];

	compute_sq_dists(points, row, sq_dists);
	nn_affinities_compute(&(NnDistanceRow){sq_dists, NULL, points->rows},
	                      nn_affinities_choose_scales(points->rows, 2), precisions, affinities);
}

/*
 * Checks directional derivatives, along the whole gradient and along its first axis. Float sums are too
 * imprecise for finite differences in a single coordinate.
 */
static void
check_gradient(NnArena *arena, NnAllPairs *pairs, const NnMatrix *coordinates)
{
	const int variable_count = coordinates->rows * coordinates->cols;
	float *gradient = NN_NEW(arena, float, variable_count);
	float *unused = NN_NEW(arena, float, variable_count);
	float *perturbed = NN_NEW(arena, float, variable_count);
	double cost;

	CHECK_EQUAL(nn_all_pairs_evaluate_cost(pairs, coordinates->values, &cost, gradient), NN_OK);
	for (int perturbed_count = coordinates->cols; perturbed_count <= variable_count;
	     perturbed_count += variable_count - coordinates->cols)
	{
		const double derivative = sqrtf(nn_dot_inline(gradient, gradient, perturbed_count));
		const double step = 0.002;
		double costs[2];

		for (int side = 0; side < 2; side++)
		{
			for (int i = 0; i < variable_count; i++)
				perturbed[i] = (float) (coordinates->values[i] + (i < perturbed_count) * (2 * side - 1) *
				                                                     step * gradient[i] / derivative);
			CHECK_EQUAL(nn_all_pairs_evaluate_cost(pairs, perturbed, &costs[side], unused), NN_OK);
		}
		CHECK_NEAR((costs[1] - costs[0]) / (2 * step), derivative, 0.01 * derivative);
	}
}

TEST(map_gradient_matches_finite_differences_for_every_cost)
{
	const NnRowCost costs[] = {{NN_KERNEL_GAUSSIAN, NN_DIVERGENCE_JS, 0.5F, 5, 0.3F, 4},
	                           {NN_KERNEL_GAUSSIAN, NN_DIVERGENCE_JS, 0.2F, 1, 1, 2},
	                           {NN_KERNEL_GAUSSIAN, NN_DIVERGENCE_KL, 0, 5, 0.3F, 1.6F},
	                           {NN_KERNEL_GAUSSIAN, NN_DIVERGENCE_KL, 0, 1, 9, 2},
	                           {NN_KERNEL_GAUSSIAN, NN_DIVERGENCE_KL, 0.5F, 1, 1, 2},
	                           {NN_KERNEL_STUDENT, NN_DIVERGENCE_KL, 0, 1}};
	NnArena arena = {.env = &check_env};
	const NnMatrix points = sample_generate_normal(&arena, 150, 6, 0.9, 1);
	const NnMatrix coordinates = sample_generate_normal(&arena, 3, NN_PADDED_COUNT(points.rows), 1, 2);
	NnAllPairs pairs = nn_all_pairs_create(&arena, points.rows, coordinates.rows, 5);

	for (int row = 0; row < points.rows; row++)
		compute_exact_affinities(&points, row, pairs.scratch.values,
		                         nn_matrix_get_row(&pairs.affinities, row));
	for (size_t i = 0; i < sizeof(costs) / sizeof(costs[0]); i++)
	{
		pairs.cost = costs[i];
		check_gradient(&arena, &pairs, &coordinates);
	}
	nn_arena_free(&arena);
}

static NnStatus
evaluate_rosenbrock(void *context, const float *x, double *cost, float *gradient)
{
	const double residual = x[1] - (double) x[0] * x[0];

	*cost = 100 * residual * residual + (1 - x[0]) * (1 - x[0]);
	gradient[0] = (float) (-400 * residual * x[0] - 2 * (1 - x[0]));
	gradient[1] = (float) (200 * residual);
	return NN_OK;
}

TEST(map_lbfgs_minimizes_rosenbrock_function)
{
	float x[] = {-1.2F, 1};

	CHECK_EQUAL(nn_lbfgs_minimize(&check_env, &(NnObjective){2, NULL, evaluate_rosenbrock}, 60, 0.1, x),
	            NN_OK);
	CHECK_NEAR(x[0], 1, 1e-3);
	CHECK_NEAR(x[1], 1, 1e-3);
}

TEST(map_rp_forest_finds_most_neighbors)
{
	NnArena arena = {.env = &check_env};
	const NnMatrix points = sample_generate_normal(&arena, 4000, 24, 0.95, 3);
	const NnRpForestConfig config = {&points, &points, 0, 16, 8, 2, 1};
	NnKeyId *neighbor_lists = NN_NEW(&arena, NnKeyId, 16 * (size_t) points.rows);
	float *sq_dists = NN_NEW(&arena, float, NN_PADDED_COUNT(points.rows));
	int rank_sum = 0;

	CHECK_EQUAL(nn_linalg_load_blas(), NN_OK);
	CHECK_EQUAL(nn_rp_forest_find_neighbors(&check_env, &config, neighbor_lists), NN_OK);
	for (int row = 0; row < 100; row++)
	{
		const NnKeyId *list = neighbor_lists + 16 * row;

		compute_sq_dists(&points, row, sq_dists);
		for (int i = 0; i < 16; i++)
		{
			CHECK_NEAR(nn_keyid_get_key(list[i]), sq_dists[nn_keyid_get_id(list[i])], 1e-3);
		}
		for (int i = 1; i < 16; i++)
		{
			CHECK_COMPARE(nn_keyid_get_key(list[i]), >=, nn_keyid_get_key(list[i - 1]));
			CHECK(list[i] > list[i - 1]);
			CHECK_COMPARE(nn_keyid_get_id(list[i]), !=, nn_keyid_get_id(list[i - 1]));
		}
		for (int j = 0; j < points.rows; j++)
			rank_sum += sq_dists[j] <= sq_dists[nn_keyid_get_id(list[15])];
	}
	CHECK_COMPARE(rank_sum, <, 100 * 17);
	nn_arena_free(&arena);
}

TEST(map_knn_graph_weights_match_exact_affinities)
{
	NnArena arena = {.env = &check_env};
	const NnMatrix points = sample_generate_normal(&arena, 2000, 8, 0.9, 4);
	const NnEmbedConfig config = {nn_affinities_choose_scales(points.rows, 2), true};
	float *sq_dists = NN_NEW(&arena, float, NN_PADDED_COUNT(points.rows));
	float *affinities = NN_NEW(&arena, float, NN_PADDED_COUNT(points.rows));
	float *sq_dists_by_vertex = NN_NEW(&arena, float, points.rows);
	double weight_errors[4] = {0}; /* graph weight minus exact affinity, binned by squared distance */
	NnKnnGraph graph;

	CHECK_EQUAL(nn_linalg_load_blas(), NN_OK);
	CHECK_EQUAL(nn_knn_graph_build(&arena, &config, &points, &points, &graph), NN_OK);
	for (int row = 0; row < points.rows; row++)
	{
		compute_exact_affinities(&points, row, sq_dists, affinities);
		compute_sq_dists(&points, row, sq_dists);
		for (int j = 0; j < points.rows; j++)
			weight_errors[(int) fminf(sq_dists[j] / 1.5F, 3)] -= affinities[j];
		for (int j = 0; j < points.rows; j++)
			sq_dists_by_vertex[graph.vertex_ids[j]] = sq_dists[j];
		for (size_t i = graph.row_offsets[graph.vertex_ids[row]];
		     i < graph.row_offsets[graph.vertex_ids[row] + 1]; i++)
			weight_errors[(int) fminf(sq_dists_by_vertex[graph.targets[i]] / 1.5F, 3)] += graph.weights[i];
	}
	for (int bin = 0; bin < 4; bin++)
		CHECK_NEAR(weight_errors[bin] / points.rows, 0, 0.03);
	nn_arena_free(&arena);
}

static void
check_repulsion(int dims, double tolerance)
{
	NnArena arena = {.env = &check_env};
	const NnMatrix embedding = sample_generate_normal(&arena, 2500, dims, 1, 5);
	const NnMatrix previous = sample_generate_normal(&arena, embedding.rows, dims, 1, 6);
	NnBarnesHutTree tree = nn_barnes_hut_create(&arena, embedding.rows, dims);
	double mean_normalizer;
	double exact_normalizer = 0;
	double sq_error_sum = 0;
	double sq_force_sum = 0;

	for (int i = 0; i < embedding.rows * dims; i++)
	{
		embedding.values[i] *= 10;
		previous.values[i] *= 10;
	}

	/* The first call builds the tree for an unrelated embedding, so the second must rebuild it. */
	CHECK_EQUAL(nn_barnes_hut_compute_repulsion(&tree, &previous, &mean_normalizer), NN_OK);
	CHECK_EQUAL(nn_barnes_hut_compute_repulsion(&tree, &embedding, &mean_normalizer), NN_OK);
	for (int i = 0; i < embedding.rows; i++)
	{
		const float *point = nn_matrix_get_row(&embedding, i);
		double force[NN_MAP_MAX_DIMS] = {0};

		for (int j = 0; j < embedding.rows; j++)
		{
			double kernel =
			    1 / (1.0 + nn_sq_distances_compute_pair(point, nn_matrix_get_row(&embedding, j), dims));

			exact_normalizer += j != i ? kernel : 0;
			for (int m = 0; m < dims; m++)
				force[m] += kernel * kernel * (point[m] - nn_matrix_get_row(&embedding, j)[m]);
		}
		for (int m = 0; m < dims; m++)
		{
			sq_error_sum += pow(force[m] - nn_matrix_get_row(&tree.forces, i)[m], 2);
			sq_force_sum += force[m] * force[m];
		}
	}
	CHECK_NEAR(mean_normalizer * embedding.rows / exact_normalizer, 1, tolerance);
	CHECK_NEAR(sqrt(sq_error_sum / sq_force_sum), 0, tolerance);
	nn_arena_free(&arena);
}

TEST(map_barnes_hut_approximates_exact_repulsion)
{
	check_repulsion(2, 0.04);
	check_repulsion(6, 0.1);
}

typedef struct MapJob
{
	NnMatrix rows;
	NnMapOptions options;
	NnMap map;
} MapJob;

static NnVector
fetch_row(void *rows, int row)
{
	return (NnVector){nn_matrix_get_row(rows, row), ((const NnMatrix *) rows)->cols, false};
}

static NnStatus
run_job(NnArena *arena, void *context)
{
	MapJob *job = context;

	return nn_map_compute_embedding(
	    arena, &(NnMapSource){job->rows.rows, job->rows.cols, false, &job->rows, fetch_row}, &job->options,
	    &job->map);
}

static MapJob
create_job(NnArena *arena, NnMapMethod method, int row_count, int exact_rows)
{
	MapJob job = {sample_generate_normal(arena, row_count, 5, 0.9, 6), nn_map_get_default_options(method, 2)};

	job.options.exact_rows = exact_rows;
	return job;
}

TEST(map_is_bitwise_identical_for_any_thread_count)
{
	NnEnv envs[] = {check_env, check_env};
	NnArena arenas[] = {{.env = &envs[0]}, {.env = &envs[1]}};
	MapJob jobs[] = {create_job(arenas, NN_MAP_MS_JSE, 300, 300), create_job(arenas, NN_MAP_TSNE, 300, 300),
	                 create_job(arenas, NN_MAP_AUTO, 1000, 300)};

	envs[0].thread_count = 1;
	envs[1].thread_count = 3;
	for (int i = 0; i < 3; i++)
	{
		MapJob threaded = jobs[i];

		CHECK_EQUAL(run_job(&arenas[0], &jobs[i]), NN_OK);
		CHECK_EQUAL(run_job(&arenas[1], &threaded), NN_OK);
		CHECK_BYTES_EQUAL(jobs[i].map.points.values, threaded.map.points.values,
		                  2 * sizeof(float) * jobs[i].rows.rows);
	}
	nn_arena_free(&arenas[0]);
	nn_arena_free(&arenas[1]);
}

/* All steps of the approximate optimizer are alike, so run_job_start cancels it after the first few. */
static bool has_optimizer_started;

static void
record_progress(void *callback_arg, const NnProgress *progress)
{
	has_optimizer_started = progress->fraction_done > NN_PROGRESS_AFTER_KNN_GRAPH;
}

static bool
is_canceled_or_optimizing(void *callback_arg)
{
	const NnEnv *env = callback_arg;

	return has_optimizer_started || env->is_canceled(env->callback_arg);
}

static void *
forward_alloc(void *callback_arg, size_t bytes)
{
	const NnEnv *env = callback_arg;

	return env->alloc(env->callback_arg, bytes);
}

static void
forward_free(void *callback_arg, void *memory)
{
	const NnEnv *env = callback_arg;

	env->free(env->callback_arg, memory);
}

static NnStatus
run_job_start(NnArena *arena, void *context)
{
	NnEnv env = {(void *) arena->env,       forward_alloc,   forward_free,
	             is_canceled_or_optimizing, record_progress, 1};
	NnArena job_arena = {.env = &env};

	has_optimizer_started = false;

	NnStatus status = run_job(&job_arena, context);

	nn_arena_free(&job_arena);
	return has_optimizer_started ? NN_OK : status;
}

TEST(map_handles_every_allocation_failure_and_cancellation)
{
	NnArena arena = {.env = &check_env};
	MapJob exact = create_job(&arena, NN_MAP_MS_JSE, 12, 300);
	MapJob student = create_job(&arena, NN_MAP_TSNE, 8, 300);
	MapJob pca = create_job(&arena, NN_MAP_PCA, 12, 300);
	MapJob approximate = create_job(&arena, NN_MAP_AUTO, 400, 300);

	CHECK_COMPARE(check_every_failure(run_job, &exact), >, 50);
	CHECK_COMPARE(check_every_failure(run_job, &student), >, 50);
	CHECK_COMPARE(check_every_failure(run_job, &pca), >, 10);
	CHECK_COMPARE(check_every_failure(run_job_start, &approximate), >, 50);
	nn_arena_free(&arena);
}
