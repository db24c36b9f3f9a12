/* Assigns colors and legend entries to labels. */
#include "postgres.h"

#include <math.h>

#include "utils/float.h"

#include "core/math/sorted_insert.h"
#include "functions/plot/legend.h"

/* A wider label is elided. */
#define MAX_LABEL_COLUMNS 30

/* With more than NN_MAX_COLORS labels, the number of ranges or of individual labels that get a color. */
#define MAX_RANGES 12
#define MAX_FREQUENT_LABELS 12

#define NULL_COLOR 0xD0D4DA
#define OTHERS_COLOR 0xA3A9B1

/* Categorical colors. Adjacent ones differ in lightness as well as in hue. */
static const uint32 palette[NN_MAX_COLORS] = {
    0x2B6CD4, 0xF28A1A, 0x1F9E63, 0xD8334A, 0x8A55CF, 0x1DB8CF, 0x8C5A34, 0xEE7CC0, 0xB5B819, 0x2F3B52,
    0x8DB8F5, 0xF7C66B, 0x86D79B, 0xF59A91, 0xC3A8EE, 0x0D6B73, 0xCDA583, 0xA31C72, 0x5E6B12, 0x7385A3};

/* Sequential colors for ranges. Lightness increases, so the order is visible with any color vision. */
static const uint32 color_ramp[] = {0x2D1B69, 0x2A5DB0, 0x17A2A2, 0x6FCB5A, 0xF2CF1D};

/* Consecutive sorted points that have one label, or one range of labels. */
typedef struct LabelRun
{
	int first;
	int count;
} LabelRun;

static int
compare_labels(const void *left, const void *right, void *unused)
{
	const NnDataPoint *a = left;
	const NnDataPoint *b = right;
	int order = a->has_label != b->has_label ? b->has_label - a->has_label
	                                         : float8_cmp_internal(a->label_value, b->label_value);

	if (order == 0)
		order = strcmp(a->label, b->label);
	return order != 0 ? order : (a->label_hash > b->label_hash) - (a->label_hash < b->label_hash);
}

/* Returns the run that starts at index `first`, which is empty after the last label. */
static LabelRun
find_run(const NnDataPoints *points, int first)
{
	int end = first;

	while (end < points->count && points->items[end].has_label &&
	       points->items[end].label_hash == points->items[first].label_hash)
		end++;
	return (LabelRun){first, end - first};
}

static LabelRun
find_next_run(const NnDataPoints *points, LabelRun run)
{
	return find_run(points, run.first + run.count);
}

static void
assign_entry(NnDataPoints *points, LabelRun run, int legend_index)
{
	Assert(run.first + run.count <= points->count && legend_index <= NN_MAX_COLORS);

	for (int i = 0; i < run.count; i++)
		points->items[run.first + i].legend_index = legend_index;
}

static void
add_entry(NnLegend *legend, NnDataPoints *points, LabelRun run, NnLegendEntry entry)
{
	Assert(legend->entry_count < (int) lengthof(legend->entries));

	assign_entry(points, run, legend->entry_count);
	legend->entries[legend->entry_count++] = entry;
}

static NnSvgText
format_label(const NnDataPoint *point)
{
	return nn_svg_format_label(point->label, MAX_LABEL_COLUMNS);
}

/* Returns whether `run` is among the first `max_labels` of `longest_runs`. */
static bool
is_frequent(const LabelRun *longest_runs, int max_labels, LabelRun run)
{
	for (int i = 0; i < max_labels; i++)
		if (longest_runs[i].first == run.first && longest_runs[i].count > 0)
			return true;
	return false;
}

static bool
is_longer(LabelRun a, LabelRun b)
{
	return a.count > b.count;
}

/*
 * Gives the `max_labels` most frequent labels an entry each, and the others one shared entry. Ties go to the
 * earlier label.
 */
