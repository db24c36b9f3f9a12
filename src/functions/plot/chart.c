/* The aggregate nnembed_chart(x, y [, series [, options]]), which draws a line chart as SVG. */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "miscadmin.h"
#include "utils/float.h"

#include "functions/plot/figure.h"
#include "pg/aggregate.h"

/* Of the plot area, in pixels. */
#define DEFAULT_WIDTH 560
#define DEFAULT_HEIGHT 340

/* The padding at each end of the y axis, as a fraction of its span. The x axis has half as much. */
#define MARGIN_FRACTION 0.04

/* In pixels. */
#define LINE_WIDTH 2

/* A series of at most this many points has a dot on each, of this diameter in pixels. */
#define MAX_DOTTED_POINTS 24
#define DOT_DIAMETER 6

enum
{
	ARG_STATE,
	ARG_X,
	ARG_Y,
	ARG_SERIES,
	ARG_OPTIONS
};

typedef struct ChartState
{
	NnFigureOptions figure;
	bool log_x;
	bool log_y;
	double y_min; /* NaN unless given */
	double y_max;

	Jsonb *options;      /* those of the group's first row */
	int64 omitted_count; /* points that the axes cannot show */
	NnDataPoints points;
} ChartState;

static const NnOption option_specs[] = {
    NN_FIGURE_OPTIONS,
    {"log_x", NN_OPTION_BOOL, offsetof(ChartState, log_x)},
    {"log_y", NN_OPTION_BOOL, offsetof(ChartState, log_y)},
    {"y_min", NN_OPTION_REAL, offsetof(ChartState, y_min), -FLT_MAX, FLT_MAX},
    {"y_max", NN_OPTION_REAL, offsetof(ChartState, y_max), -FLT_MAX, FLT_MAX},
};

static ChartState *
create_state(FunctionCallInfo fcinfo)
{
	MemoryContext old_context = MemoryContextSwitchTo(nn_aggregate_get_context(fcinfo));
	ChartState *chart = palloc(sizeof(ChartState));

	*chart = (ChartState){.figure = {.width = DEFAULT_WIDTH, .height = DEFAULT_HEIGHT},
	                      .y_min = NAN,
	                      .y_max = NAN,
	                      .options = nn_aggregate_copy_options(fcinfo, ARG_OPTIONS)};
	nn_options_parse_jsonb(&(NnOptionTable){option_specs, lengthof(option_specs)}, 0, chart->options, chart);
	if (chart->log_y && (chart->y_min <= 0 || chart->y_max <= 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("options \"y_min\" and \"y_max\" must be positive on a logarithmic axis"));
	nn_data_points_init(&chart->points, fcinfo, ARG_SERIES);
	MemoryContextSwitchTo(old_context);
	return chart;
}

/* The transition function. Skips a row if x or y is NULL. */
PG_FUNCTION_INFO_V1(nn_chart_step);
Datum
nn_chart_step(PG_FUNCTION_ARGS)
{
	ChartState *chart =
	    PG_ARGISNULL(ARG_STATE) ? create_state(fcinfo) : (ChartState *) PG_GETARG_POINTER(ARG_STATE);

	nn_aggregate_check_options(fcinfo, ARG_OPTIONS, chart->options);
	if (PG_ARGISNULL(ARG_X) || PG_ARGISNULL(ARG_Y))
		PG_RETURN_POINTER(chart);

	double x = PG_GETARG_FLOAT8(ARG_X);
	double y = PG_GETARG_FLOAT8(ARG_Y);

	if (!nn_axis_can_show(chart->log_x, x) || !nn_axis_can_show(chart->log_y, y))
		chart->omitted_count++;
	else if (chart->points.count < NN_MAX_DATA_POINTS)
		nn_data_points_set(&chart->points, chart->points.count, x, y, fcinfo);
	else
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("a chart cannot have more than %d points", NN_MAX_DATA_POINTS),
		        errhint("Group them first."));
	PG_RETURN_POINTER(chart);
}

