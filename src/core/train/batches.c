/*
 * Batch sampling. In a uniform batch from a large sample, a row's nearest batch member is rarely one of its
 * true neighbors. Each epoch therefore partitions the rows with a new random projection tree, and a batch
 * consists of whole leaves.
 */
#include "core/train/batches.h"

#include "core/math/median_split.h"
#include "core/simd/vector_math.h"

#define GROUP_SIZE 128 /* rows per leaf of the tree */
#define TREE_DIMS 32   /* the tree uses only this many leading features */

/* Power iteration on a sample of a node's rows rotates its direction toward that of the largest variance. */
#define POWER_ITERATION_COUNT 3
#define POWER_ITERATION_ROWS 128

NnBatchSampler
nn_batch_sampler_create(NnArena *arena, NnMatrix features, uint64_t seed)
{
	NnBatchSampler sampler = {.features = features,
	                          .rng = {seed},
	                          .batch_size = NN_MIN(features.rows, NN_TRAIN_BATCH_SIZE),
	                          .order = NN_NEW(arena, NnKeyId, features.rows)};

	if (!arena->failed)
		nn_keyid_fill_sequence(sampler.order, features.rows);
	return sampler;
}

static void
swap_items(NnKeyId *a, NnKeyId *b)
{
	NnKeyId old_a = *a;

	*a = *b;
	*b = old_a;
}

/* Shuffles block_count blocks of block_size items, preserving the order within each block. */
static void
shuffle_blocks(NnRng *rng, NnKeyId *items, size_t block_count, size_t block_size)
{
	for (size_t block = 0; block < block_count; block++)
	{
		size_t other_block = block + nn_rng_next_below(rng, block_count - block);

		for (size_t i = 0; i < block_size; i++)
			swap_items(&items[block * block_size + i], &items[other_block * block_size + i]);
	}
}

/* Multiplies `direction` by the covariance of an evenly spaced sample of the items. */
NN_INLINE void
run_power_iteration(const NnMatrix *features, const NnKeyId *items, int count, int dims, float *direction)
{
	int sample_size = NN_MIN(count, POWER_ITERATION_ROWS);
	float sum[TREE_DIMS] = {0};
	float weighted_sum[TREE_DIMS] = {0};

	for (int i = 0; i < sample_size; i++)
	{
		const float *values =
		    nn_matrix_get_row(features, (int) nn_keyid_get_id(items[(size_t) i * count / sample_size]));
		float key = nn_dot_inline(direction, values, dims);

		for (int k = 0; k < dims; k++)
		{
			sum[k] += values[k];
			weighted_sum[k] += key * values[k];
		}
	}

	float mean_key = nn_dot_inline(direction, sum, dims) / (float) sample_size;

	for (int k = 0; k < dims; k++)
		direction[k] = (weighted_sum[k] - mean_key * sum[k]) / (float) sample_size;
}

/* Sets each item's key to its projection on a direction that starts as the difference of two random rows. */
NN_VECTORIZED static void
project_on_random_direction(NnBatchSampler *sampler, NnKeyId *items, int count)
{
	const NnMatrix *features = &sampler->features;
	const float *from =
	    nn_matrix_get_row(features, (int) nn_keyid_get_id(items[nn_rng_next_below(&sampler->rng, count)]));
	const float *to =
	    nn_matrix_get_row(features, (int) nn_keyid_get_id(items[nn_rng_next_below(&sampler->rng, count)]));
	int dims = NN_MIN(features->cols, TREE_DIMS);
	float direction[TREE_DIMS] = {0};

	for (int k = 0; k < dims; k++)
		direction[k] = to[k] - from[k];
	for (int iteration = 0; iteration < POWER_ITERATION_COUNT; iteration++)
		run_power_iteration(features, items, count, dims, direction);
	nn_median_split_project_points(features, direction, dims, items, count);
}

/*
 * Builds the tree level by level, splitting each node after its first child_size items. Then shuffles the
 * leaves.
 */
static void
partition_into_groups(NnBatchSampler *sampler, int count)
{
	int child_size = GROUP_SIZE;

	while (2 * child_size < count)
		child_size *= 2;
	for (; child_size >= GROUP_SIZE; child_size /= 2)
		for (int first = 0; first + child_size < count; first += 2 * child_size)
		{
			int node_size = NN_MIN(2 * child_size, count - first);

			project_on_random_direction(sampler, sampler->order + first, node_size);
			nn_keyid_select_nth_randomized(&sampler->rng, sampler->order + first, node_size, child_size);
		}
	shuffle_blocks(&sampler->rng, sampler->order, count / GROUP_SIZE, GROUP_SIZE);
}

const NnKeyId *
nn_batch_sampler_next(NnBatchSampler *sampler)
{
	if (sampler->remaining_count == 0)
	{
		int row_count = sampler->features.rows;

		sampler->remaining_count = row_count - row_count % sampler->batch_size;
		shuffle_blocks(&sampler->rng, sampler->order, row_count, 1);
		if (sampler->remaining_count > sampler->batch_size)
			partition_into_groups(sampler, sampler->remaining_count);
	}
	NN_ASSERT(sampler->remaining_count > 0 && sampler->remaining_count % sampler->batch_size == 0);
	sampler->remaining_count -= sampler->batch_size;
	return sampler->order + sampler->remaining_count;
}
