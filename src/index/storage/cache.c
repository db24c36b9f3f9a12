/* The backend's hash table of index caches, and its invalidation. */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "index/storage/cache.h"
#include "index/storage/codebook_store.h"
#include "pg/pg_env.h"

typedef struct CacheEntry
{
	Oid index_oid; /* the hash key */
	bool is_invalidated;
	NnIndexCache *cache; /* NULL if loading failed */
} CacheEntry;

static HTAB *cache_table;
static bool has_invalidated_entries;

/* A relcache callback. It can run in the middle of a scan, so it frees nothing. */
static void
mark_invalidated_entries(Datum callback_arg, Oid relation_oid)
{
	HASH_SEQ_STATUS scan;
	CacheEntry *entry;

	hash_seq_init(&scan, cache_table);
	while ((entry = hash_seq_search(&scan)) != NULL)
		if (relation_oid == InvalidOid || relation_oid == entry->index_oid)
			has_invalidated_entries = entry->is_invalidated = true;
}

static void
free_cache(CacheEntry *entry)
{
	if (entry->cache != NULL)
		MemoryContextDelete(entry->cache->context);
	entry->cache = NULL;
}

/* A transaction callback. At commit or abort, all the transaction's scans are over. */
static void
remove_invalidated_entries(XactEvent event, void *callback_arg)
{
	HASH_SEQ_STATUS scan;
	CacheEntry *entry;

	if (!has_invalidated_entries || (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT))
		return;
	hash_seq_init(&scan, cache_table);
	while ((entry = hash_seq_search(&scan)) != NULL)
		if (entry->is_invalidated)
		{
			free_cache(entry);
			hash_search(cache_table, &entry->index_oid, HASH_REMOVE, NULL);
		}
	has_invalidated_entries = false;
}

static void
create_cache_table(void)
{
	HASHCTL options = {.keysize = sizeof(Oid), .entrysize = sizeof(CacheEntry)};

	cache_table = hash_create("nnembed indexes", 16, &options, HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(mark_invalidated_entries, 0);
	RegisterXactCallback(remove_invalidated_entries, NULL);
}

NnIndexCache *
nn_cache_load(Relation index, const NnMeta *meta)
{
	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "nnembed index", ALLOCSET_SMALL_SIZES);
	NnIndexCache *cache = MemoryContextAllocZero(context, sizeof(NnIndexCache));
	NnArena arena = {.env = nn_pg_env_create_unlimited(context)};

	cache->context = context;
	cache->meta = *meta;
	nn_scratch_init(&cache->scratch, index, context);
	if (meta->trained)
		nn_codebook_read(index, meta, &arena, unconstify(NnCodebook *, &cache->codebook),
		                 unconstify(NnListDirectory *, &cache->directory));
	return cache;
}

NnIndexCache *
nn_cache_get(Relation index)
{
	Assert(CheckRelationLockedByMe(index, AccessShareLock, true));

	NnMeta meta;
	bool found;

	if (cache_table == NULL)
		create_cache_table();

	CacheEntry *entry = hash_search(cache_table, &RelationGetRelid(index), HASH_ENTER, &found);

	if (!found)
		*entry = (CacheEntry){.index_oid = RelationGetRelid(index)};
	nn_meta_read_with_hints(index, entry->cache != NULL ? &entry->cache->scratch.buffer_hints : NULL, &meta);

	/* An index cannot be rebuilt while it is being scanned, so nothing still uses the old cache. */
	if (entry->cache == NULL || entry->cache->meta.build_id != meta.build_id)
	{
		free_cache(entry);
		entry->cache = nn_cache_load(index, &meta);
		MemoryContextSetParent(entry->cache->context, CacheMemoryContext);
	}
	else if (!nn_meta_is_same_build(&entry->cache->meta, &meta))
		nn_page_report_corruption(index, NN_META_BLOCK);
	entry->cache->meta = meta;
	return entry->cache;
}