static int
compare_series_points(const void *left, const void *right, void *unused)
{
	const NnDataPoint *a = left;
	const NnDataPoint *b = right;
	int order = a->legend_index != b->legend_index ? a->legend_index - b->legend_index
	                                               : float8_cmp_internal(a->x, b->x);

	return order != 0 ? order : float8_cmp_internal(a->y, b->y);
}

/* Merges points with the same x position into one vertical stroke: that bounds the path and keeps spikes. */
static void
draw_line(NnFigure *figure, const NnDataPoint *points, int count)
{
	for (int i = 0; i < count;)
	{
		NnPixelPosition first = nn_figure_get_position(figure, &points[i]);
		int top = first.y;
		int bottom = first.y;
		int last = first.y;

		appendStringInfo(&figure->paths, "%c%d %d", i == 0 ? 'M' : 'L', first.x, first.y);
		for (; i < count && nn_figure_get_position(figure, &points[i]).x == first.x; i++)
		{
			last = nn_figure_get_position(figure, &points[i]).y;
			top = Min(top, last);
			bottom = Max(bottom, last);
		}
		if (top < bottom)
			appendStringInfo(&figure->paths, "V%dV%dV%d", bottom, top, last);
		CHECK_FOR_INTERRUPTS();
	}
}

static void
open_path(NnFigure *figure, const NnDataPoint *point, int stroke_width)
{
	appendStringInfo(&figure->paths, "<path stroke=\"#%06x\" stroke-width=\"%d\" d=\"",
	                 figure->legend.entries[point->legend_index].color, stroke_width * NN_UNITS_PER_PIXEL);
}

static void
draw_series(NnFigure *figure, const NnDataPoint *points, int count)
{
	open_path(figure, points, LINE_WIDTH);
	draw_line(figure, points, count);
	appendStringInfoString(&figure->paths, "h0\"/>\n");
	if (count > MAX_DOTTED_POINTS)
		return;
	open_path(figure, points, DOT_DIAMETER);
	for (int i = 0; i < count; i++)
		nn_figure_add_dot(figure, &points[i], &figure->paths);
	appendStringInfoString(&figure->paths, "\"/>\n");
}

static void
fit_axes(NnFigure *figure, const ChartState *chart)
{
	for (int i = 0; i < chart->points.count; i++)
	{
		nn_axis_include_value(&figure->x, chart->points.items[i].x);
		nn_axis_include_value(&figure->y, chart->points.items[i].y);
	}
	if (nn_axis_can_show(chart->log_y, chart->y_min))
		nn_axis_include_value(&figure->y, chart->y_min);
	if (nn_axis_can_show(chart->log_y, chart->y_max))
		nn_axis_include_value(&figure->y, chart->y_max);
	nn_axis_pad_range(&figure->x, MARGIN_FRACTION / 2);
	nn_axis_pad_range(&figure->y, MARGIN_FRACTION);
}

/* The final function. Like other aggregates, returns NULL if there were no input rows. */
PG_FUNCTION_INFO_V1(nn_chart_final);
Datum
nn_chart_final(PG_FUNCTION_ARGS)
{
	ChartState *chart = (ChartState *) PG_GETARG_POINTER(ARG_STATE);
	NnDataPoints *points = &chart->points;

	if (points->count == 0 && chart->omitted_count == 0)
		PG_RETURN_NULL();

	NnFigure figure = {.options = &chart->figure,
	                   .x = nn_axis_create(chart->figure.width, chart->log_x),
	                   .y = nn_axis_create(chart->figure.height, chart->log_y),
	                   .legend = nn_legend_assign_colors(points)};

	if (figure.legend.label_count > NN_MAX_COLORS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("chart has %d series, more than the limit of %d", figure.legend.label_count,
		               NN_MAX_COLORS));
	if (chart->omitted_count > 0)
		figure.footnote = psprintf("Points that cannot be plotted: %lld", (long long) chart->omitted_count);
	fit_axes(&figure, chart);
	nn_data_points_sort(points, compare_series_points);
	initStringInfo(&figure.paths);
	for (int first = 0, end = 0; first < points->count; first = end)
	{
		while (end < points->count && points->items[end].legend_index == points->items[first].legend_index)
			end++;
		draw_series(&figure, points->items + first, end - first);
	}
	return nn_figure_render_svg(&figure);
}
