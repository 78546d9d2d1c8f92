/* SPDX-License-Identifier: BSD-3-Clause */

/* Lines of text that are safe on a terminal. */
#include "lines.h"

#include <string.h>

#include "console.h"

#define WRAP_MIN 8 /* columns of text that a line has, however long its lead is */

/* Marks that change the direction of text do not count as printable. */
static bool is_printable(gunichar character)
{
	static int utf8 = -1;

	if (character < 0x80)
		return g_ascii_isprint(character);
	if (utf8 < 0)
		utf8 = console_has_utf8();
	return utf8 && g_unichar_isgraph(character) && !g_unichar_isspace(character);
}

char *printable(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	GString *result = g_string_new(NULL);

	for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
		gunichar character = g_utf8_get_char(at);

		g_string_append_unichar(result, is_printable(character) ? character : '?');
	}
	return g_string_free(result, false);
}

int character_width(gunichar character)
{
	return g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
}

int text_width(const char *text)
{
	int width = 0;

	for (; *text; text = g_utf8_next_char(text))
		width += character_width(g_utf8_get_char(text));
	return width;
}

const char *text_fit(const char *text, int width)
{
	while (*text && (width -= character_width(g_utf8_get_char(text))) >= 0)
		text = g_utf8_next_char(text);
	return text;
}

GPtrArray *lines_new(void)
{
	return g_ptr_array_new_with_free_func(g_free);
}

struct line *lines_add(GPtrArray *lines, enum style style, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *raw = g_strdup_vprintf(format, args);
	va_end(args);

	g_autofree char *text = printable(raw);
	struct line *line = g_malloc0(sizeof(*line) + strlen(text) + 1);

	line->style = style;
	memcpy(line->text, text, strlen(text) + 1);
	g_ptr_array_add(lines, line);
	return line;
}

/* The end of the last word that fits. Only a word that is longer than a line is broken. */
static const char *end_of_line(const char *text, int width)
{
	const char *limit = text_fit(text, width), *end = limit;

	while (end > text && *end && *end != ' ')
		end--;
	return end > text ? end : limit;
}

void lines_wrap(GPtrArray *lines, enum style style, int width, const char *lead, const char *text)
{
	g_autofree char *safe_lead = printable(lead);
	g_autofree char *safe = printable(text);
	int indent = text_width(safe_lead);
	const char *at = safe;

	do {
		const char *end = end_of_line(at, MAX(width - indent, WRAP_MIN));

		lines_add(lines, style, "%*s%.*s", at == safe ? 0 : indent,
			  at == safe ? safe_lead : "", (int)(end - at), at);
		at = end + strspn(end, " ");
	} while (*at);
}