static void
color_frequent_labels(NnLegend *legend, NnDataPoints *points, int max_labels)
{
	LabelRun longest_runs[NN_MAX_COLORS + 1] = {0};

	for (LabelRun run = find_run(points, 0); run.count > 0; run = find_next_run(points, run))
		NN_SORTED_INSERT(longest_runs, max_labels, run, is_longer);
	for (LabelRun run = find_run(points, 0); run.count > 0; run = find_next_run(points, run))
		if (is_frequent(longest_runs, max_labels, run))
			add_entry(legend, points, run,
			          (NnLegendEntry){format_label(&points->items[run.first]), palette[legend->entry_count]});
		else
			assign_entry(points, run, max_labels);
	if (legend->label_count > max_labels)
		add_entry(legend, points, (LabelRun){0},
		          (NnLegendEntry){nn_svg_format_text(psprintf("%d others", legend->label_count - max_labels),
		                                             MAX_LABEL_COLUMNS),
		                          OTHERS_COLOR, true});
}

/* Returns the color at `fraction`, from 0 to 1, along color_ramp. */
static uint32
interpolate_color(double fraction)
{
	Assert(fraction >= 0 && fraction <= 1);

	const int last = lengthof(color_ramp) - 1;
	int stop = Min((int) (fraction * last), last - 1);
	double weight = fraction * last - stop;
	uint32 color = 0;

	for (int shift = 0; shift <= 16; shift += 8)
		color |= lround((1 - weight) * (color_ramp[stop] >> shift & 0xFF) +
		                weight * (color_ramp[stop + 1] >> shift & 0xFF))
		         << shift;
	return color;
}

/* Formats one end of a range. A non-integer is rounded, to a precision well within the range's span. */
static const char *
format_bound(const NnDataPoint *point, double span)
{
	double digits = 3 + log10(fabs(point->label_value) / span + 1);

	return point->label_value != floor(point->label_value) && digits < 15
	           ? psprintf("%.*g", (int) digits, point->label_value)
	           : point->label;
}

static NnSvgText
format_range(const NnDataPoint *first, const NnDataPoint *last)
{
	double span = last->label_value - first->label_value;

	if (first->label_hash == last->label_hash)
		return format_label(first);
	return nn_svg_format_text(psprintf("%s to %s", format_bound(first, span), format_bound(last, span)),
	                          2 * MAX_LABEL_COLUMNS + 4);
}

/* Groups the labels into ranges of about equal point counts, so that skewed labels use every color. */
static void
color_ranges(NnLegend *legend, NnDataPoints *points, int labeled_count)
{
	for (LabelRun range = find_run(points, 0); range.count > 0; range = find_next_run(points, range))
	{
		int target_count = (labeled_count - range.first) / (MAX_RANGES - legend->entry_count);

		while (range.count < target_count)
			range.count += find_next_run(points, range).count;
		add_entry(legend, points, range,
		          (NnLegendEntry){format_range(&points->items[range.first],
		                                       &points->items[range.first + range.count - 1])});
	}
	for (int i = 0; i < legend->entry_count; i++)
		legend->entries[i].color = interpolate_color((double) i / Max(legend->entry_count - 1, 1));
}

NnLegend
nn_legend_assign_colors(NnDataPoints *points)
{
	NnLegend legend = {0};
	int labeled_count = 0;

	nn_data_points_sort(points, compare_labels);
	for (LabelRun run = find_run(points, 0); run.count > 0; run = find_next_run(points, run))
	{
		legend.label_count++;
		labeled_count += run.count;
	}
	legend.is_shown = labeled_count > 0;
	if (legend.label_count <= NN_MAX_COLORS)
		color_frequent_labels(&legend, points, legend.label_count);
	else if (nn_data_points_has_ordered_labels(points))
		color_ranges(&legend, points, labeled_count);
	else
		color_frequent_labels(&legend, points, MAX_FREQUENT_LABELS);
	if (labeled_count < points->count)
		add_entry(&legend, points, (LabelRun){labeled_count, points->count - labeled_count},
		          (NnLegendEntry){nn_svg_format_text("NULL", MAX_LABEL_COLUMNS),
		                          legend.is_shown ? NULL_COLOR : palette[0], legend.is_shown});
	return legend;
}
