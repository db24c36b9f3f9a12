/* The parts of quality evaluation that SQL cannot reach. The TAP tests check the values of the metrics. */
#include <stdlib.h>

#include "check.h"
#include "core/base/rng.h"
#include "core/quality/quality.h"
#include "core/quality/ranking.h"
#include "samples.h"

#define KEY_COUNT 5000

static int
compare_keys(const void *a, const void *b)
{
	return (*(const uint64_t *) a > *(const uint64_t *) b) - (*(const uint64_t *) a < *(const uint64_t *) b);
}

/* Key lengths are uniform up to max_bits, so the key distribution is highly skewed. */
static void
check_ranking(NnRng *rng, int k, int max_bits)
{
	static NnRankingEntry items[2 * KEY_COUNT];
	static NnRankingEntry scratch[2 * KEY_COUNT];
	static uint64_t keys[KEY_COUNT];
	NnRanking ranking = {.items = items, .capacity = 2 * k, .k = k, .threshold = UINT64_MAX};
	int tie_count = 0;

	for (int i = 0; i < KEY_COUNT; i++)
	{
		keys[i] = nn_rng_next(rng) >> (63 - nn_rng_next_below(rng, max_bits));
		nn_ranking_push(&ranking, (NnRankingEntry){keys[i], 0}, scratch);
	}
	nn_ranking_sort_and_truncate(&ranking, scratch);
	qsort(keys, KEY_COUNT, sizeof(uint64_t), compare_keys);
	while (k + tie_count < KEY_COUNT && keys[k + tie_count] == keys[k - 1])
		tie_count++;
	CHECK_EQUAL(ranking.count, k);
	CHECK_EQUAL(ranking.dropped_tie_count, tie_count);
	for (int i = 0, first = 0; i < k; i++)
	{
		first = keys[i] == keys[first] ? first : i;
		CHECK_EQUAL(items[i].key, keys[i]);
		CHECK_EQUAL(nn_ranking_count_below(&ranking, keys[i]), first);
	}
	CHECK_EQUAL(nn_ranking_count_below(&ranking, keys[k - 1] + 1), k);
}

TEST(quality_rankings_match_a_full_sort)
{
	static const int k_values[] = {1, 17, 512, KEY_COUNT};
	NnRng rng = {1};

	for (size_t i = 0; i < sizeof(k_values) / sizeof(k_values[0]); i++)
		for (int max_bits = 1; max_bits < 64; max_bits += 6)
			check_ranking(&rng, k_values[i], max_bits);
}

/* Points on a line, identical in both spaces. */
static NnVector
fetch_point(void *value, NnSpace space, int row)
{
	*(double *) value = row;
	return (NnVector){value, 1, true};
}

static NnStatus
evaluate_line(NnArena *result_arena, void *row_count)
{
	double value;
	NnQualityRequest request = {.rows = {*(const int *) row_count, {1, 1}, &value, fetch_point},
	                            .max_queries = 20};
	NnQualityMetrics metrics;

	NN_TRY(nn_quality_compute_metrics(result_arena, &request, &metrics));
	CHECK(metrics.is_sampled);
	CHECK_COMPARE(metrics.auc, ==, 1);
	CHECK_COMPARE(metrics.top_k_hit_rates[0], ==, 1);
	return NN_OK;
}

TEST(quality_handles_allocation_failure_and_cancellation)
{
	int row_count = 6001;

	CHECK_COMPARE(check_every_failure(evaluate_line, &row_count), >, 10);
}
