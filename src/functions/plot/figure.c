/* Lays out a figure as SVG. The plot area has the requested size, and the canvas grows around it. */
#include "postgres.h"

#include <math.h>

#include "utils/builtins.h"

#include "functions/plot/figure.h"
#include "functions/plot/text.h"

/* In pixels. No font metrics are available, so the width of a text column is a generous estimate. */
#define FONT_SIZE 12
#define COLUMN_WIDTH 7.5
#define TITLE_SIZE 16
#define TITLE_COLUMN_WIDTH 10
#define MARGIN 16
#define LINE_HEIGHT 20
#define X_TICK_SPACING 64
#define Y_TICK_SPACING 44

/* A longer title is truncated. */
#define MAX_TITLE_COLUMNS 120

#define TEXT_COLOR "#24292f"
#define SECONDARY_TEXT_COLOR "#656d76"
#define GRID_COLOR "#eaedf1"
#define BORDER_COLOR "#c9d0d8"

/* Everything except the background is positioned relative to the top left corner of the plot area. */
typedef struct Canvas
{
	const NnFigure *figure;
	StringInfoData body;
	int left; /* the drawing's extent from that corner in each direction, in pixels */
	int top;
	int right;
	int bottom;
} Canvas;

NnPixelPosition
nn_figure_get_position(const NnFigure *figure, const NnDataPoint *point)
{
	return (NnPixelPosition){
	    (int) lround(nn_axis_value_to_pixel(&figure->x, point->x) * NN_UNITS_PER_PIXEL),
	    (int) lround((figure->y.pixel_length - nn_axis_value_to_pixel(&figure->y, point->y)) *
	                 NN_UNITS_PER_PIXEL)};
}

void
nn_figure_add_dot(const NnFigure *figure, const NnDataPoint *point, StringInfo path)
{
	NnPixelPosition position = nn_figure_get_position(figure, point);

	appendStringInfo(path, "M%d %dh0", position.x, position.y);
}

static int
estimate_text_width(size_t columns)
{
	return (int) ceil((double) columns * COLUMN_WIDTH);
}

static int
get_max_label_width(const NnTick *ticks, int tick_count)
{
	int max_width = 0;

	for (int i = 0; i < tick_count; i++)
		max_width = Max(max_width, estimate_text_width(strlen(ticks[i].label)));
	return max_width;
}

static void
draw_x_axis(Canvas *canvas)
{
	const NnFigure *figure = canvas->figure;
	NnTick ticks[NN_MAX_TICKS];
	int tick_count = nn_axis_compute_ticks(&figure->x, X_TICK_SPACING, ticks);

	/* Long labels need wider spacing. */
	tick_count = nn_axis_compute_ticks(
	    &figure->x, Max(X_TICK_SPACING, get_max_label_width(ticks, tick_count) + MARGIN), ticks);
	canvas->bottom += LINE_HEIGHT;
	for (int i = 0; i < tick_count; i++)
	{
		int half_width = estimate_text_width(strlen(ticks[i].label)) / 2;

		appendStringInfo(&canvas->body,
		                 "<path d=\"M%.0f.5 0v%d\" stroke=\"" GRID_COLOR "\"/>"
		                 "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
		                 floor(fabs(ticks[i].pixel)), figure->y.pixel_length, ticks[i].pixel,
		                 canvas->bottom - 3, ticks[i].label);
		canvas->right = Max(canvas->right, (int) ticks[i].pixel + half_width);
		canvas->left = Max(canvas->left, half_width - (int) ticks[i].pixel);
	}
}

static void
draw_y_axis(Canvas *canvas)
{
	const NnFigure *figure = canvas->figure;
	NnTick ticks[NN_MAX_TICKS];
	int tick_count = nn_axis_compute_ticks(&figure->y, Y_TICK_SPACING, ticks);

	for (int i = 0; i < tick_count; i++)
	{
		double y = fabs(figure->y.pixel_length - ticks[i].pixel);

		appendStringInfo(&canvas->body,
		                 "<path d=\"M0 %.0f.5h%d\" stroke=\"" GRID_COLOR "\"/>"
		                 "<text x=\"-7\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n",
		                 floor(y), figure->x.pixel_length, y + 4, ticks[i].label);
	}
	canvas->left = Max(canvas->left, get_max_label_width(ticks, tick_count) + 7);
}

