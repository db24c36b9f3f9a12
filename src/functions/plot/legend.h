/* Assigns colors and legend entries to labels. */
#ifndef NN_FUNCTIONS_PLOT_LEGEND_H
#define NN_FUNCTIONS_PLOT_LEGEND_H

#include "functions/plot/data_points.h"
#include "functions/plot/text.h"

/* The size of the categorical palette. */
#define NN_MAX_COLORS 20

typedef struct NnLegendEntry
{
	NnSvgText text;
	uint32 color;       /* 0xRRGGBB */
	bool is_background; /* it represents NULL labels, or the infrequent ones */
} NnLegendEntry;

typedef struct NnLegend
{
	bool is_shown;   /* false if no point has a label */
	int label_count; /* distinct labels, excluding NULL */
	int entry_count;
	NnLegendEntry entries[NN_MAX_COLORS + 1];
} NnLegend;

/*
 * Sorts the points by label, sets each one's legend_index, and returns the legend, whose text is allocated in
 * the current memory context. With more than NN_MAX_COLORS labels, ordered labels are grouped into ranges; of
 * other labels, the infrequent ones share an entry.
 */
NnLegend nn_legend_assign_colors(NnDataPoints *points);

#endif
