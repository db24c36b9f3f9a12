/* Decides from an index's metapage whether the index needs a rebuild. */
#include "postgres.h"

#include "index/storage/index_stats.h"
#include "index/storage/sq_layout.h"
#include "maintenance/rebuild_policy.h"

/* Vector count relative to the last build. A fixed ratio keeps the total work of a long load linear. */
#define MAX_GROWTH_RATIO 1.3

/* Block count relative to the estimate for a fresh build. */
#define MAX_BLOAT_RATIO 1.4

/* Drifted vectors as a fraction of all vectors. */
#define MAX_DRIFT_FRACTION 0.1

/* Inserts and deletes, as a fraction of the built vector count, that every rebuild reason requires. */
#define MIN_CHANGE_FRACTION 0.1

/* Smaller differences are within the error of the estimates. */
#define MIN_WASTED_BLOCKS 8
#define MIN_DRIFTED_VECTORS (4 * NN_STATS_SAMPLE_INTERVAL)

static double
estimate_fresh_block_count(const NnMeta *meta)
{
	const NnIndexStats *stats = &meta->stats;
	const double sq_blocks =
	    meta->dims > 0 ? stats->vector_count / nn_sq_layout_make(meta->dims, meta->sq_bits).slots_per_page
	                   : 0;
	const double list_blocks = meta->trained ? (meta->built_end - meta->lists_start) * stats->vector_count /
	                                               stats->built_vector_count
	                                         : 0;

	return NN_FIXED_BLOCK_COUNT + sq_blocks + list_blocks +
	       stats->null_count / nn_list_page_get_capacity(NN_SPECIAL_LIST_FORMAT);
}

NnRebuildReason
nn_policy_get_rebuild_reason(const NnMeta *meta)
{
	const NnIndexStats *stats = &meta->stats;

	if (stats->change_count <= MIN_CHANGE_FRACTION * stats->built_vector_count)
		return NN_REBUILD_NONE;

	/*
	 * If the last build had enough vectors and still did not train, they were all equal. Such an index is
	 * retried no more often than growth would rebuild it.
	 */
	if (!meta->trained && stats->vector_count > NN_MIN_ROWS_TO_TRAIN - NN_STATS_SAMPLE_INTERVAL &&
	    (stats->built_vector_count < NN_MIN_ROWS_TO_TRAIN ||
	     stats->change_count >= (MAX_GROWTH_RATIO - 1) * stats->built_vector_count))
		return NN_REBUILD_UNTRAINED;
	if (meta->trained && stats->drifted_count >= MIN_DRIFTED_VECTORS &&
	    nn_stats_estimate_drift(meta) >= MAX_DRIFT_FRACTION)
		return NN_REBUILD_DRIFT;
	if (meta->trained && stats->vector_count >= MAX_GROWTH_RATIO * stats->built_vector_count)
		return NN_REBUILD_GROWTH;
	if (stats->block_count >= MAX_BLOAT_RATIO * estimate_fresh_block_count(meta) + MIN_WASTED_BLOCKS)
		return NN_REBUILD_BLOAT;
	return NN_REBUILD_NONE;
}

const char *
nn_policy_get_reason_name(NnRebuildReason reason)
{
	static const char *const names[] = {[NN_REBUILD_NONE] = "nothing",
	                                    [NN_REBUILD_UNTRAINED] = "untrained",
	                                    [NN_REBUILD_GROWTH] = "growth",
	                                    [NN_REBUILD_DRIFT] = "drift",
	                                    [NN_REBUILD_BLOAT] = "bloat"};

	return names[reason];
}
