/*
 * Validation metrics on the holdout.
 *
 * The 10 nearest rows in a random half of the sample approximate the 20 nearest in all of it. One search that
 * records its neighbors each time the searched prefix doubles therefore covers all neighborhood sizes.
 */
#include "core/train/validation.h"

#include "core/quality/quality.h"
#include "core/simd/vector_math.h"

/*
 * The margin of nn_score_is_better is the smaller of these: absolute, and relative to the baseline's recall.
 */
#define MIN_RECALL_GAIN 0.005F
#define MIN_RELATIVE_RECALL_GAIN 0.1F

/*
 * Returns the rank of sq_dists[index], from 0. Ties are broken by index, so that a model gains nothing by
 * mapping all rows to one point.
 */
NN_VECTORIZED static int
compute_rank(const float *sq_dists, int count, int index)
{
	float sq_dist = sq_dists[index];
	int rank = 0;

	for (int j = 0; j < count; j++)
		rank += (sq_dists[j] < sq_dist) | ((sq_dists[j] == sq_dist) & (j < index));
	return rank;
}

NnStatus
nn_validation_compute_hit_rates(const NnEnv *env, const NnHoldout *holdout, const NnMatrix *reduced_queries,
                                float *hit_rates)
{
	NnArena arena = {.env = env};
	NnMatrix sq_dists = {0};
	int hit_counts[NN_HIT_RATE_COUNT] = {0};
	NnStatus status = holdout->query_count > 0
	                      ? nn_holdout_compute_query_distances(&arena, reduced_queries, &sq_dists)
	                      : NN_OK;

	for (int query = 0; status == NN_OK && query < sq_dists.rows; query++)
	{
		int rank =
		    compute_rank(nn_matrix_get_row(&sq_dists, query), sq_dists.rows, holdout->nearest_queries[query]);

		for (int i = 0; i < NN_HIT_RATE_COUNT; i++)
			hit_counts[i] += rank < nn_hit_rate_ranks[i];
	}
	for (int i = 0; i < NN_HIT_RATE_COUNT; i++)
		hit_rates[i] = holdout->query_count > 0 ? (float) hit_counts[i] / (float) holdout->query_count : NAN;
	nn_arena_free(&arena);
	return status;
}

static double
compute_recall(const NnHoldout *holdout, const int *neighbors, int scale, int k)
{
	int hit_count = 0;

	for (int query = 0; query < holdout->query_count; query++)
	{
		size_t offset = nn_exact_knn_get_list_offset(holdout->scale_count, query, scale);

		for (int i = 0; i < k; i++)
			for (int j = 0; j < k; j++)
				hit_count +=
				    neighbors[offset + i] >= 0 && neighbors[offset + i] == holdout->ground_truth[offset + j];
	}
	return fmin((double) hit_count / k / holdout->query_count, 1);
}

static double
compute_r_nx(const NnHoldout *holdout, const int *neighbors, int scale, int k)
{
	return nn_quality_compute_r_nx(compute_recall(holdout, neighbors, scale, k),
	                               (double) k / (holdout->train_count >> scale));
}

/* The mean of R_NX over neighborhood sizes that double from 1. */
static float
estimate_auc(const NnHoldout *holdout, const int *neighbors)
{
	double sum = 0;
	int octave_count = 0;

	for (int k = NN_HOLDOUT_K / 2; k >= 1; k /= 2, octave_count++)
		sum += compute_r_nx(holdout, neighbors, 0, k);
	for (int scale = 0; scale < holdout->scale_count; scale++, octave_count++)
		sum += compute_r_nx(holdout, neighbors, scale, NN_HOLDOUT_K);
	return (float) (sum / octave_count);
}

static NnVector
fetch_query(void *spaces, NnSpace space, int row)
{
	const NnMatrix *rows = (const NnMatrix *) spaces + space;

	return (NnVector){nn_matrix_get_row(rows, row), rows->cols, false};
}

static NnStatus
compute_all_metrics(NnArena *scratch_arena, const NnHoldout *holdout, const NnMatrix *reduced,
                    NnValidationScore *score)
{
	NnMatrix spaces[NN_SPACE_COUNT] = {
	    holdout->query_vectors, nn_matrix_slice_rows(reduced, holdout->train_count, holdout->query_count)};
	NnQualityRequest request = {
	    .rows = {holdout->query_count, {holdout->query_vectors.cols, reduced->cols}, spaces, fetch_query}};
	NnQualityMetrics metrics;
	int *neighbors = NULL;

	NN_TRY(nn_holdout_find_neighbors(scratch_arena, holdout, reduced, &neighbors));
	NN_TRY(nn_quality_compute_metrics(scratch_arena, &request, &metrics));
	*score = (NnValidationScore){(float) compute_recall(holdout, neighbors, 0, NN_HOLDOUT_K),
	                             estimate_auc(holdout, neighbors), (float) metrics.auc};
	return NN_OK;
}

NnStatus
nn_validation_compute_score(const NnEnv *env, const NnHoldout *holdout, const NnMatrix *reduced,
                            NnValidationScore *score)
{
	NN_ASSERT(reduced->rows == holdout->train_count + holdout->query_count);

	NnArena scratch_arena = {.env = env};

	*score = (NnValidationScore){NAN, NAN, NAN};

	NnStatus status =
	    holdout->query_count > 0 ? compute_all_metrics(&scratch_arena, holdout, reduced, score) : NN_OK;

	nn_arena_free(&scratch_arena);
	return status;
}

bool
nn_score_is_better(NnValidationScore score, NnValidationScore baseline)
{
	float min_gain = fminf(MIN_RECALL_GAIN, MIN_RELATIVE_RECALL_GAIN * baseline.recall);

	return score.recall > baseline.recall + min_gain && score.auc >= baseline.auc &&
	       score.holdout_auc >= baseline.holdout_auc;
}
