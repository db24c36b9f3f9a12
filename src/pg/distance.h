/* The distance operators. */
#ifndef NN_PG_DISTANCE_H
#define NN_PG_DISTANCE_H

#include "core/math/distance.h"

/* Returns the operator's result. Raises an error for unequal dimensions, non-finite elements and overflow. */
double nn_distance_compute_checked(NnMetric metric, NnVector a, NnVector b);

#endif
