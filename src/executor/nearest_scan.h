/*
 * The custom scan "nnembed": the rows of a table that pass its quals, nearest first, up to a LIMIT or a
 * radius. Unlike an index scan it knows that bound, filters before it re-ranks, and passes the distance to
 * the nodes above.
 */
#ifndef NN_EXECUTOR_NEAREST_SCAN_H
#define NN_EXECUTOR_NEAREST_SCAN_H

#include "nodes/extensible.h"

#define NN_CUSTOM_SCAN_NAME "nnembed"

/*
 * The plan's custom_scan_tlist is plain columns and then the distance. Its custom_exprs are these.
 */
typedef enum NnScanExpression
{
	NN_SCAN_GUARD, /* unless this is true, the scan returns no row and evaluates nothing else */
	NN_SCAN_QUERY,
	NN_SCAN_LIMIT,             /* NULL for none */
	NN_SCAN_OFFSET,            /* likewise */
	NN_SCAN_RADIUS,            /* infinity for none */
	NN_SCAN_SIMILARITY_OFFSET, /* as in NnSearchRequest */
	NN_SCAN_EXPRESSION_COUNT
} NnScanExpression;

/* Its custom_private is a list of OIDs. */
enum
{
	NN_PRIVATE_INDEX,
	NN_PRIVATE_FLAGS,
	NN_PRIVATE_BOUND_PARAMETER /* with NN_SCAN_SHARES_BOUND */
};

enum
{
	NN_SCAN_EXACT = 1 << 0,

	/* The partitions of one table share the distance of the last row that can still be in the result. */
	NN_SCAN_SHARES_BOUND = 1 << 1,

	/* As in NnSearchRequest. Ties are kept for a sort above to choose from. */
	NN_SCAN_KEEP_TIES = 1 << 2,
	NN_SCAN_NULLS_FIRST = 1 << 3,
	NN_SCAN_NANS_FIRST = 1 << 4,

	/* Under row-level security, the counters would reveal where hidden rows are. */
	NN_SCAN_HIDE_INSTRUMENTATION = 1 << 5,

	/* The scan goes past the LIMIT for as long as it is read, in relaxed order. */
	NN_SCAN_ITERATIVE = 1 << 6,
};

extern const CustomScanMethods nn_nearest_scan_methods;

/* Registers the scan, so that parallel workers can read its plan. Call once, from _PG_init. */
void nn_nearest_scan_init(void);

#endif
