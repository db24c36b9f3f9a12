/* The state that the steps of an index build share. build.c lists the steps. */
#ifndef NN_INDEX_BUILD_BUILD_H
#define NN_INDEX_BUILD_BUILD_H

#include "access/tableam.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "storage/buffile.h"
#include "utils/tuplesort.h"

#include "core/base/rng.h"
#include "core/ivf/calibrate.h"
#include "index/heap/toast.h"
#include "index/storage/codebook_store.h"
#include "pg/pg_env.h"

/* Subphase 1 is reserved by PostgreSQL. */
typedef enum NnBuildPhase
{
	NN_PHASE_SAMPLE = 2,
	NN_PHASE_TRAIN_REDUCER,
	NN_PHASE_ENCODE_VECTORS,
	NN_PHASE_CLUSTER,
	NN_PHASE_ASSIGN_LISTS,
	NN_PHASE_WRITE_LISTS,
	NN_PHASE_CALIBRATE,
} NnBuildPhase;

/* A uniform sample, in random order, with a tag for each row. */
typedef struct NnReservoir
{
	NnMatrix rows;
	uint64 *tags;
	int capacity;
	int64 seen_count;
	NnRng rng;
} NnReservoir;

/* A record of the spool, which has one for each vector that gets a RaBitQ code. */
typedef struct NnSpooledRow
{
	ItemPointerData tid;
	bool is_training_row; /* false for a calibration query */
	uint32 sq_id;
	float reduced[FLEXIBLE_ARRAY_MEMBER];
} NnSpooledRow;

/* Enough that they are all outliers by chance only once in 65,536 builds, even if half of the rows are. */
#define NN_UNROUNDED_SAMPLE_ROWS 16

typedef struct NnBuildState
{
	Relation heap;
	Relation index;
	IndexInfo *index_info;
	NnMeta meta;
	NnArena arena;
	MemoryContext row_context;

	double heap_tuple_count; /* as table_index_build_scan counts them */
	double vector_count;     /* live rows that are not NULL */
	int64 index_tuple_count;
	int64 toasted_count; /* live vectors that are stored out of line or compressed */
	NnReservoir sample;  /* vectors tagged with their TIDs, and later reduced vectors */
	NnVector unrounded_sample[NN_UNROUNDED_SAMPLE_ROWS]; /* the sample's first vectors, unrounded */

	/* Only for an index that gets trained. */
	NnCodebook codebook;
	NnListHead *list_heads;
	NnGroundTruth ground_truth;
	uint64 query_tids[NN_MAX_CALIBRATION_QUERIES]; /* sorted, as the queries are */
	uint32 query_sq_ids[NN_MAX_CALIBRATION_QUERIES];
	BufFile *spool;
	int64 spooled_count;

	Tuplesortstate *entry_sort; /* every list entry, sorted by list */
	TupleTableSlot *input_slot;
	TupleTableSlot *output_slot;
} NnBuildState;

/* A fraction of maintenance_work_mem, in bytes. */
#define NN_BUILD_MEMORY(fraction) ((double) maintenance_work_mem * 1024 * (fraction))

/* The size of an NnSpooledRow, in bytes. */
static inline size_t
nn_spooled_row_size(const NnCodebook *codebook)
{
	return offsetof(NnSpooledRow, reduced) + nn_codebook_reduced_float_count(codebook) * sizeof(float);
}

/* A TID as a 48-bit integer with the same order. */
static inline uint64
nn_tid_to_tag(const ItemPointerData *tid)
{
	return (uint64) ItemPointerGetBlockNumberNoCheck(tid) << 16 | ItemPointerGetOffsetNumberNoCheck(tid);
}

/* Raises an error unless a core function returned NN_OK. */
static inline void
nn_build_check_status(NnStatus status)
{
	nn_pg_check_status(status, "build the index");
}

/* Reports the phase, and its total rows or 0, in pg_stat_progress_create_index. */
void nn_build_enter_phase(NnBuildPhase phase, double row_count);

typedef struct NnBuildRow
{
	NnHeapLocator locator;
	Datum value;
	bool is_null;
	bool is_alive;
} NnBuildRow;

typedef void (*NnBuildCallback)(void *callback_arg, const NnBuildRow *row);

/*
 * Passes each row to the callback, adds its ctid to any error, and returns the number of heap tuples. With
 * reads_all_vectors, it fetches TOASTed vectors first, and may reorder nearby rows.
 */
double nn_build_scan_table(NnBuildState *build, bool reads_all_vectors, NnBuildCallback callback,
                           void *callback_arg);

/* Allocates an empty reservoir of `capacity` vectors in the current memory context. */
void nn_reservoir_init(NnReservoir *reservoir, int capacity, int cols);

/* Frees a reservoir, which may be all zeros. */
void nn_reservoir_free(NnReservoir *reservoir);

/* Counts one more vector. Returns where the caller must copy it, or NULL if it is not sampled. */
float *nn_reservoir_next_slot(NnReservoir *reservoir, uint64 tag);

/*
 * Decodes the model that the index names, in build->arena. Returns NULL if the index is to train its own
 * reducer. A model that the owner may not read is an error for a new index, and a warning for a rebuild.
 */
NnModel *nn_build_load_named_model(NnBuildState *build);

/*
 * Returns whether the model takes vectors of the dimensions in build->meta, which it sets if they are
 * unknown. A mismatch is an error for a new index, and a warning for a rebuild or a restore. Call after
 * sampling.
 */
bool nn_build_check_model_dims(NnBuildState *build, const NnModel *model);

/* Fills build->sample and build->vector_count, and meta.dims if it is 0. */
void nn_build_sample_table(NnBuildState *build);

/*
 * Fits the preprocessor and, unless named_model is given, the reducer. Frees the sample. Sets meta.trained if
 * the sample suffices.
 */
void nn_build_train_reducer(NnBuildState *build, const NnModel *named_model);

/* Appends the SQ pages. For a trained index, fills the spool, the ground truth and the k-means sample. */
void nn_build_encode_vectors(NnBuildState *build);

/* The number of reduced vectors to sample for k-means, within maintenance_work_mem. */
int nn_build_get_kmeans_sample_size(const NnBuildState *build);

/* Trains the coarse quantizer, and passes every spooled vector to nn_build_add_entry. Closes the spool. */
void nn_build_cluster_vectors(NnBuildState *build);

/* Starts the sort that nn_build_add_entry feeds. */
void nn_build_begin_lists(NnBuildState *build);

/* Copies an entry into the sort. */
void nn_build_add_entry(NnBuildState *build, NnListId list_id, const NnListEntry *entry);

/* nn_build_add_entry for a special list. `sq_id` is 0 in the NULL and NaN lists. */
void nn_build_add_special_entry(NnBuildState *build, NnListId list_id, ItemPointerData heap_tid,
                                uint32 sq_id);

/* Appends the list pages, fills build->list_heads, and ends the sort. */
void nn_build_write_lists(NnBuildState *build);

#endif
