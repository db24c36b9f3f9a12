/* Q_NX, R_NX and AUC (Lee, Peluffo and Verleysen, 2014), and the measures of Chachamis's thesis (2020). */
#include "core/quality/coranking.h"

#include <math.h>

#include "core/math/quantile.h"

#define RECALL_K 10

/* Up to this squared distance, two unit vectors differ only by rounding to float. */
#define COSINE_DUPLICATE_SQ_DIST 1e-13

NnCorankingCounts
nn_coranking_create(NnArena *arena, const NnSamplingLevels *levels)
{
	size_t element_count = (size_t) levels->count * levels->ranking_length;

	return (NnCorankingCounts){.overlap_counts = NN_NEW(arena, int64_t, element_count),
	                           .tied_rank_sums = NN_NEW(arena, int64_t, element_count)};
}

static void
add_top_k_hits(NnCorankingCounts *counts, const NnRanking *original, const NnRanking *reduced)
{
	int rank = 0;

	while (rank < reduced->count && reduced->items[rank].sq_dist > original->items[0].sq_dist)
		rank++;
	for (int i = 0; i < NN_HIT_RATE_COUNT; i++)
		counts->top_k_hits[i] += rank < nn_hit_rate_ranks[i];
}

void
nn_coranking_add_query(NnCorankingCounts *counts, const NnSamplingLevels *levels, int level,
                       const NnRanking *rankings, int ranked_count)
{
	NN_ASSERT(level >= 0 && level < levels->count);
	NN_ASSERT(rankings[NN_SPACE_ORIGINAL].count <= levels->ranking_length &&
	          rankings[NN_SPACE_REDUCED].count <= levels->ranking_length);

	const NnRanking *original = &rankings[NN_SPACE_ORIGINAL];
	const NnRanking *reduced = &rankings[NN_SPACE_REDUCED];
	int64_t *overlap_counts = counts->overlap_counts + (size_t) level * levels->ranking_length;
	int64_t *tied_rank_sums = counts->tied_rank_sums + (size_t) level * levels->ranking_length;
	int tied_rank = original->count + original->dropped_tie_count;

	/* Rows with equal original distances all take the smallest of their ranks. */
	for (int rank = 0; rank < reduced->count; rank++)
	{
		int true_rank =
		    nn_ranking_count_below(original, nn_distance_to_sort_key(reduced->items[rank].sq_dist));

		if (true_rank < original->count)
			overlap_counts[NN_MAX(rank, true_rank)]++;
	}
	for (int rank = original->count - 1; rank >= 0; rank--)
	{
		if (rank + 1 < original->count && original->items[rank].key != original->items[rank + 1].key)
			tied_rank = rank + 1;
		tied_rank_sums[rank] += tied_rank;
	}
	counts->ranked_counts[level] += ranked_count;
	if (level == 0)
		add_top_k_hits(counts, original, reduced);
}

void
nn_coranking_merge_counts(NnCorankingCounts *total, const NnCorankingCounts *partial,
                          const NnSamplingLevels *levels)
{
	for (int i = 0; i < levels->count * levels->ranking_length; i++)
	{
		total->overlap_counts[i] += partial->overlap_counts[i];
		total->tied_rank_sums[i] += partial->tied_rank_sums[i];
	}
	for (int level = 0; level < levels->count; level++)
		total->ranked_counts[level] += partial->ranked_counts[level];
	for (int i = 0; i < NN_HIT_RATE_COUNT; i++)
		total->top_k_hits[i] += partial->top_k_hits[i];
}

double
nn_coranking_compute_ratio(const NnRanking *rankings, bool is_cosine)
{
	double true_sq_dist = rankings[NN_SPACE_ORIGINAL].items[0].sq_dist;
	double found_sq_dist = rankings[NN_SPACE_REDUCED].items[0].sq_dist;
	double duplicate_sq_dist = is_cosine ? COSINE_DUPLICATE_SQ_DIST : 0;

	if (true_sq_dist <= duplicate_sq_dist)
		return found_sq_dist <= duplicate_sq_dist ? 0 : INFINITY;
	/* Cosine distance is half the squared distance between unit vectors. */
	return (is_cosine ? found_sq_dist / true_sq_dist : sqrt(found_sq_dist) / sqrt(true_sq_dist)) - 1;
}

