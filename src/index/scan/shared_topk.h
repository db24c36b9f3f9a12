/*
 * The k smallest distances that the partitions of one query have found so far. Once they fill the LIMIT, a
 * later partition need only search for rows nearer than the k-th, and it seldom has many.
 */
#ifndef NN_INDEX_SCAN_SHARED_TOPK_H
#define NN_INDEX_SCAN_SHARED_TOPK_H

#include "index/scan/search.h"

/* Allocates an empty set in the current memory context. */
NnSharedTopK *nn_shared_topk_create(void);

/*
 * Call when a partition starts. Partitions must start in ascending order of partition_ordinal, and the same
 * ones for every query. An ordinal that is not above the previous one therefore begins a new query, and
 * empties the set.
 */
void nn_shared_topk_begin_partition(NnSharedTopK *topk, int partition_ordinal);

/* Merges in sorted hits that will be returned, and keeps the k smallest distances. */
void nn_shared_topk_add_hits(NnSharedTopK *topk, const NnHit *hits, int count, int k);

/* The distance beyond which no row is needed, or infinity until the LIMIT is filled. */
double nn_shared_topk_get_bound(const NnSharedTopK *topk, const NnSearchRequest *request);

/* The remaining functions need a finite bound. */

/* How many of the top k a partition like the earlier ones is expected to supply. */
int nn_shared_topk_estimate_hit_count(const NnSharedTopK *topk);

/* Whether k distances, from the set and from the partition's sorted hits together, are below `distance`. */
bool nn_shared_topk_can_prune(const NnSharedTopK *topk, const NnHit *hits, int count, double distance);

#endif
