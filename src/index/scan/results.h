/* The rows that a search returns, in order, including those whose distance is NULL or NaN. */
#ifndef NN_INDEX_SCAN_RESULTS_H
#define NN_INDEX_SCAN_RESULTS_H

#include "index/scan/search.h"

typedef struct NnResults NnResults;

/* Starts on the current query of the search. Allocates in search->context, so the next query frees it. */
NnResults *nn_results_begin(NnSearch *search, NnSearchRequest request);

/* Returns the next hit, which is visible and passes the filters, or false at the end. */
bool nn_results_next(NnResults *results, NnHit *hit);

#endif
