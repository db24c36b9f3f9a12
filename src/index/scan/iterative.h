/*
 * The iterative scan, for a LIMIT above a join that drops an unknown number of rows. It repeats the search
 * for ever more rows, and finally searches exactly. Each search adds the rows that earlier ones did not
 * return, so every row is returned once, in relaxed order.
 */
#ifndef NN_INDEX_SCAN_ITERATIVE_H
#define NN_INDEX_SCAN_ITERATIVE_H

#include "index/scan/hit_stream.h"

typedef struct NnIterativeScan
{
	double k;                   /* of the last search; 0 before the first */
	struct HTAB *returned_tids; /* of the approximate searches */
} NnIterativeScan;

/* Returns the next row that has a distance, or false at the end. `scan` starts as all zeros. */
bool nn_iterative_next(NnIterativeScan *scan, NnHitStream *stream, NnHit *hit);

#endif
