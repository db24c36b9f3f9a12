/* Maps: low-dimensional coordinates for a given set of rows, by neighbor embedding. See README.md. */
#ifndef NN_EMBED_MAP_H
#define NN_EMBED_MAP_H

#include "core/embed/map_limits.h"
#include "core/embed/points.h"

typedef enum NnMapMethod
{
	NN_MAP_AUTO,
	NN_MAP_MS_JSE,
	NN_MAP_MS_SNE,
	NN_MAP_MS_TSNE,
	NN_MAP_JSE,
	NN_MAP_NERV,
	NN_MAP_SNE,
	NN_MAP_TSNE,
	NN_MAP_PCA
} NnMapMethod;

typedef struct NnMapOptions
{
	NnMapMethod method;
	int dims;
	uint64_t seed;
	double perplexity; /* for single-scale methods; at least 1 */
	double mix;        /* for ms_jse, jse and nerv; see NnDivergence */

	/*
	 * Methods that have an approximation use it above this many distinct rows. From
	 * NN_MAP_MIN_APPROXIMATE_ROWS to NN_MAP_MAX_EXACT_ROWS.
	 */
	int exact_rows;
} NnMapOptions;

typedef struct NnMap
{
	NnMatrix points;   /* output coordinates; duplicate rows share a point, except under PCA */
	int *row_to_point; /* each source row's index in `points`, or -1 if it is missing */
} NnMap;

/* Returns the default options for `method` and `dims` output dimensions, with seed 0. */
NnMapOptions nn_map_get_default_options(NnMapMethod method, int dims);

/*
 * Computes the map of `source`, and allocates it in `result_arena`. The result is centered, and bitwise
 * identical for the same source and options on any number of threads. Loads OpenBLAS, reports progress and
 * uses the thread pool.
 *
 * For a method that has no approximation, returns NN_TOO_LARGE as soon as it has read more than
 * NN_MAP_MAX_EXACT_ROWS distinct rows. Returns NN_DIVERGED if a coordinate is not finite. It can also run out
 * of memory, be canceled or fail to load OpenBLAS.
 */
NnStatus nn_map_compute_embedding(NnArena *result_arena, const NnMapSource *source,
                                  const NnMapOptions *options, NnMap *map);

#endif
