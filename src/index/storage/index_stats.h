/*
 * Maintains the metapage's change counters (NnIndexStats) and detects drift. The policy that acts on them is
 * maintenance/rebuild_policy.h.
 */
#ifndef NN_INDEX_STORAGE_INDEX_STATS_H
#define NN_INDEX_STORAGE_INDEX_STATS_H

#include "index/storage/cache.h"

/*
 * About one insert in this many updates the metapage, and represents the others. It is prime so as not to
 * alias with periodic patterns in the rows.
 */
#define NN_STATS_SAMPLE_INTERVAL 61

/* The estimated fraction, from 0 to 1, of the vectors that are unlike those the index was trained on. */
double nn_stats_estimate_drift(const NnMeta *meta);

/*
 * Initializes meta->stats at the end of a build, once the rest of `meta` is set. `holdout` has preprocessed
 * vectors that training did not use; it and `codebook` are read only if the index is trained. Allocates in
 * the current memory context.
 */
void nn_stats_init(NnMeta *meta, double vector_count, const NnCodebook *codebook, const NnMatrix *holdout);

/*
 * Whether a vector that is being inserted has an unusually large quantization error, or is assigned to a list
 * that has grown far beyond its built length. May read that list, so the caller must hold no buffer lock.
 */
bool nn_stats_is_drifted_vector(Relation index, const NnIndexCache *cache, const NnProbe *assignment,
                                const float *preprocessed, const float *reduced);

/* Counts one sampled insert as NN_STATS_SAMPLE_INTERVAL, under WAL. Copies the new metapage to `meta`. */
void nn_stats_record_inserts(Relation index, bool is_null, bool is_drifted, NnMeta *meta);

/* Replaces the sampled counts with VACUUM's exact ones, under WAL. Copies the new metapage to `meta`. */
void nn_stats_record_vacuum(Relation index, double vector_count, double null_count,
                            double removed_vector_count, NnMeta *meta);

/* Stores the maintenance worker's state in the metapage, under WAL. */
void nn_stats_set_rebuild_state(Relation index, const NnRebuildState *rebuild_state);

#endif
