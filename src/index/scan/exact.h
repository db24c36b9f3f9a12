/* Returns the rows that have an SQ code and are within the radius of the search, in exact order. */
#ifndef NN_INDEX_SCAN_EXACT_H
#define NN_INDEX_SCAN_EXACT_H

#include "index/scan/search.h"

typedef struct NnExactScan NnExactScan;

/*
 * Starts a scan for the current query, in search->context. It may omit rows beyond the request's limit and
 * ties. The request must outlive it.
 */
NnExactScan *nn_exact_begin(NnSearch *search, const NnSearchRequest *request);

/* Returns the next hit, or false at the end. Holds no buffer lock between calls. */
bool nn_exact_next(NnExactScan *exact, NnHit *hit);

#endif
