/*
 * The dimensions of an index that has not fixed them. They follow from its live tuples, so a first insert
 * that was rolled back has no effect on them.
 */
#ifndef NN_INDEX_HEAP_DIMENSIONS_H
#define NN_INDEX_HEAP_DIMENSIONS_H

#include "storage/lockdefs.h"
#include "utils/rel.h"

#include "core/base/vector.h"

/*
 * Makes the vector's dimensions those of the index, and keeps them so with a heavyweight lock on block 0,
 * whose mode it returns. Raises an error if a tuple with other dimensions is live or may become so. May wait
 * for other inserts, so the caller must hold no buffer lock.
 */
LOCKMODE nn_dimensions_lock(Relation index, Relation heap, NnVector vector);

/* Releases that lock. Call it once the vector's entries are in the index. */
void nn_dimensions_unlock(Relation index, LOCKMODE lock_mode);

#endif
