/* Approximate k-NN search at a calibrated recall. */
#ifndef NN_INDEX_SCAN_APPROXIMATE_H
#define NN_INDEX_SCAN_APPROXIMATE_H

#include "index/scan/search.h"

/* Returns whether the index with this metapage can search approximately for k tuples at this recall. */
bool nn_approximate_can_search(const NnMeta *meta, double k, double recall);

/*
 * Searches for the current query's k nearest tuples. Requires k > 0 and nn_approximate_can_search.
 * shared_topk is NULL unless it has a finite bound.
 *
 * Returns *hit_count hits in ascending order of exact distance, allocated in search->context: k, or fewer if
 * the rest are beyond the search's radius or the shared bound. Returns NULL if the caller must search exactly
 * instead: too few tuples pass, or the query cannot be preprocessed or has other dimensions than the index.
 */
NnHit *nn_approximate_search(NnSearch *search, int k, const NnSharedTopK *shared_topk, double recall,
                             int *hit_count);

#endif
