/* The ambulkdelete and amvacuumcleanup callbacks. */
#include "postgres.h"

#include "storage/lmgr.h"

#include "index/am.h"
#include "index/storage/cache.h"
#include "index/storage/index_stats.h"
#include "index/storage/maintenance_hook.h"
#include "index/storage/sq_page.h"

IndexBulkDeleteResult *
nn_ambulkdelete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats, IndexBulkDeleteCallback is_dead,
                void *state)
{
	Assert(CheckRelationLockedByMe(info->index, RowExclusiveLock, true));

	const NnIndexCache *cache = nn_cache_get(info->index);
	NnVacuumState vectors = {info, is_dead, state};
	NnVacuumState nulls = vectors;
	NnVacuumState uncounted = vectors; /* list entries whose tuples are counted by their SQ entries */
	NnMeta meta;

	/* List entries go first, so that none refers to an SQ slot that another tuple can reuse. */
	for (NnListId list_id = NN_LIST_FIRST_IVF; is_dead != NULL && list_id < cache->directory.list_count;
	     list_id++)
		nn_list_vacuum(&uncounted, nn_list_directory_get_list(&cache->directory, list_id));
	nn_list_vacuum(&uncounted, nn_list_get_special(NN_LIST_OUTLIER));
	nn_list_vacuum(&vectors, nn_list_get_special(NN_LIST_NAN));
	nn_list_vacuum(&nulls, nn_list_get_special(NN_LIST_NULL));
	nn_sq_vacuum_pages(&vectors, &cache->meta);
	nn_stats_record_vacuum(info->index, vectors.kept_count, nulls.kept_count, vectors.removed_count, &meta);
	nn_maintenance_hook(info->index, &meta, true);

	if (stats == NULL)
		stats = palloc0(sizeof(IndexBulkDeleteResult));
	stats->num_pages = RelationGetNumberOfBlocks(info->index);
	stats->num_index_tuples = vectors.kept_count + nulls.kept_count;
	stats->tuples_removed += vectors.removed_count + nulls.removed_count;
	return stats;
}

IndexBulkDeleteResult *
nn_amvacuumcleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	if (info->analyze_only)
	{
		NnMeta meta;

		nn_meta_read(info->index, &meta);
		nn_maintenance_hook(info->index, &meta, true);
	}
	if (info->analyze_only || stats != NULL)
		return stats;

	/* Nothing was deleted, so only count the entries. */
	return nn_ambulkdelete(info, NULL, NULL, NULL);
}
