/* The nnembed.* GUCs. */
#ifndef NN_PG_GUC_H
#define NN_PG_GUC_H

#define NN_DEFAULT_RECALL 0.99

extern double nn_guc_recall;
extern bool nn_guc_recall_is_set; /* if false, an index's recall option applies */
extern int nn_guc_max_threads;
extern int nn_guc_max_memory; /* in kB */
extern bool nn_guc_auto_retrain;

/* Optimizations that use PostgreSQL's private internals. Each has a fallback through a supported interface.
 */
typedef enum NnFastPath
{
	NN_FAST_PATH_BUFFER_HINTS = 1 << 0,
	NN_FAST_PATH_HEAP_FETCH = 1 << 1,
	NN_FAST_PATH_TOAST_READ = 1 << 2,
	NN_FAST_PATH_PARALLEL_DECOMPRESSION = 1 << 3,
} NnFastPath;

extern int nn_guc_fast_paths; /* a mask of NnFastPath */

/* Whether nnembed.fast_paths, a GUC for tests and benchmarks, enables this one. */
static inline bool
nn_guc_use_fast_path(NnFastPath fast_path)
{
	return (nn_guc_fast_paths & fast_path) != 0;
}

/* Defines the GUCs. Call once, from _PG_init. Raises an error if a connection option set a restricted one. */
void nn_guc_init(void);

#endif
