/* What every plot has around its data: titles, axes and a legend. */
#ifndef NN_FUNCTIONS_PLOT_FIGURE_H
#define NN_FUNCTIONS_PLOT_FIGURE_H

#include "lib/stringinfo.h"

#include "functions/plot/axis.h"
#include "functions/plot/legend.h"
#include "pg/options.h"

typedef struct NnFigureOptions
{
	char *title; /* any of the three may be NULL */
	char *x_label;
	char *y_label;
	int width; /* of the plot area, in pixels */
	int height;
} NnFigureOptions;

/* Entries of an option table, for a struct whose first member is an NnFigureOptions. */
#define NN_FIGURE_OPTION(field, type, min_value, max_value)                                                  \
	{                                                                                                        \
#field, type, offsetof(NnFigureOptions, field), min_value, max_value                                 \
	}
#define NN_FIGURE_OPTIONS                                                                                    \
	NN_FIGURE_OPTION(title, NN_OPTION_TEXT, 0, 0), NN_FIGURE_OPTION(x_label, NN_OPTION_TEXT, 0, 0),          \
	    NN_FIGURE_OPTION(y_label, NN_OPTION_TEXT, 0, 0), NN_FIGURE_OPTION(width, NN_OPTION_INT, 100, 10000), \
	    NN_FIGURE_OPTION(height, NN_OPTION_INT, 100, 10000)

typedef struct NnFigure
{
	const NnFigureOptions *options;
	NnAxis x;
	NnAxis y;
	NnLegend legend;
	const char *footnote; /* XML-safe ASCII shown below the plot, or NULL */
	StringInfoData paths; /* the data as SVG paths, which inherit round caps and no fill */
} NnFigure;

/* Path coordinates are integers in units of 1 / NN_UNITS_PER_PIXEL pixels, which keeps the SVG short. */
#define NN_UNITS_PER_PIXEL 4

typedef struct NnPixelPosition
{
	int x;
	int y;
} NnPixelPosition;

/* Returns a point's path coordinates, from the top left of the plot area. The axes must be padded. */
NnPixelPosition nn_figure_get_position(const NnFigure *figure, const NnDataPoint *point);

/* Appends a dot to path data, as a zero-length segment: about a dozen bytes and no SVG element. */
void nn_figure_add_dot(const NnFigure *figure, const NnDataPoint *point, StringInfo path);

/* Returns the SVG document as a text datum, allocated in the current memory context. */
Datum nn_figure_render_svg(const NnFigure *figure);

#endif
