/* A plot axis: its range of values, its mapping to pixels and its ticks. */
#ifndef NN_FUNCTIONS_PLOT_AXIS_H
#define NN_FUNCTIONS_PLOT_AXIS_H

#define NN_MAX_TICKS 32

typedef struct NnAxis
{
	bool is_log;
	double min_value; /* both are log10 on a log axis; min_value > max_value while the range is empty */
	double max_value;
	int pixel_length;
} NnAxis;

typedef struct NnTick
{
	double pixel; /* the offset along the axis */
	const char *label;
} NnTick;

/* Returns an axis with an empty range. Include values and then pad it before mapping any to pixels. */
NnAxis nn_axis_create(int pixel_length, bool is_log);

/* Returns whether `value` can be plotted: it is in the range of float4, and on a log axis, positive. */
bool nn_axis_can_show(bool is_log, double value);

/* Extends the range to include `value`, which must satisfy nn_axis_can_show. */
void nn_axis_include_value(NnAxis *axis, double value);

/* Extends each end by `fraction` of the span. The span is then positive, even if it was zero or empty. */
void nn_axis_pad_range(NnAxis *axis, double fraction);

/* Like nn_axis_pad_range, for two nonempty linear axes, and gives both the same pixels per unit. */
void nn_axis_pad_equal_aspect(NnAxis *x, NnAxis *y, double fraction);

/* Returns the offset of `value` in pixels from the minimum of a padded axis. */
double nn_axis_value_to_pixel(const NnAxis *axis, double value);

/*
 * Writes up to NN_MAX_TICKS ticks at round values of a padded axis, about `pixel_spacing` or more apart, and
 * returns their count. The labels are allocated in the current memory context.
 */
int nn_axis_compute_ticks(const NnAxis *axis, int pixel_spacing, NnTick *ticks);

#endif
