/* Accumulates the agreement between each query's two rankings, and computes the metrics from those counts. */
#ifndef NN_QUALITY_CORANKING_H
#define NN_QUALITY_CORANKING_H

#include "core/quality/metrics.h"
#include "core/quality/ranking.h"

/* Sampling level l ranks one row in 2^(l * NN_SAMPLING_LEVEL_BITS). */
#define NN_SAMPLING_LEVEL_BITS 3
#define NN_MAX_SAMPLING_LEVELS 10

typedef struct NnSamplingLevels
{
	int candidate_count; /* rows that can be neighbors of one query */
	int count;
	int ranking_length; /* the k of each ranking */
} NnSamplingLevels;

/*
 * Sums over queries. They are integers, so the result does not depend on how threads partition the queries.
 */
typedef struct NnCorankingCounts
{
	/* Both arrays are indexed by level * ranking_length + rank, with ranks from 0. */
	int64_t *overlap_counts; /* rows for which the larger of their two ranks is this one */
	int64_t *tied_rank_sums; /* rows that are no farther than the true neighbor of this rank */
	int64_t ranked_counts[NN_MAX_SAMPLING_LEVELS];
	int64_t top_k_hits[NN_HIT_RATE_COUNT];
} NnCorankingCounts;

/* Creates zero counts in `arena`. The caller checks arena->failed. */
NnCorankingCounts nn_coranking_create(NnArena *arena, const NnSamplingLevels *levels);

/*
 * Adds one query at one level. `rankings` is indexed by NnSpace; each has seen ranked_count rows, and is
 * sorted and truncated. Each thread needs its own `counts`.
 */
void nn_coranking_add_query(NnCorankingCounts *counts, const NnSamplingLevels *levels, int level,
                            const NnRanking *rankings, int ranked_count);

/* Adds `partial` to `total`. Both were created with `levels`. */
void nn_coranking_merge_counts(NnCorankingCounts *total, const NnCorankingCounts *partial,
                               const NnSamplingLevels *levels);

/*
 * Returns one query's ratio R (see NnQualityMetrics) from its sorted rankings of level 0, or infinity if the
 * reduction missed a duplicate of the query.
 */
double nn_coranking_compute_ratio(const NnRanking *rankings, bool is_cosine);

/*
 * Completes `metrics`, which has query_count, one ratio per query in any order, and zero curve_length and
 * ratio_count. Allocates the curves in result_arena, and returns NN_NO_MEMORY on failure.
 */
NnStatus nn_coranking_compute_metrics(NnArena *result_arena, const NnCorankingCounts *counts,
                                      const NnSamplingLevels *levels, NnQualityMetrics *metrics);

/* Returns the bits of a non-negative distance, which have the same order as the distances. */
static inline uint64_t
nn_distance_to_sort_key(double distance)
{
	union
	{
		double value;
		uint64_t bits;
	} representation = {distance};

	return representation.bits;
}

#endif
