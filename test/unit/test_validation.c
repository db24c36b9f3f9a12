/* The holdout ground truth and the validation metrics, compared with brute force. */
#include "check.h"
#include "core/math/linalg.h"
#include "core/train/validation.h"
#include "reference.h"
#include "samples.h"

static double
compute_expected_hit_rate(const NnMatrix *rows, const NnMatrix *reduced, int k)
{
	int hit_count = 0;

	for (int i = 0; i < rows->rows; i++)
	{
		int nearest = i == 0;
		int rank = 0;

		for (int j = 0; j < rows->rows; j++)
			if (j != i && reference_compute_sq_dist(rows, i, j) < reference_compute_sq_dist(rows, i, nearest))
				nearest = j;
		for (int j = 0; j < rows->rows; j++)
			rank += j != i &&
			        reference_compute_sq_dist(reduced, i, j) < reference_compute_sq_dist(reduced, i, nearest);
		hit_count += rank < k;
	}
	return (double) hit_count / rows->rows;
}

TEST(validation_scores_match_brute_force)
{
	NnArena arena = {.env = &check_env};
	NnMatrix rows = sample_generate_normal(&arena, 1500, 6, 0.7, 1);
	NnMatrix reduced = sample_generate_normal(&arena, 1500, 3, 0.7, 2);
	NnHoldout holdout = nn_holdout_choose_split(rows.rows, NN_HOLDOUT_MAX_QUERIES);
	NnValidationScore score;

	CHECK_EQUAL(nn_linalg_load_blas(), NN_OK);
	CHECK_EQUAL(nn_holdout_compute_ground_truth(&arena, &holdout, &rows), NN_OK);
	CHECK_EQUAL(nn_validation_compute_score(&check_env, &holdout, &rows, &score), NN_OK);
	CHECK_COMPARE(score.recall, ==, 1);
	CHECK_COMPARE(score.auc, ==, 1);
	CHECK_EQUAL(nn_validation_compute_score(&check_env, &holdout, &reduced, &score), NN_OK);
	CHECK_NEAR(score.auc, 0, 0.02);

	for (int i = 0; i < rows.rows * 3; i++)
		reduced.values[i] = nn_matrix_get_row(&rows, i / 3)[i % 3];
	CHECK_EQUAL(nn_validation_compute_score(&check_env, &holdout, &reduced, &score), NN_OK);
	CHECK_NEAR(score.recall,
	           sample_compute_recall(&rows, &reduced, holdout.train_count, holdout.query_count, 10), 1e-3);
	CHECK_COMPARE(score.auc, >, 0.3);
	CHECK_COMPARE(score.auc, <, 0.9);

	NnMatrix queries = nn_matrix_slice_rows(&rows, holdout.train_count, holdout.query_count);
	NnMatrix reduced_queries = nn_matrix_slice_rows(&reduced, holdout.train_count, holdout.query_count);
	float hit_rates[NN_HIT_RATE_COUNT];

	CHECK_COMPARE(nn_validation_compute_hit_rates(&check_env, &holdout, &reduced_queries, hit_rates), ==,
	              NN_OK);
	for (int i = 0; i < NN_HIT_RATE_COUNT; i++)
		CHECK_NEAR(hit_rates[i], compute_expected_hit_rate(&queries, &reduced_queries, nn_hit_rate_ranks[i]),
		           0.004);
	nn_arena_free(&arena);
}
