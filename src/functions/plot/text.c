/* Escapes and truncates user-supplied text for SVG. */
#include "postgres.h"

#include "catalog/namespace.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/xml.h"

#include "functions/plot/text.h"

/* Unicode code points. */
#define REPLACEMENT_CHARACTER 0xFFFD
#define ELLIPSIS 0x2026

/*
 * Converts the first character of `text` to UTF-8, or writes nothing if it is invalid or has no equivalent.
 * Returns the number of input bytes consumed.
 */
static int
convert_character(const char *text, unsigned char *utf8, int capacity)
{
	/* Text in an SQL_ASCII database is usually UTF-8. */
	int encoding = GetDatabaseEncoding() == PG_SQL_ASCII ? PG_UTF8 : GetDatabaseEncoding();
	int length = pg_encoding_verifymbchar(encoding, text, (int) strnlen(text, MAX_MULTIBYTE_CHAR_LEN));

	if (length <= 0)
		return 1;
	if (encoding == PG_UTF8 || !IS_HIGHBIT_SET(*text))
	{
		memcpy(utf8, text, length);
		return length;
	}

	Oid conversion = FindDefaultConversionProc(encoding, PG_UTF8);

	if (OidIsValid(conversion))
		pg_do_encoding_conversion_buf(conversion, encoding, PG_UTF8, (unsigned char *) text, length, utf8,
		                              capacity, true);
	return length;
}

/* Appends one character as XML, and returns its display width in columns. */
static int
append_character(StringInfo markup, const unsigned char *utf8)
{
	pg_wchar code_point = utf8_to_unicode(utf8);

	if (code_point == '\t' || code_point == '\n' || code_point == '\r')
		code_point = ' ';
	if (code_point < ' ' || code_point == 0xFFFE || code_point == 0xFFFF)
		code_point = REPLACEMENT_CHARACTER;
	if (code_point <= '~')
		appendStringInfoString(markup, escape_xml((char[]){(char) code_point, '\0'}));
	else
		appendStringInfo(markup, "&#%u;", code_point);
	return Max(pg_encoding_dsplen(PG_UTF8, (const char *) utf8), 1);
}

/* Appends characters until it reaches `max_columns`, advances *text, and returns their display width. */
static int
append_columns(StringInfo markup, const char **text, int max_columns)
{
	int columns = 0;

	while (**text != '\0' && columns < max_columns)
	{
		unsigned char utf8[MAX_MULTIBYTE_CHAR_LEN * MAX_CONVERSION_GROWTH + 1] = {0};

		*text += convert_character(*text, utf8, sizeof(utf8));
		columns += append_character(markup, utf8);
	}
	return columns;
}

NnSvgText
nn_svg_format_label(const char *text, int max_columns)
{
	StringInfo full_markup = makeStringInfo();
	const int total_columns = append_columns(full_markup, &(const char *){text}, PG_INT32_MAX);

	if (total_columns <= max_columns + 1)
		return (NnSvgText){full_markup->data, total_columns};

	StringInfo markup = makeStringInfo();
	const int head_columns = append_columns(markup, &text, max_columns / 2);

	append_columns(makeStringInfo(), &text, total_columns - max_columns);
	appendStringInfo(markup, "&#%d;", ELLIPSIS);

	const int tail_columns = append_columns(markup, &text, PG_INT32_MAX);

	return (NnSvgText){markup->data, head_columns + 1 + tail_columns};
}

NnSvgText
nn_svg_format_text(const char *text, int max_columns)
{
	StringInfo markup = makeStringInfo();
	const int columns = append_columns(markup, &text, max_columns);

	if (*text != '\0')
		appendStringInfo(markup, "&#%d;", ELLIPSIS);
	return (NnSvgText){markup->data, columns + (*text != '\0')};
}
