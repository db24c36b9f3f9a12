/* A plot axis: its range of values, its mapping to pixels and its ticks. */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "functions/plot/axis.h"

/* A smaller span, relative to the values' magnitude or in absolute terms, is lost to rounding error. */
#define MIN_RELATIVE_SPAN 1e-12
#define MIN_SPAN 1e-290

NnAxis
nn_axis_create(int pixel_length, bool is_log)
{
	return (NnAxis){is_log, INFINITY, -INFINITY, pixel_length};
}

bool
nn_axis_can_show(bool is_log, double value)
{
	return fabs(value) <= FLT_MAX && (!is_log || value >= MIN_SPAN);
}

static double
transform_value(const NnAxis *axis, double value)
{
	return axis->is_log ? log10(value) : value;
}

void
nn_axis_include_value(NnAxis *axis, double value)
{
	Assert(nn_axis_can_show(axis->is_log, value));

	axis->min_value = Min(axis->min_value, transform_value(axis, value));
	axis->max_value = Max(axis->max_value, transform_value(axis, value));
}

static double
get_span(const NnAxis *axis)
{
	return axis->max_value - axis->min_value;
}

static void
expand_range(NnAxis *axis, double margin)
{
	axis->min_value -= margin;
	axis->max_value += margin;
}

void
nn_axis_pad_range(NnAxis *axis, double fraction)
{
	if (axis->min_value > axis->max_value)
		axis->min_value = axis->max_value = 0;

	double span = get_span(axis);
	double magnitude = Max(fabs(axis->min_value), fabs(axis->max_value));

	if (axis->is_log)
		expand_range(axis, span > 1e-9 ? span * fraction : 0.5);
	else if (span > Max(magnitude * MIN_RELATIVE_SPAN, MIN_SPAN))
		expand_range(axis, span * fraction);
	else
		expand_range(axis, magnitude > MIN_SPAN ? magnitude / 10 : 1);
}

void
nn_axis_pad_equal_aspect(NnAxis *x, NnAxis *y, double fraction)
{
	Assert(!x->is_log && !y->is_log && x->min_value <= x->max_value && y->min_value <= y->max_value);

	bool is_x_limiting = get_span(x) / x->pixel_length >= get_span(y) / y->pixel_length;
	NnAxis *limiting_axis = is_x_limiting ? x : y;
	NnAxis *other_axis = is_x_limiting ? y : x;

	nn_axis_pad_range(limiting_axis, fraction);
	expand_range(other_axis,
	             (get_span(limiting_axis) / limiting_axis->pixel_length * other_axis->pixel_length -
	              get_span(other_axis)) /
	                 2);
	nn_axis_pad_range(other_axis, 0);
}

double
nn_axis_value_to_pixel(const NnAxis *axis, double value)
{
	Assert(axis->min_value < axis->max_value);

	return (transform_value(axis, value) - axis->min_value) / get_span(axis) * axis->pixel_length;
}

/*
 * Appends a tick if `value` is within the axis, and returns the new count. `step` is the smallest difference
 * that its label must show.
 */
static int
add_tick(const NnAxis *axis, double value, double step, NnTick *ticks, int count)
{
	double pixel = nn_axis_value_to_pixel(axis, value);
	int digits = (int) ceil(log10(fabs(value) / step + 1)) + 1;

	if (count == NN_MAX_TICKS || !(pixel > -0.01 && pixel < axis->pixel_length + 0.01))
		return count;
	ticks[count] = (NnTick){pixel, psprintf("%.*g", Max(digits, 7), value)};
	return count + 1;
}

/* Returns the smallest value of the form 1, 2 or 5 times a power of 10 that is at least `min_step`. */
static double
round_up_step(double min_step)
{
	double power = pow(10, floor(log10(min_step)));

	return power * (min_step <= power ? 1 : min_step <= 2 * power ? 2 : min_step <= 5 * power ? 5 : 10);
}

static int
compute_linear_ticks(const NnAxis *axis, int max_intervals, NnTick *ticks)
{
	double min_value = axis->is_log ? pow(10, axis->min_value) : axis->min_value;
	double max_value = axis->is_log ? pow(10, axis->max_value) : axis->max_value;
	double step = round_up_step((max_value - min_value) / max_intervals);
	int count = 0;

	for (int i = 0; i <= max_intervals + 1; i++)
		count = add_tick(axis, (floor(min_value / step) + i) * step, step, ticks, count);
	return count;
}

static int
compute_log_ticks(const NnAxis *axis, int max_intervals, NnTick *ticks)
{
	static const int multiples[] = {1, 2, 5};
	double decades = get_span(axis);
	int stride = (int) round_up_step(Max(decades / max_intervals, 1));
	int ticks_per_decade =
	    decades < 2 || decades * lengthof(multiples) <= max_intervals ? lengthof(multiples) : 1;
	int count = 0;

	for (int power = (int) floor(axis->min_value / stride) * stride; power < axis->max_value + 1;
	     power += stride)
		for (int i = 0; i < ticks_per_decade; i++)
			count = add_tick(axis, multiples[i] * pow(10, power), pow(10, power), ticks, count);
	return count;
}

int
nn_axis_compute_ticks(const NnAxis *axis, int pixel_spacing, NnTick *ticks)
{
	int max_intervals = Min(Max(axis->pixel_length / pixel_spacing, 2), NN_MAX_TICKS - 2);

	return axis->is_log && get_span(axis) >= 1 ? compute_log_ticks(axis, max_intervals, ticks)
	                                           : compute_linear_ticks(axis, max_intervals, ticks);
}
