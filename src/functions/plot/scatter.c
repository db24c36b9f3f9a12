/* The aggregate nnembed_plot(xy [, label [, options]]), which draws a scatter plot as SVG. */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "miscadmin.h"

#include "core/base/reservoir.h"
#include "functions/plot/figure.h"
#include "pg/aggregate.h"
#include "pg/vector_arg.h"

/* The width and height of the plot area, in pixels. */
#define DEFAULT_SIZE 560

/* The default of the option "points". More points than that are sampled. */
#define DEFAULT_MAX_POINTS 100000

/* The padding at each end of an axis, as a fraction of its span. */
#define MARGIN_FRACTION 0.03

/*
 * Points are drawn in translucent layers, each with one path per color, so that no label hides the others and
 * dense regions are darker.
 */
#define MAX_LAYERS 24
#define POINTS_PER_LAYER 200

enum
{
	ARG_STATE,
	ARG_XY,
	ARG_LABEL,
	ARG_OPTIONS
};

/* The user's limits on one axis. Each is infinite unless given. */
typedef struct AxisLimits
{
	double min;
	double max;
} AxisLimits;

typedef struct ScatterState
{
	NnFigureOptions figure;
	int max_points;
	double radius; /* of a dot, in pixels; 0 to derive it from the point density */
	NnRng rng;
	AxisLimits x;
	AxisLimits y;

	Jsonb *options;      /* those of the group's first row */
	int64 omitted_count; /* points outside the limits */
	int64 seen_count;    /* points within the limits */
	NnDataPoints points; /* a reservoir sample of those */
} ScatterState;

static const NnOption option_specs[] = {
    NN_FIGURE_OPTIONS,
    {"points", NN_OPTION_INT, offsetof(ScatterState, max_points), 1, NN_MAX_DATA_POINTS},
    {"radius", NN_OPTION_REAL, offsetof(ScatterState, radius), 0.1, 50},
    {"seed", NN_OPTION_SEED, offsetof(ScatterState, rng.state)},
    {"x_min", NN_OPTION_REAL, offsetof(ScatterState, x.min), -FLT_MAX, FLT_MAX},
    {"x_max", NN_OPTION_REAL, offsetof(ScatterState, x.max), -FLT_MAX, FLT_MAX},
    {"y_min", NN_OPTION_REAL, offsetof(ScatterState, y.min), -FLT_MAX, FLT_MAX},
    {"y_max", NN_OPTION_REAL, offsetof(ScatterState, y.max), -FLT_MAX, FLT_MAX},
};

static void
check_limits(AxisLimits limits, char axis)
{
	if (limits.min >= limits.max)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("option \"%c_min\" must be less than \"%c_max\"", axis, axis));
}

static bool
is_within(AxisLimits limits, double value)
{
	return value >= limits.min && value <= limits.max;
}

static ScatterState *
create_state(FunctionCallInfo fcinfo)
{
	MemoryContext old_context = MemoryContextSwitchTo(nn_aggregate_get_context(fcinfo));
	ScatterState *scatter = palloc(sizeof(ScatterState));

	nn_vector_check_arg_type(fcinfo, ARG_XY);
	*scatter = (ScatterState){.figure = {.width = DEFAULT_SIZE, .height = DEFAULT_SIZE},
	                          .max_points = DEFAULT_MAX_POINTS,
	                          .x = {-INFINITY, INFINITY},
	                          .y = {-INFINITY, INFINITY},
	                          .options = nn_aggregate_copy_options(fcinfo, ARG_OPTIONS)};
	nn_options_parse_jsonb(&(NnOptionTable){option_specs, lengthof(option_specs)}, 0, scatter->options,
	                       scatter);
	check_limits(scatter->x, 'x');
	check_limits(scatter->y, 'y');
	nn_data_points_init(&scatter->points, fcinfo, ARG_LABEL);
	MemoryContextSwitchTo(old_context);
	return scatter;
}

/* The transition function. Skips a row if xy is NULL. */
PG_FUNCTION_INFO_V1(nn_plot_step);
Datum
nn_plot_step(PG_FUNCTION_ARGS)
{
	ScatterState *scatter =
	    PG_ARGISNULL(ARG_STATE) ? create_state(fcinfo) : (ScatterState *) PG_GETARG_POINTER(ARG_STATE);

	nn_aggregate_check_options(fcinfo, ARG_OPTIONS, scatter->options);
	if (PG_ARGISNULL(ARG_XY))
		PG_RETURN_POINTER(scatter);

	NnVector xy = nn_vector_from_datum(PG_GETARG_DATUM(ARG_XY));

	if (xy.dims != 2)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
		        errmsg("a point to plot must have 2 elements, not %d", xy.dims),
		        errhint("Reduce to 2 dimensions, or take a slice such as xy[1:2]."));
	nn_vector_check_float4_range(xy);
	if (!is_within(scatter->x, nn_vector_get_element(xy, 0)) ||
	    !is_within(scatter->y, nn_vector_get_element(xy, 1)))
	{
		scatter->omitted_count++;
		PG_RETURN_POINTER(scatter);
	}

	const NnReservoirSlot slot =
	    nn_reservoir_draw_slot(&scatter->rng, &scatter->seen_count, scatter->max_points, NN_RESERVOIR_APPEND);

	if (slot.index >= 0)
		nn_data_points_set(&scatter->points, (int) slot.index, nn_vector_get_element(xy, 0),
		                   nn_vector_get_element(xy, 1), fcinfo);
	PG_RETURN_POINTER(scatter);
}

