/* Sorted insertion, quickselect and the projection that precedes a median split. */
#include "check.h"
#include "core/math/median_split.h"
#include "core/math/sorted_insert.h"
#include "samples.h"

#define ITEM_COUNT 300

/* Draws keys with many ties. Item i has id i. */
static void
draw_items(NnRng *rng, NnKeyId *items, int count)
{
	for (int i = 0; i < count; i++)
		items[i] = nn_keyid_pack((float) nn_rng_next_below(rng, 40) - 20, i);
}

static bool
has_smaller_key(NnKeyId a, NnKeyId b)
{
	return nn_keyid_get_key(a) < nn_keyid_get_key(b);
}

TEST(selection_sorted_insert_keeps_the_smallest_and_is_stable)
{
	NnRng rng = {1};

	for (int k = 1; k <= ITEM_COUNT; k += 23)
	{
		NnKeyId items[ITEM_COUNT];
		NnKeyId smallest[ITEM_COUNT + 1] = {0};

		draw_items(&rng, items, ITEM_COUNT);
		for (int i = 0; i < ITEM_COUNT; i++)
			if (i < k || has_smaller_key(items[i], smallest[k - 1]))
				NN_SORTED_INSERT(smallest, NN_MIN(i, k - 1), items[i], has_smaller_key);
		nn_keyid_sort(items, ITEM_COUNT);
		CHECK_BYTES_EQUAL(smallest, items, k * sizeof(NnKeyId));
		CHECK_EQUAL(smallest[k], 0);
	}
}

TEST(selection_quickselect_partitions_at_the_rank)
{
	NnRng rng = {2};

	for (int trial = 0; trial < 2 * ITEM_COUNT; trial++)
	{
		const int count = 1 + trial / 2;
		const int rank = (int) nn_rng_next_below(&rng, count);
		NnKeyId items[ITEM_COUNT];
		NnKeyId expected[ITEM_COUNT];

		draw_items(&rng, items, count);
		memcpy(expected, items, count * sizeof(NnKeyId));
		nn_keyid_sort(expected, count);
		if (trial % 2 == 0)
			nn_keyid_select_nth(items, count, rank);
		else
			nn_keyid_select_nth_randomized(&rng, items, count, rank);
		for (int i = 0; i <= rank; i++)
			CHECK_COMPARE(nn_keyid_get_key(items[i]), <=, nn_keyid_get_key(expected[rank]));
		for (int i = rank; i < count; i++)
			CHECK_COMPARE(nn_keyid_get_key(items[i]), >=, nn_keyid_get_key(expected[rank]));
		nn_keyid_sort(items, count);
		CHECK_BYTES_EQUAL(items, expected, count * sizeof(NnKeyId));
	}
}

TEST(selection_projection_uses_the_leading_dimensions)
{
	NnArena arena = {.env = &check_env};
	const NnMatrix points = sample_generate_normal(&arena, ITEM_COUNT, 5, 1, 3);
	const float direction[] = {2, 0, -1};
	NnKeyId items[ITEM_COUNT];

	for (int i = 0; i < ITEM_COUNT; i++)
		items[i] = nn_keyid_pack(0, ITEM_COUNT - 1 - i);
	nn_median_split_project_points(&points, direction, 3, items, ITEM_COUNT);
	for (int i = 0; i < ITEM_COUNT; i++)
	{
		const float *point = nn_matrix_get_row(&points, ITEM_COUNT - 1 - i);

		CHECK_EQUAL(nn_keyid_get_id(items[i]), ITEM_COUNT - 1 - i);
		CHECK_NEAR(nn_keyid_get_key(items[i]), 2.0 * point[0] - point[2], 1e-5);
	}
	nn_arena_free(&arena);
}
