/* k-means clustering by Lloyd's algorithm (Lloyd, 1982), for up to a few hundred centroids. */
#include "core/ivf/kmeans.h"

#include <math.h>
#include <string.h>

#include "core/math/dot.h"
#include "core/math/knn_scan.h"

#define ITERATION_COUNT 8
#define POINT_BLOCK_SIZE 256

typedef struct AssignmentState
{
	NnKnnScan scan;  /* its queries are the points */
	float *sq_norms; /* of the centroids */
	int *labels;
} AssignmentState;

/* An NnKnnBlockCallback. A block has every centroid. */
static void
assign_block(void *context, const NnMatrix *cross_terms, int first_point, int first_centroid)
{
	const AssignmentState *state = context;
	const int k = cross_terms->cols;

	NN_ASSERT(first_centroid == 0);
	for (int row = 0; row < cross_terms->rows; row++)
	{
		const float *terms = nn_matrix_get_row(cross_terms, row);
		float min_key = INFINITY;
		int nearest = 0;

		for (int c = 0; c < k; c++)
			if (terms[c] + state->sq_norms[c] < min_key)
			{
				min_key = terms[c] + state->sq_norms[c];
				nearest = c;
			}
		state->labels[first_point + row] = nearest;
	}
}

static NnStatus
assign_points(AssignmentState *state, const NnMatrix *centroids)
{
	for (int c = 0; c < centroids->rows; c++)
		state->sq_norms[c] =
		    (float) nn_dot(nn_matrix_get_row(centroids, c), nn_matrix_get_row(centroids, c), centroids->cols);
	return nn_knn_scan_rows(&state->scan, centroids, 0, assign_block, state);
}

/*
 * Moves each centroid to the mean of its points. One with at most undersized_count points moves to a random
 * point instead, which is likely to be in a large cluster.
 */
static void
update_centroids(const NnMatrix *points, const int *labels, int undersized_count, NnRng *rng, int *counts,
                 const NnMatrix *centroids)
{
	const int dims = points->cols;

	memset(counts, 0, centroids->rows * sizeof(int));
	memset(centroids->values, 0, (size_t) centroids->rows * dims * sizeof(float));
	for (int row = 0; row < points->rows; row++)
	{
		float *restrict centroid = nn_matrix_get_row(centroids, labels[row]);
		const float *point = nn_matrix_get_row(points, row);

		counts[labels[row]]++;
		for (int i = 0; i < dims; i++)
			centroid[i] += point[i];
	}
	for (int c = 0; c < centroids->rows; c++)
	{
		float *centroid = nn_matrix_get_row(centroids, c);
		const float *point = nn_matrix_get_row(points, (int) nn_rng_next_below(rng, points->rows));

		for (int i = 0; i < dims; i++)
			centroid[i] = counts[c] > undersized_count ? centroid[i] / (float) counts[c] : point[i];
	}
}

NnStatus
nn_kmeans_fit(const NnEnv *env, const NnMatrix *points, NnRng *rng, const NnMatrix *centroids, int *labels)
{
	NN_ASSERT(centroids->rows >= 1 && centroids->rows <= points->rows && centroids->cols == points->cols);

	NnArena scratch = {.env = env};
	const int k = centroids->rows;
	AssignmentState state = {nn_knn_scan_create(&scratch, points, POINT_BLOCK_SIZE, k),
	                         NN_NEW(&scratch, float, k), labels};
	int *counts = NN_NEW(&scratch, int, k);
	NnStatus status = scratch.failed ? NN_NO_MEMORY : NN_OK;

	memcpy(centroids->values, points->values, (size_t) k * points->cols * sizeof(float));
	for (int iteration = 0; status == NN_OK && iteration <= ITERATION_COUNT; iteration++)
	{
		status = assign_points(&state, centroids);
		if (status == NN_OK && iteration < ITERATION_COUNT)
			update_centroids(points, labels, iteration < ITERATION_COUNT / 2 ? points->rows / k / 8 : 0, rng,
			                 counts, centroids);
	}
	nn_arena_free(&scratch);
	return status;
}
