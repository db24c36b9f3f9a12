/* The state of an index that a backend caches between statements. */
#ifndef NN_INDEX_STORAGE_CACHE_H
#define NN_INDEX_STORAGE_CACHE_H

#include "core/ivf/codebook.h"
#include "index/storage/list.h"
#include "index/storage/metapage.h"
#include "index/storage/scratch.h"

typedef struct NnIndexCache
{
	MemoryContext context; /* owns this struct and all that it points to */
	NnMeta meta;           /* as of the last nn_cache_get */

	/* Copies of what the build stored, which never changes. Both are zeroed if the index is untrained. */
	const NnCodebook codebook;
	const NnListDirectory directory;

	NnIndexScratch scratch;
} NnIndexCache;

/*
 * Returns this backend's cache of the index, which the caller must have locked. Reads the metapage on every
 * call, and the codebook only if the index has been rebuilt or invalidated. The result stays valid while the
 * index is open in this transaction. Raises an error for a corrupted index or another format version.
 */
NnIndexCache *nn_cache_get(Relation index);

/* Reads a private copy from the pages that `meta` describes, in a child of the current memory context. */
NnIndexCache *nn_cache_load(Relation index, const NnMeta *meta);

/* The preprocessor for vectors of `dims` dimensions: the codebook's if it applies, or else the identity. */
static inline NnPreprocessor
nn_cache_get_preprocessor(const NnIndexCache *cache, int dims)
{
	return cache->meta.trained && dims == cache->meta.dims
	           ? cache->codebook.preprocessor
	           : nn_preprocessor_make_identity(cache->meta.metric, dims);
}

#endif
