/* A backend's mutable state for one index. None of it is stored, and discarding it costs only time. */
#ifndef NN_INDEX_STORAGE_SCRATCH_H
#define NN_INDEX_STORAGE_SCRATCH_H

#include "core/ivf/ivf_scan.h"
#include "index/storage/buffer_hints.h"

/* An IVF scan, with the memory that it grows in. */
typedef struct NnWorkspace
{
	MemoryContext context;
	NnArena arena;
	NnIvfScan ivf_scan;
} NnWorkspace;

typedef struct NnIndexScratch
{
	MemoryContext context;
	NnBufferHints buffer_hints;     /* of the index */
	NnTableBufferHints table_hints; /* allocated on first use */
	bool has_no_tiny_vectors;       /* set once nn_tiny_vectors_find has shown it for every snapshot */
	NnWorkspace *idle_workspace;    /* or NULL */
} NnIndexScratch;

/* Initializes the scratch state of an index. All its memory will belong to `context`. */
void nn_scratch_init(NnIndexScratch *scratch, Relation index, MemoryContext context);

/*
 * Returns the idle workspace, or a new one. `codebook` is that of the index, which must be trained. The
 * workspace's memory context becomes a child of the current one, so an error frees it.
 */
NnWorkspace *nn_scratch_acquire_workspace(NnIndexScratch *scratch, const NnCodebook *codebook);

/* Keeps an acquired workspace for reuse, or frees it if it has grown large or another is already idle. */
void nn_scratch_release_workspace(NnIndexScratch *scratch, NnWorkspace *workspace);

#endif
