/* Measures how well a reduction preserves neighborhoods. README.md describes the method. */
#ifndef NN_QUALITY_QUALITY_H
#define NN_QUALITY_QUALITY_H

#include "core/quality/metrics.h"

#define NN_QUALITY_MIN_ROWS 3
#define NN_QUALITY_MAX_QUERIES 100000

/* Rows and their reductions, which need not fit in memory. Values must be within the range of float. */
typedef struct NnPairedRows
{
	int count;
	int dims[NN_SPACE_COUNT];
	void *callback_arg;

	/* Called only on the caller's thread. The result must stay valid until the next call. */
	NnVector (*fetch_row)(void *callback_arg, NnSpace space, int row);
} NnPairedRows;

typedef struct NnQualityRequest
{
	NnPairedRows rows;
	const NnPairedRows *queries; /* if NULL, queries are drawn from `rows` and exclude themselves */
	int max_queries;             /* the maximum number drawn; 0 for the default */
	bool cosine;                 /* the metric of the original space, which then must have no zero vector */
	uint64_t seed;
} NnQualityRequest;

/*
 * Computes `metrics`, whose arrays are allocated in result_arena. Time is proportional to rows * queries *
 * dimensions, and working memory does not grow with the row count. Runs parallel tasks; the result does not
 * depend on the thread count.
 *
 * Returns NN_TOO_FEW_ROWS for fewer than NN_QUALITY_MIN_ROWS rows or an empty query set. Can also return
 * NN_NO_MEMORY and NN_CANCELED.
 */
NnStatus nn_quality_compute_metrics(NnArena *result_arena, const NnQualityRequest *request,
                                    NnQualityMetrics *metrics);

#endif