/* Draws every layer_count-th point from index `layer`: either the background points or the others. */
static void
draw_layer(NnFigure *figure, const NnDataPoints *points, int layer, int layer_count, bool is_background)
{
	const NnLegendEntry *entries = figure->legend.entries;
	StringInfoData dots[lengthof(figure->legend.entries)];

	for (int entry = 0; entry < figure->legend.entry_count; entry++)
		initStringInfo(&dots[entry]);
	for (int i = layer; i < points->count; i += layer_count)
	{
		const NnDataPoint *point = &points->items[i];

		if (entries[point->legend_index].is_background == is_background)
			nn_figure_add_dot(figure, point, &dots[point->legend_index]);
	}
	for (int offset = 0; offset < figure->legend.entry_count; offset++)
	{
		int entry = (offset + layer) % figure->legend.entry_count;

		if (dots[entry].len > 0)
			appendStringInfo(&figure->paths, "<path stroke=\"#%06x\" d=\"%s\"/>\n", entries[entry].color,
			                 dots[entry].data);
		pfree(dots[entry].data);
	}
	CHECK_FOR_INTERRUPTS();
}

static void
draw_points(NnFigure *figure, const ScatterState *scatter)
{
	const NnDataPoints *points = &scatter->points;
	int layer_count = Min(points->count / POINTS_PER_LAYER + 1, MAX_LAYERS);
	double pixels_per_point =
	    (double) figure->x.pixel_length * figure->y.pixel_length / Max(points->count, 1);
	double radius =
	    scatter->radius > 0 ? scatter->radius : Min(Max(0.55 * pow(pixels_per_point, 0.27), 0.6), 4);

	initStringInfo(&figure->paths);
	appendStringInfo(&figure->paths, "<g stroke-width=\"%.1f\" stroke-opacity=\"%.2f\">\n",
	                 2 * radius * NN_UNITS_PER_PIXEL, Min(0.5 + 0.05 * log2(1 + pixels_per_point), 0.9));
	for (int layer = 0; layer < 2 * layer_count; layer++)
		draw_layer(figure, points, layer % layer_count, layer_count, layer < layer_count);
	appendStringInfoString(&figure->paths, "</g>\n");
}

/* Extends the axis to the finite limits. Its range is then nonempty, even if no point is within them. */
static void
include_limits(NnAxis *axis, AxisLimits limits)
{
	if (isfinite(limits.min))
		nn_axis_include_value(axis, limits.min);
	if (isfinite(limits.max))
		nn_axis_include_value(axis, limits.max);
	if (axis->min_value > axis->max_value)
		nn_axis_include_value(axis, 0);
}

/* Returns the footnote about points that are not drawn, or NULL if all are. */
static const char *
format_footnote(const ScatterState *scatter)
{
	StringInfo footnote = makeStringInfo();

	if (scatter->seen_count > scatter->points.count)
		appendStringInfo(footnote, "A sample of %d of %lld points", scatter->points.count,
		                 (long long) scatter->seen_count);
	if (scatter->omitted_count > 0)
		appendStringInfo(footnote, "%sPoints outside the limits: %lld", footnote->len > 0 ? ". " : "",
		                 (long long) scatter->omitted_count);
	return footnote->len > 0 ? footnote->data : NULL;
}

/* The final function. Like other aggregates, returns NULL if there were no input rows. */
PG_FUNCTION_INFO_V1(nn_plot_final);
Datum
nn_plot_final(PG_FUNCTION_ARGS)
{
	ScatterState *scatter = (ScatterState *) PG_GETARG_POINTER(ARG_STATE);
	NnDataPoints *points = &scatter->points;

	if (points->count == 0 && scatter->omitted_count == 0)
		PG_RETURN_NULL();

	NnFigure figure = {.options = &scatter->figure,
	                   .x = nn_axis_create(scatter->figure.width, false),
	                   .y = nn_axis_create(scatter->figure.height, false),
	                   .legend = nn_legend_assign_colors(points),
	                   .footnote = format_footnote(scatter)};

	for (int i = 0; i < points->count; i++)
	{
		nn_axis_include_value(&figure.x, points->items[i].x);
		nn_axis_include_value(&figure.y, points->items[i].y);
	}
	include_limits(&figure.x, scatter->x);
	include_limits(&figure.y, scatter->y);
	nn_axis_pad_equal_aspect(&figure.x, &figure.y, MARGIN_FRACTION);
	draw_points(&figure, scatter);
	return nn_figure_render_svg(&figure);
}
