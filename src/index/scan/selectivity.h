/* Estimates the selectivity of a radius for the planner. */
#ifndef NN_INDEX_SCAN_SELECTIVITY_H
#define NN_INDEX_SCAN_SELECTIVITY_H

#include "utils/rel.h"

/*
 * The fraction of the index's vectors within the radius of the query, from a sample of SQ codes. Returns 0
 * for an invalid query vector or an empty index. The caller holds a lock on the index.
 */
double nn_selectivity_estimate_radius(Relation index, Datum query, double radius);

#endif
