/* Stores a trained index's codebook and list directory in its codebook pages. */
#ifndef NN_INDEX_STORAGE_CODEBOOK_STORE_H
#define NN_INDEX_STORAGE_CODEBOOK_STORE_H

#include "core/ivf/codebook.h"
#include "index/storage/list.h"
#include "index/storage/metapage.h"

/* Appends the pages, without WAL, for a build. `list_heads` has an element for each list of the codebook. */
void nn_codebook_write(Relation index, const NnCodebook *codebook, const NnListHead *list_heads);

/*
 * Reads the pages that `meta` points to into `codebook` and `directory`, whose arrays are allocated in
 * `result_arena`. Reports corruption if a size or a list head is out of range.
 */
void nn_codebook_read(Relation index, const NnMeta *meta, NnArena *result_arena, NnCodebook *codebook,
                      NnListDirectory *directory);

#endif
