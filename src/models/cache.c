/*
 * A backend-local LRU cache of deserialized models.
 *
 * Entries are keyed by the digest of their content, so they never become stale, and only a caller that has
 * the value can reach one. Finding the digest for a name, a TOAST pointer or a function takes a table read,
 * which is too slow to do per row. Those lookups are cached as aliases, which are valid while nothing changes
 * that the read depends on.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "models/cache.h"
#include "models/catalog.h"
#include "models/reducer.h"
#include "pg/compat.h"

/* Least recently used models are evicted above this size. One larger model can still be cached. */
#define MAX_CACHE_BYTES ((size_t) 64 << 20)

/* All aliases are discarded when there are this many. */
#define MAX_ALIASES 4096

typedef struct CacheEntry
{
	NnCachedModel cached; /* starts with the hash key */
	MemoryContext context;
	dlist_node lru_node;
} CacheEntry;

/* Everything that a read of a model table depends on. Snapshots with equal keys see the same rows. */
typedef struct SnapshotKey
{
	uint32 invalidation_count;
	Oid user;
	TransactionId xmin;
	TransactionId xmax;
	uint32 xid_count;
	int32 subxid_count;
	CommandId command;
} SnapshotKey;

/*
 * A name, which has at least one byte; or a zero byte, a tag, and a TOAST pointer or the version of a
 * function. The rest is zero.
 */
typedef struct AliasKey
{
	char bytes[NAMEDATALEN];
} AliasKey;

typedef struct ModelAlias
{
	AliasKey key;
	SnapshotKey snapshot_key;
	NnDigest digest;
} ModelAlias;

static HTAB *entries;
static HTAB *aliases;
static const ModelAlias *last_alias; /* a statement usually repeats the same lookup */
static MemoryContext models_context;
static dlist_head lru_list = DLIST_STATIC_INIT(lru_list); /* most recently used first */

/* Counts transaction and subtransaction events, and changes to tables, privileges and roles. */
static uint32 invalidation_count;

static void
handle_transaction_event(XactEvent event, void *unused)
{
	invalidation_count++;
}

static void
handle_subtransaction_event(SubXactEvent event, SubTransactionId subtransaction_id,
                            SubTransactionId parent_id, void *unused)
{
	invalidation_count++;
}

static void
handle_syscache_invalidation(Datum unused, int cache_id, uint32 hash)
{
	invalidation_count++;
}

static HTAB *
create_hash(const char *name, size_t key_size, size_t entry_size)
{
	HASHCTL control = {.keysize = key_size, .entrysize = entry_size};

	return hash_create(name, 16, &control, HASH_ELEM | HASH_BLOBS);
}

static void
ensure_cache_initialized(void)
{
	static const int cache_ids[] = {RELOID, NAMESPACEOID, AUTHOID, AUTHMEMROLEMEM};

	if (entries != NULL)
		return;
	RegisterXactCallback(handle_transaction_event, NULL);
	RegisterSubXactCallback(handle_subtransaction_event, NULL);
	for (size_t i = 0; i < lengthof(cache_ids); i++)
		CacheRegisterSyscacheCallback(cache_ids[i], handle_syscache_invalidation, (Datum) 0);
	models_context = AllocSetContextCreate(TopMemoryContext, "nnembed models", ALLOCSET_SMALL_SIZES);
	entries = create_hash("nnembed model digests", sizeof(NnDigest), sizeof(CacheEntry));
}

static SnapshotKey
get_snapshot_key(void)
{
	Snapshot snapshot = GetActiveSnapshot();

	return (SnapshotKey){invalidation_count, GetUserId(),       snapshot->xmin,  snapshot->xmax,
	                     snapshot->xcnt,     snapshot->subxcnt, snapshot->curcid};
}

const NnCachedModel *
nn_model_cache_find_by_digest(const NnDigest *digest)
{
	if (dlist_is_empty(&lru_list))
		return NULL;

	CacheEntry *entry = dlist_head_element(CacheEntry, lru_node, &lru_list);

	if (memcmp(&entry->cached.digest, digest, sizeof(NnDigest)) != 0)
		entry = hash_search(entries, digest, HASH_FIND, NULL);
	if (entry == NULL)
		return NULL;
	dlist_move_head(&lru_list, &entry->lru_node);
	return &entry->cached;
}

static void
evict_entries(size_t bytes)
{
	while (!dlist_is_empty(&lru_list) &&
	       MemoryContextMemAllocated(models_context, true) + bytes > MAX_CACHE_BYTES)
	{
		CacheEntry *oldest = dlist_tail_element(CacheEntry, lru_node, &lru_list);

		dlist_delete(&oldest->lru_node);
		MemoryContextDelete(oldest->context);
		hash_search(entries, &oldest->cached.digest, HASH_REMOVE, NULL);
	}
}

