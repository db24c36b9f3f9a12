/* The batch sampler. */
#include "check.h"
#include "core/train/batches.h"
#include "reference.h"
#include "samples.h"

TEST(batches_contain_distinct_rows_in_compact_groups)
{
	const int row_count = 3 * NN_TRAIN_BATCH_SIZE + 77;
	NnArena arena = {.env = &check_env};
	NnMatrix features = sample_generate_normal(&arena, row_count, 2, 1, 1);
	NnBatchSampler sampler = nn_batch_sampler_create(&arena, features, 1);

	for (int epoch = 0; epoch < 2; epoch++)
	{
		int *draw_counts = NN_NEW(&arena, int, row_count);
		double mean_sq_dist = 0;

		for (int i = 0; i < 3; i++)
		{
			const NnKeyId *batch = nn_batch_sampler_next(&sampler);

			for (int j = 0; j < NN_TRAIN_BATCH_SIZE; j++)
			{
				CHECK_EQUAL(++draw_counts[nn_keyid_get_id(batch[j])], 1);
				mean_sq_dist += reference_compute_sq_dist(&features, nn_keyid_get_id(batch[j]),
				                                          nn_keyid_get_id(batch[j ^ 64])) /
				                (3 * NN_TRAIN_BATCH_SIZE);
			}
		}
		CHECK_COMPARE(mean_sq_dist, <, 1); /* 4 for random pairs */
	}
	nn_arena_free(&arena);
}