/* Appends the points for the neighborhood sizes that this level covers and the finer levels do not. */
static void
extend_curves(const NnCorankingCounts *counts, const NnSamplingLevels *levels, int level,
              NnQualityMetrics *metrics)
{
	int shift = level * NN_SAMPLING_LEVEL_BITS;
	int covered_k = metrics->curve_length > 0 ? metrics->k[metrics->curve_length - 1] : 0;
	/* A subsampled level may have drawn the query itself, and then has one row fewer. */
	int max_k = NN_MIN(levels->ranking_length, (levels->candidate_count >> shift) - 1 - (level > 0));
	size_t offset = (size_t) level * levels->ranking_length;
	int64_t overlap_count = 0;

	for (int k = 1; k <= max_k; k++)
	{
		overlap_count += counts->overlap_counts[offset + k - 1];
		if (k << shift <= covered_k)
			continue;

		double q_nx = (double) overlap_count / ((double) k * metrics->query_count);
		double chance_q_nx =
		    (double) counts->tied_rank_sums[offset + k - 1] / (double) counts->ranked_counts[level];

		metrics->k[metrics->curve_length] = k << shift;
		metrics->q_nx[metrics->curve_length] = q_nx;
		metrics->r_nx[metrics->curve_length++] = nn_quality_compute_r_nx(q_nx, chance_q_nx);
	}
}

/*
 * The mean of R_NX(K) with weights 1/K. The curve is linear between its points, and constant after the last.
 */
static double
compute_auc(const NnQualityMetrics *metrics, int candidate_count)
{
	double sum = metrics->r_nx[0];
	double weight_sum = 1;
	int k = 2;

	for (int point = 1; point <= metrics->curve_length; point++)
	{
		bool is_tail = point == metrics->curve_length;
		int start_k = metrics->k[point - 1];
		int end_k = is_tail ? candidate_count - 1 : metrics->k[point];
		double slope = is_tail ? 0 : (metrics->r_nx[point] - metrics->r_nx[point - 1]) / (end_k - start_k);

		for (; k <= end_k; k++)
		{
			sum += (metrics->r_nx[point - 1] + slope * (k - start_k)) / k;
			weight_sum += 1.0 / k;
		}
	}
	return sum / weight_sum;
}

NnStatus
nn_coranking_compute_metrics(NnArena *result_arena, const NnCorankingCounts *counts,
                             const NnSamplingLevels *levels, NnQualityMetrics *metrics)
{
	size_t capacity = (size_t) levels->count * levels->ranking_length;

	metrics->k = NN_NEW(result_arena, int, capacity);
	metrics->q_nx = NN_NEW(result_arena, double, capacity);
	metrics->r_nx = NN_NEW(result_arena, double, capacity);
	if (result_arena->failed)
		return NN_NO_MEMORY;
	for (int level = 0; level < levels->count; level++)
		extend_curves(counts, levels, level, metrics);
	metrics->auc = compute_auc(metrics, levels->candidate_count);
	metrics->recall = metrics->curve_length >= RECALL_K ? metrics->q_nx[RECALL_K - 1] : 1;
	for (int i = 0; i < NN_HIT_RATE_COUNT; i++)
		metrics->top_k_hit_rates[i] = (double) counts->top_k_hits[i] / metrics->query_count;

	nn_sort_doubles(metrics->ratios, metrics->query_count);
	while (metrics->ratio_count < metrics->query_count && isfinite(metrics->ratios[metrics->ratio_count]))
		metrics->ratio_count++;
	return NN_OK;
}
