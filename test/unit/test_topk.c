/* Top-k selection, against a full sort. */
#include <float.h>
#include <stdlib.h>

#include "check.h"
#include "core/base/rng.h"
#include "core/math/topk.h"
#include "core/simd/kernels.h"

#define MAX_KEYS 6000
#define DISTRIBUTION_COUNT 7

static int
compare_items(const void *a, const void *b)
{
	return (*(const NnKeyId *) a > *(const NnKeyId *) b) - (*(const NnKeyId *) a < *(const NnKeyId *) b);
}

static float
draw_key(NnRng *rng, int distribution, int i)
{
	static const float extremes[] = {-INFINITY, -FLT_MAX, -1e-45F, -0.0F, 0, 1e-45F, FLT_MAX, INFINITY, NAN};

	switch (distribution)
	{
		case 0:
			return (float) nn_rng_next_normal(rng);
		case 1:
			return (float) i;
		case 2:
			return (float) -i;
		case 3:
			return (float) nn_rng_next_below(rng, 3);
		case 4:
			return -INFINITY;
		case 5:
			return nn_rng_next_below(rng, 50) == 0 ? (float) nn_rng_next_normal(rng) : INFINITY;
		default:
			return extremes[nn_rng_next_below(rng, sizeof(extremes) / sizeof(float))];
	}
}

TEST(topk_packed_items_order_by_key_and_id)
{
	NnRng rng = {1};

	for (int i = 0; i < 10000; i++)
	{
		const float a = draw_key(&rng, i % DISTRIBUTION_COUNT, i);
		const float b = draw_key(&rng, (int) nn_rng_next_below(&rng, DISTRIBUTION_COUNT), i);
		const uint32_t id = nn_rng_next(&rng) | 1;

		if (isnan(a) || isnan(b))
			continue;
		CHECK_COMPARE(nn_keyid_get_key(nn_keyid_pack(a, id)), ==, a);
		CHECK_EQUAL(nn_keyid_get_id(nn_keyid_pack(a, id)), id);
		CHECK_EQUAL(nn_keyid_pack(a, id - 1) < nn_keyid_pack(b, id), a <= b);
	}
}

/* Pushes the keys in chunks of random size, and sometimes sorts between chunks. */
static void
push_in_chunks(NnRng *rng, NnTopK *topk, const float *keys, int count, uint32_t first_id)
{
	for (int offset = 0, chunk_size; offset < count; offset += chunk_size)
	{
		chunk_size = NN_LANES * (1 + (int) nn_rng_next_below(rng, nn_rng_next_below(rng, 2) ? 4 : 400));
		chunk_size = NN_MIN(chunk_size, count - offset);
		nn_topk_push(topk, keys + offset, chunk_size, first_id + offset);
		if (nn_rng_next_below(rng, 4) == 0)
			nn_topk_sort(topk);
	}
	nn_topk_sort(topk);
}

/* Selects consecutive batches of k items with lower_bound, as an exact search does. */
static void
check_batches(NnRng *rng, int distribution, int count, int k)
{
	static float keys[MAX_KEYS];
	static NnKeyId expected[MAX_KEYS];
	const uint32_t first_id = nn_rng_next_below(rng, 2) ? 0 : UINT32_MAX - MAX_KEYS;
	const size_t capacity = NN_TOPK_CAPACITY(k);
	NnArena arena = {.env = &check_env};
	NnKeyId *items = NN_NEW(&arena, NnKeyId, capacity + 1);
	int eligible_count = 0;

	for (int i = 0; i < count; i++)
	{
		keys[i] = draw_key(rng, distribution, i);
		if (keys[i] < INFINITY)
			expected[eligible_count++] = nn_keyid_pack(keys[i], first_id + i);
	}
	qsort(expected, eligible_count, sizeof(NnKeyId), compare_items);
	for (int selected_count = 0; selected_count <= NN_MIN(eligible_count, 2 * k); selected_count += k)
	{
		NnTopK topk = nn_topk_create(items, k);

		topk.lower_bound = selected_count > 0 ? expected[selected_count - 1] : 0;
		push_in_chunks(rng, &topk, keys, count, first_id);
		CHECK_EQUAL(topk.count, NN_MIN(k, eligible_count - selected_count));
		CHECK_BYTES_EQUAL(items, expected + selected_count,
		                  NN_MIN(topk.count, eligible_count - selected_count) * sizeof(NnKeyId));
		CHECK_EQUAL(items[capacity], 0);
	}
	nn_arena_free(&arena);
}

TEST(topk_equals_a_full_sort)
{
	NnRng rng = {2};

	for (int trial = 0; trial < 4000; trial++)
	{
		const int count = (int) pow((double) MAX_KEYS / NN_LANES, nn_rng_next_uniform(&rng)) * NN_LANES;

		nn_kernels_select_level(trial % NN_SIMD_LEVEL_COUNT);
		check_batches(&rng, trial % DISTRIBUTION_COUNT, count,
		              (int) pow(2 * count, nn_rng_next_uniform(&rng)));
	}
}
