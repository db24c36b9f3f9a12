/* The labeled data points that a plotting aggregate collects. */
#ifndef NN_FUNCTIONS_PLOT_DATA_POINTS_H
#define NN_FUNCTIONS_PLOT_DATA_POINTS_H

#include "fmgr.h"

#include "core/base/env.h"

/* The limits on the points in one plot, and on a label's stored text with its terminator. */
#define NN_MAX_DATA_POINTS 1000000
#define NN_LABEL_BYTES 96

/* Has a fixed size, so that memory use does not depend on the labels. */
typedef struct NnDataPoint
{
	double x;
	double y;
	double label_value;         /* the label's value, if its type is ordered; otherwise 0 */
	uint64 label_hash;          /* of the label's full text */
	char label[NN_LABEL_BYTES]; /* the text, or its two ends if it is too long */
	bool has_label;
	int legend_index; /* the point's entry in NnLegend.entries */
} NnDataPoint;

typedef struct NnDataPoints
{
	const NnEnv *env;
	NnDataPoint *items;
	int count;
	int capacity;
	int label_argno; /* among the function's arguments */
	Oid label_type;  /* invalid if the call has no labels */
	FmgrInfo label_output;
} NnDataPoints;

/*
 * Initializes an empty collection in the aggregate's memory context. Call it from the transition function,
 * whose argument `label_argno`, if it exists, is the label. Raises an error if that is the last argument and
 * a constant JSON object, which was meant as the options.
 */
void nn_data_points_init(NnDataPoints *points, FunctionCallInfo fcinfo, int label_argno);

/*
 * Sets the point at `index`, with the label of the current row; an `index` equal to points->count appends.
 * Raises an error if nnembed.max_memory is exceeded.
 */
void nn_data_points_set(NnDataPoints *points, int index, double x, double y, FunctionCallInfo fcinfo);

/* Returns whether the labels are numbers, dates or timestamps, which can be grouped into ranges. */
bool nn_data_points_has_ordered_labels(const NnDataPoints *points);

/* Sorts the points, checking for interrupts. The third argument of `compare` is NULL. */
void nn_data_points_sort(NnDataPoints *points, int (*compare)(const void *, const void *, void *));

#endif
