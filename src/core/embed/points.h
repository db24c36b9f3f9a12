/* Reads a map's rows into floats whose differences are accurate, whatever the input's scale and offset. */
#ifndef NN_EMBED_POINTS_H
#define NN_EMBED_POINTS_H

#include <math.h>

#include "core/base/env.h"
#include "core/base/vector.h"

/* The fraction of a map's progress that is complete when the rows are read. */
#define NN_PROGRESS_AFTER_READ 0.05

/* The input rows. Their elements are finite, and under `cosine` no row has zero norm. */
typedef struct NnMapSource
{
	int row_count;
	int dims;
	bool cosine;
	void *callback_arg;

	/*
	 * Returns a row, valid until the next call, with NULL values if it is missing. Called on the caller's
	 * thread, possibly more than once for a row.
	 */
	NnVector (*fetch_row)(void *callback_arg, int row);
} NnMapSource;

typedef struct NnPoints
{
	NnMatrix matrix; /* centered on a median; about 90% have a norm of at most 1, or all if verbatim */
	double scale;    /* the source distance that 1 represents */
} NnPoints;

/*
 * Reads `source` into *points, allocated in `result_arena`, and fills `row_to_point` as in NnMap. Unless
 * `is_verbatim`, duplicate rows become one point and extreme outliers are soft-clipped. Reports progress.
 * Returns NN_TOO_LARGE on finding more than `max_points` points, or else NN_NO_MEMORY or NN_CANCELED on
 * failure.
 */
NnStatus nn_points_read(NnArena *result_arena, const NnMapSource *source, bool is_verbatim, int max_points,
                        int *row_to_point, NnPoints *points);

/* Returns `radius` if it is at most `limit`, and beyond that a value that grows logarithmically. */
static inline double
nn_soft_clip_radius(double radius, double limit)
{
	return radius > limit ? limit * (1 + log(radius / limit)) : radius;
}

#endif
