/*
 * The metapage, block 0. Its payload is an NnMeta; these offsets are from the start of the payload.
 *
 *   offset  size  field                     offset  size  field
 *        0     4  magic                        128     8  stats.built_at
 *        4     4  version                      136     8  stats.built_vector_count
 *        8     8  build_id                     144     4  stats.list_count
 *       16     4  metric                       148     4  stats.baseline_quantization_error
 *       20     4  dims                         152     8  stats.vector_count
 *       24     4  sq_bits                      160     8  stats.null_count
 *       28     1  dims_fixed                   168     8  stats.change_count
 *       29     1  trained                      176     8  stats.drifted_count
 *       30    64  model                        184     4  stats.block_count
 *       94     1  rescales_tiny_vectors        192     8  rebuild_state.retry_at
 *       96     8  built_row_count              200     4  rebuild_state.failure_count
 *      104     4  lists_start                  204     4  rebuild_state.sqlstate
 *      108     4  codebook_start               208     1  rebuild_state.has_orphaned_index
 *      112     4  built_end                    216   320  calibration.thresholds
 *      116     4  method                       536     4  calibration.residual_sq_norm_p90
 *      120     4  reduced_dims
 *      124     4  code_bits
 *
 * The gaps are alignment padding.
 */
#ifndef NN_INDEX_STORAGE_METAPAGE_H
#define NN_INDEX_STORAGE_METAPAGE_H

#include "access/generic_xlog.h"
#include "datatype/timestamp.h"

#include "core/ivf/stop_rule.h"
#include "core/math/distance.h"
#include "index/storage/buffer_hints.h"
#include "index/storage/page.h"

#define NN_INDEX_MAGIC 0x58494E4E
#define NN_INDEX_VERSION 1

/* With fewer rows an exact search is as fast as an approximate one, so the index stays untrained. */
#define NN_MIN_ROWS_TO_TRAIN 1000

/* Change counters since the build; see index_stats.h. They include dead tuples until VACUUM. */
typedef struct NnIndexStats
{
	TimestampTz built_at;
	double built_vector_count;         /* non-NULL rows at the build */
	int32 list_count;                  /* IVF lists in use */
	float baseline_quantization_error; /* a high quantile of that error over the build's holdout */

	double vector_count;
	double null_count;
	double change_count;  /* vectors inserted or removed since the build */
	double drifted_count; /* in excess of the baseline fraction, so it can be negative */
	BlockNumber block_count;
} NnIndexStats;

/* The maintenance worker's state that must survive a restart. */
typedef struct NnRebuildState
{
	TimestampTz retry_at;
	int32 failure_count; /* consecutive failed rebuilds */
	int32 sqlstate;      /* of the last failure */
	bool has_orphaned_index;
} NnRebuildState;

/* After the build, only `stats` and `rebuild_state` change, and `dims` unless `dims_fixed` is set. */
typedef struct NnMeta
{
	uint32 magic;
	uint32 version;
	uint64 build_id; /* random; tells a backend whether its cached codebook belongs to this build */
	int32 metric;    /* an NnMetric */
	int32 dims;      /* 0 until the first vector */
	int32 sq_bits;   /* bits per dimension of the SQ codes; 0 for the default */
	bool dims_fixed;
	bool trained;                /* if false, there are no IVF lists, and every search is exact */
	NameData model;              /* the name of the user-supplied model, or empty */
	uint8 rescales_tiny_vectors; /* 0, as padding, if 0.1.0 built the index; see scan/tiny_vectors.h */
	double built_row_count;

	/* The build's lists are blocks [lists_start, codebook_start), and its codebook the rest to built_end. */
	BlockNumber lists_start;
	BlockNumber codebook_start;
	BlockNumber built_end;

	/* Copied from the codebook, so that the index can be described without loading that. */
	int32 method;
	int32 reduced_dims;
	int32 code_bits;

	NnIndexStats stats;
	NnRebuildState rebuild_state;
	NnCalibration calibration;
} NnMeta;

/*
 * A change to this layout needs a new NN_INDEX_VERSION. The rules that a calibration assumes have their own
 * version, NN_STOP_RULE_VERSION; format 1 does not store it, and implies version 1.
 */
StaticAssertDecl(offsetof(NnMeta, lists_start) == 104 && offsetof(NnMeta, stats) == 128 &&
                     offsetof(NnMeta, rebuild_state) == 192 && offsetof(NnMeta, calibration) == 216 &&
                     sizeof(NnCalibration) == 324,
                 "the stored format has changed");

/*
 * Copies the metapage to `meta` under a share lock, which it releases. `hints` may be NULL. Raises an error
 * for another format version, and reports corruption for a field that is out of range.
 */
void nn_meta_read_with_hints(Relation index, const NnBufferHints *hints, NnMeta *meta);

/* nn_meta_read_with_hints without buffer hints. */
static inline void
nn_meta_read(Relation index, NnMeta *meta)
{
	nn_meta_read_with_hints(index, NULL, meta);
}

/* Whether two copies with the same build_id agree on every field that the codebook depends on. */
static inline bool
nn_meta_is_same_build(const NnMeta *a, const NnMeta *b)
{
	return a->trained == b->trained && a->metric == b->metric && a->sq_bits == b->sq_bits &&
	       (!a->trained || a->dims == b->dims);
}

/* Overwrites the payload of the fork's existing metapage. For builds, which write their WAL at the end. */
void nn_meta_write_unlogged(Relation index, ForkNumber fork, const NnMeta *meta);

/* A WAL-logged update in progress. */
typedef struct NnMetaUpdate
{
	NnMeta *meta; /* the image to modify */
	Buffer buffer;
	GenericXLogState *xlog_state;
} NnMetaUpdate;

/* Locks the metapage exclusively. It is not validated, so the caller must have read it before. */
NnMetaUpdate nn_meta_begin_update(Relation index);

/* Applies and logs the changes to update.meta, which becomes invalid, and releases the metapage. */
void nn_meta_finish_update(NnMetaUpdate update);

#endif
