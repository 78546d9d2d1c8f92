/* SPDX-License-Identifier: BSD-3-Clause */

/* Lines of text that are safe on a terminal, and tables that become such lines. */
#include "table.h"

#include <string.h>

#include "console.h"

#define COLUMNS_MAX 16
#define CELL_MAX    56 /* but for the last column, so that one long name hides nothing else */
#define GAP         2

struct table {
	unsigned columns;
	bool left[COLUMNS_MAX];
	int width[COLUMNS_MAX];
	GPtrArray *cells; /* row by row */
	GArray *styles;
};

int table_character_width(gunichar character)
{
	return g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
}

static int text_width(const char *text)
{
	int width = 0;

	for (; *text; text = g_utf8_next_char(text))
		width += table_character_width(g_utf8_get_char(text));
	return width;
}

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

G_GNUC_PRINTF(2, 0)
static char *printable(int max_width, const char *format, va_list args)
{
	g_autofree char *raw = g_strdup_vprintf(format, args);
	g_autofree char *valid = g_utf8_make_valid(raw, -1);
	GString *result = g_string_new(NULL);
	bool cut = text_width(valid) > max_width;
	int width_left = cut ? max_width - (int)strlen("...") : max_width;

	for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
		gunichar character = is_printable(g_utf8_get_char(at)) ? g_utf8_get_char(at) : '?';

		width_left -= table_character_width(character);
		if (width_left < 0)
			break;
		g_string_append_unichar(result, character);
	}
	return g_string_free(g_string_append(result, width_left < 0 ? "..." : ""), false);
}

GPtrArray *lines_new(void)
{
	return g_ptr_array_new_with_free_func(g_free);
}

struct line *lines_add(GPtrArray *lines, enum style style, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *text = printable(INT_MAX, format, args);
	va_end(args);

	struct line *line = g_malloc0(sizeof(*line) + strlen(text) + 1);

	line->style = style;
	memcpy(line->text, text, strlen(text) + 1);
	g_ptr_array_add(lines, line);
	return line;
}

struct table *table_new(const char *heads)
{
	struct table *table = g_new0(struct table, 1);
	g_auto(GStrv) names = g_strsplit(heads, "|", COLUMNS_MAX);

	table->columns = g_strv_length(names);
	table->cells = g_ptr_array_new_with_free_func(g_free);
	table->styles = g_array_new(false, false, sizeof(enum style));
	table_row(table, STYLE_HEAD);
	for (unsigned i = 0; i < table->columns; i++) {
		table->left[i] = *names[i] == '<';
		table_cell(table, "%s", names[i] + table->left[i]);
	}
	return table;
}

void table_row(struct table *table, enum style style)
{
	g_array_append_val(table->styles, style);
}

void table_cell(struct table *table, const char *format, ...)
{
	unsigned column = table->cells->len % table->columns;
	va_list args;

	va_start(args, format);
	char *cell = printable(column == table->columns - 1 ? INT_MAX : CELL_MAX, format, args);
	va_end(args);

	table->width[column] = MAX(table->width[column], text_width(cell));
	g_ptr_array_add(table->cells, cell);
}

void table_finish(struct table *table, GPtrArray *lines)
{
	g_assert(table->cells->len == table->styles->len * table->columns);
	for (unsigned row = 0; row < table->styles->len; row++) {
		g_autoptr(GString) line = g_string_new(NULL);

		for (unsigned i = 0; i < table->columns; i++) {
			const char *cell = table->cells->pdata[row * table->columns + i];
			int pad = table->width[i] - text_width(cell);

			g_string_append_printf(line, "%*s%s%*s", table->left[i] ? 0 : pad, "", cell,
					       GAP + (table->left[i] ? pad : 0), "");
		}
		lines_add(lines, g_array_index(table->styles, enum style, row), "%s",
			  g_strchomp(line->str));
	}
	g_ptr_array_unref(table->cells);
	g_array_unref(table->styles);
	g_free(table);
}