/* Draws an axis label centered on (x, y), truncated to the length of the axis. */
static void
draw_axis_label(Canvas *canvas, const char *label, const NnAxis *axis, int x, int y, int degrees)
{
	appendStringInfo(
	    &canvas->body,
	    "<text transform=\"translate(%d %d) rotate(%d)\" text-anchor=\"middle\" fill=\"" TEXT_COLOR
	    "\">%s</text>\n",
	    x, y, degrees, nn_svg_format_text(label, (int) (axis->pixel_length / COLUMN_WIDTH)).markup);
}

static void
draw_captions(Canvas *canvas)
{
	const NnFigure *figure = canvas->figure;
	const NnFigureOptions *options = figure->options;

	if (options->x_label != NULL)
	{
		canvas->bottom += LINE_HEIGHT;
		draw_axis_label(canvas, options->x_label, &figure->x, figure->x.pixel_length / 2, canvas->bottom - 3,
		                0);
	}
	if (options->y_label != NULL)
	{
		canvas->left += LINE_HEIGHT;
		draw_axis_label(canvas, options->y_label, &figure->y, FONT_SIZE - canvas->left,
		                figure->y.pixel_length / 2, -90);
	}
	if (options->title != NULL)
	{
		NnSvgText title = nn_svg_format_text(options->title, MAX_TITLE_COLUMNS);

		canvas->top += TITLE_SIZE + 10;
		canvas->right = Max(canvas->right, title.display_width * TITLE_COLUMN_WIDTH);
		appendStringInfo(&canvas->body,
		                 "<text y=\"-12\" font-size=\"%d\" font-weight=\"600\" fill=\"" TEXT_COLOR
		                 "\">%s</text>\n",
		                 TITLE_SIZE, title.markup);
	}
	if (figure->footnote != NULL)
	{
		canvas->bottom += LINE_HEIGHT;
		canvas->right = Max(canvas->right, estimate_text_width(strlen(figure->footnote)));
		appendStringInfo(&canvas->body, "<text y=\"%d\" font-style=\"italic\">%s</text>\n",
		                 canvas->bottom - 3, figure->footnote);
	}
}

static void
draw_legend(Canvas *canvas)
{
	const NnLegend *legend = &canvas->figure->legend;
	int x = canvas->figure->x.pixel_length + MARGIN + 6;

	if (!legend->is_shown)
		return;
	appendStringInfoString(&canvas->body, "<g class=\"legend\" fill=\"" TEXT_COLOR "\">\n");
	for (int i = 0; i < legend->entry_count; i++)
	{
		const NnLegendEntry *entry = &legend->entries[i];
		int y = i * LINE_HEIGHT + LINE_HEIGHT / 2;

		appendStringInfo(
		    &canvas->body,
		    "<circle cx=\"%d\" cy=\"%d\" r=\"5\" fill=\"#%06x\"/><text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y,
		    entry->color, x + 12, y + 4, entry->is_background ? " font-style=\"italic\"" : "",
		    entry->text.markup);
		canvas->right = Max(canvas->right, x + 12 + estimate_text_width(entry->text.display_width));
	}
	appendStringInfoString(&canvas->body, "</g>\n");
	canvas->bottom = Max(canvas->bottom, legend->entry_count * LINE_HEIGHT);
}

Datum
nn_figure_render_svg(const NnFigure *figure)
{
	Canvas canvas = {.figure = figure, .right = figure->x.pixel_length, .bottom = figure->y.pixel_length};

	initStringInfo(&canvas.body);
	draw_x_axis(&canvas);
	draw_y_axis(&canvas);
	draw_captions(&canvas);
	draw_legend(&canvas);

	int width = canvas.left + canvas.right + 2 * MARGIN;
	int height = canvas.top + canvas.bottom + 2 * MARGIN;

	return CStringGetTextDatum(psprintf(
	    "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
	    "font-family=\"Helvetica, Arial, sans-serif\" font-size=\"%d\" fill=\"" SECONDARY_TEXT_COLOR "\">\n"
	    "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
	    "<g transform=\"translate(%d %d)\">\n%s"
	    "<path d=\"M.5 .5h%dv%dH.5z\" fill=\"none\" stroke=\"" BORDER_COLOR "\"/>\n"
	    "<g class=\"marks\" transform=\"scale(%g)\" fill=\"none\" stroke-linecap=\"round\" "
	    "stroke-linejoin=\"round\">\n"
	    "%s</g>\n</g>\n</svg>",
	    width, height, width, height, FONT_SIZE, canvas.left + MARGIN, canvas.top + MARGIN, canvas.body.data,
	    figure->x.pixel_length, figure->y.pixel_length, 1.0 / NN_UNITS_PER_PIXEL, figure->paths.data));
}
