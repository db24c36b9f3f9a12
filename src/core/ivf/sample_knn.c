/* Finds nearest neighbors within a sample, and estimates its intrinsic dimension. */
#include "core/ivf/sample_knn.h"

#include <math.h>

#include "core/ivf/ground_truth.h"

/* The estimate compares the distances to the neighbors of ranks INNER_RANK and NN_SAMPLE_KNN_K. */
#define INNER_RANK 4
#define MAX_HALF_INTRINSIC_DIM 40

static double
sum_kth_sq_dists(const NnSampleKnn *sample_knn, int k)
{
	double sum = 1e-30;

	for (int q = 0; q < NN_SAMPLE_KNN_QUERY_COUNT; q++)
		sum += nn_kernels.squared_l2(nn_sample_knn_get_query(sample_knn, q),
		                             nn_sample_knn_get_neighbor(sample_knn, q, k - 1));
	return sum;
}

static NnStatus
find_neighbors(NnArena *scratch, const NnMatrix *sample, NnSampleKnn *sample_knn)
{
	const NnPreprocessor preprocessor = nn_preprocessor_make_identity(NN_METRIC_L2, sample->cols);
	const NnMatrix queries = nn_matrix_slice_rows(sample, 0, NN_SAMPLE_KNN_QUERY_COUNT);
	NnGroundTruth ground_truth;
	int neighbor_counts[NN_SAMPLE_KNN_QUERY_COUNT];

	*sample_knn = (NnSampleKnn){.sample = sample};
	for (int q = 0; q < NN_SAMPLE_KNN_QUERY_COUNT; q++)
		neighbor_counts[q] = NN_SAMPLE_KNN_K;
	NN_TRY(nn_ground_truth_create(scratch, &preprocessor, &queries, neighbor_counts, &ground_truth));
	NN_TRY(nn_ground_truth_add_rows(&ground_truth, sample, 0));
	for (int q = 0; q < NN_SAMPLE_KNN_QUERY_COUNT; q++)
	{
		const NnTopK *nearest = nn_ground_truth_finish_query(&ground_truth, q, q);

		for (int i = 0; i < nearest->count; i++)
			sample_knn->neighbors[q][i] = (int) nn_keyid_get_id(nearest->items[i]);
	}

	const double sq_dist_ratio =
	    sum_kth_sq_dists(sample_knn, NN_SAMPLE_KNN_K) / sum_kth_sq_dists(sample_knn, INNER_RANK);

	sample_knn->half_intrinsic_dim = fmin(MAX_HALF_INTRINSIC_DIM, log((double) NN_SAMPLE_KNN_K / INNER_RANK) /
	                                                                  log(fmax(1.01, sq_dist_ratio)));
	return NN_OK;
}

NnStatus
nn_sample_knn_compute(const NnEnv *env, const NnMatrix *sample, NnSampleKnn *sample_knn)
{
	NN_ASSERT(sample->rows >= NN_SAMPLE_KNN_QUERY_COUNT);

	NnArena scratch = {.env = env};
	NnStatus status = find_neighbors(&scratch, sample, sample_knn);

	nn_arena_free(&scratch);
	return status;
}
