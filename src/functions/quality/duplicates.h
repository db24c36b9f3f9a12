/* Removes duplicates of the test rows from the base rows, so that no test row is its own neighbor. */
#ifndef NN_FUNCTIONS_QUALITY_DUPLICATES_H
#define NN_FUNCTIONS_QUALITY_DUPLICATES_H

#include "functions/quality/row_store.h"

/*
 * If at least 90% of the rows of `test` each have their own duplicate in `base`, removes those duplicates
 * from `base` and returns their count. Otherwise they are ordinary duplicates: changes nothing and returns 0.
 * Compares rows by a 64-bit hash, and allocates in the current memory context.
 */
int nn_duplicates_remove_test_rows(NnRowStore *base, NnRowStore *test);

#endif
