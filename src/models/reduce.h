/* Applies a model to an SQL value. */
#ifndef NN_MODELS_REDUCE_H
#define NN_MODELS_REDUCE_H

#include "models/cache.h"

/*
 * Returns the reduction of the vector `value` as a real[] in the current memory context. Raises an error for
 * wrong dimensions or an element that is not a finite real.
 */
Datum nn_reduce_datum(const NnCachedModel *cached, Datum value);

#endif
