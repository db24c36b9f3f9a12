/* Escapes and truncates user-supplied text for SVG. */
#ifndef NN_FUNCTIONS_PLOT_TEXT_H
#define NN_FUNCTIONS_PLOT_TEXT_H

typedef struct NnSvgText
{
	const char *markup; /* pure ASCII, so that it is valid in every client encoding */
	int display_width;  /* in columns; a wide character counts as 2 */
} NnSvgText;

/*
 * Escapes `text`, which is in the database encoding, and truncates it with an ellipsis after `max_columns`. A
 * character that XML or Unicode cannot represent becomes U+FFFD. Allocates in the current memory context.
 */
NnSvgText nn_svg_format_text(const char *text, int max_columns);

/* Like nn_svg_format_text, but elides the middle, because labels often differ only at one end. */
NnSvgText nn_svg_format_label(const char *text, int max_columns);

#endif