static const NnCachedModel *
add_entry(const NnDigest *digest, Datum reducer)
{
	/* The caller's context owns the memory until nothing more can fail. */
	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "nnembed model", ALLOCSET_SMALL_SIZES);
	NnCachedModel cached = {*digest};

	nn_reducer_deserialize(reducer, context, &cached.model);
	cached.scratch =
	    MemoryContextAlloc(context, nn_model_count_scratch_floats(&cached.model) * sizeof(float));
	evict_entries(MemoryContextMemAllocated(context, true));

	CacheEntry *entry = hash_search(entries, digest, HASH_ENTER, NULL);

	entry->cached = cached;
	entry->context = context;
	dlist_push_head(&lru_list, &entry->lru_node);
	MemoryContextSetParent(context, models_context);
	return &entry->cached;
}

static const NnCachedModel *
find_or_add_entry(Datum reducer, NnDigest *digest)
{
	*digest = nn_reducer_get_digest(reducer);

	const NnCachedModel *cached = nn_model_cache_find_by_digest(digest);

	return cached != NULL ? cached : add_entry(digest, reducer);
}

static const NnCachedModel *
find_by_alias(const AliasKey *key, const SnapshotKey *snapshot_key)
{
	if (last_alias == NULL || memcmp(&last_alias->key, key, sizeof(AliasKey)) != 0)
		last_alias = aliases != NULL ? hash_search(aliases, key, HASH_FIND, NULL) : NULL;
	if (last_alias == NULL || memcmp(&last_alias->snapshot_key, snapshot_key, sizeof(SnapshotKey)) != 0)
		return NULL;
	return nn_model_cache_find_by_digest(&last_alias->digest);
}

static const NnCachedModel *
add_alias(const AliasKey *key, const SnapshotKey *snapshot_key, Datum reducer)
{
	ModelAlias alias = {*key, *snapshot_key};
	const NnCachedModel *cached = find_or_add_entry(reducer, &alias.digest);

	if (aliases != NULL && hash_get_num_entries(aliases) >= MAX_ALIASES)
	{
		hash_destroy(aliases);
		aliases = NULL;
		last_alias = NULL;
	}
	if (aliases == NULL)
		aliases = create_hash("nnembed model aliases", sizeof(AliasKey), sizeof(ModelAlias));
	*(ModelAlias *) hash_search(aliases, key, HASH_ENTER, NULL) = alias;
	return cached;
}

static AliasKey
make_tagged_key(char tag, const void *bytes, size_t byte_count)
{
	AliasKey key = {{'\0', tag}};

	memcpy(key.bytes + 2, bytes, byte_count);
	return key;
}

const NnCachedModel *
nn_model_cache_get_by_function(HeapTuple function)
{
	/* These identify one version of the row, so its alias is valid under every snapshot. */
	const SnapshotKey any_snapshot = {0};
	const uint32 version[] = {
	    ((Form_pg_proc) GETSTRUCT(function))->oid, HeapTupleHeaderGetRawXmin(function->t_data),
	    ItemPointerGetBlockNumber(&function->t_self), ItemPointerGetOffsetNumber(&function->t_self)};
	AliasKey key = make_tagged_key('f', version, sizeof(version));
	bool is_null;

	ensure_cache_initialized();

	const NnCachedModel *cached = find_by_alias(&key, &any_snapshot);

	if (cached != NULL)
		return cached;

	char *body = TextDatumGetCString(SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &is_null));

	return add_alias(&key, &any_snapshot, DirectFunctionCall1(nn_reducer_in, CStringGetDatum(body)));
}

const NnCachedModel *
nn_model_cache_get_by_value(Datum reducer)
{
	const struct varlena *value = (struct varlena *) DatumGetPointer(reducer);
	NnDigest digest;

	ensure_cache_initialized();
	if (!VARATT_IS_EXTERNAL_ONDISK(value) || !ActiveSnapshotSet())
		return find_or_add_entry(reducer, &digest);

	SnapshotKey snapshot_key = get_snapshot_key();
	AliasKey key = make_tagged_key('t', VARDATA_EXTERNAL(value), sizeof(varatt_external));
	const NnCachedModel *cached = find_by_alias(&key, &snapshot_key);

	return cached != NULL ? cached : add_alias(&key, &snapshot_key, reducer);
}

const NnCachedModel *
nn_model_cache_get_by_name(const text *name)
{
	size_t length = VARSIZE_ANY_EXHDR(name);
	AliasKey key = {0};

	/* A name that does not fit has no alias key; the catalog lookup reports the error. */
	if (length == 0 || length >= sizeof(key) || !ActiveSnapshotSet())
		return nn_model_cache_get_by_value(nn_catalog_get_model(text_to_cstring(name)).reducer);
	ensure_cache_initialized();
	memcpy(key.bytes, VARDATA_ANY(name), length);

	SnapshotKey snapshot_key = get_snapshot_key();
	const NnCachedModel *cached = find_by_alias(&key, &snapshot_key);

	if (cached != NULL)
		return cached;
	/* Acquiring a lock that is already held would not process another backend's REVOKE. */
	AcceptInvalidationMessages();
	return add_alias(&key, &snapshot_key, nn_catalog_get_model(key.bytes).reducer);
}
