/* SPDX-License-Identifier: BSD-3-Clause */

/* Tables that become lines of a given width. */
#include "table.h"

#include <string.h>

#include "console.h"

#define COLUMNS_MAX 16
#define NOTE_LEAD   "     "

/* Cells are cut to the first width before any column is left out, and to the second after that. */
#define CUT_GENTLE 36
#define CUT_HARSH  12

struct column {
	bool left, elastic, expendable;
	bool hidden;
	int head_width;
	int width;
};

struct row {
	enum style style;
	char *note; /* or NULL */
};

struct table {
	unsigned count;
	struct column columns[COLUMNS_MAX];
	int gap;
	GPtrArray *cells; /* row by row */
	GArray *rows;     /* the first has the heads */
};

struct table *table_new(const char *heads)
{
	struct table *table = g_new0(struct table, 1);
	g_auto(GStrv) names = g_strsplit(heads, "|", COLUMNS_MAX);

	table->count = g_strv_length(names);
	table->gap = 2;
	table->cells = g_ptr_array_new_with_free_func(g_free);
	table->rows = g_array_new(false, false, sizeof(struct row));
	table_row(table, STYLE_HEAD);
	for (unsigned i = 0; i < table->count; i++) {
		struct column *column = &table->columns[i];
		size_t signs = strspn(names[i], "<~!?");

		table_cell(table, "%s", names[i] + signs);
		column->head_width = column->width;
		column->elastic = memchr(names[i], '~', signs);
		column->left = column->elastic || memchr(names[i], '<', signs);
		column->expendable = memchr(names[i], '!', signs);
		column->hidden = memchr(names[i], '?', signs);
	}
	return table;
}

void table_row(struct table *table, enum style style)
{
	struct row row = { .style = style };

	g_array_append_val(table->rows, row);
}

void table_cell(struct table *table, const char *format, ...)
{
	struct column *column = &table->columns[table->cells->len % table->count];
	va_list args;

	va_start(args, format);
	g_autofree char *raw = g_strdup_vprintf(format, args);
	va_end(args);

	char *cell = printable(raw);

	column->width = MAX(column->width, text_width(cell));
	column->hidden &= strcmp(cell, "-") == 0;
	g_ptr_array_add(table->cells, cell);
}

void table_note(struct table *table, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_array_index(table->rows, struct row, table->rows->len - 1).note =
		g_strdup_vprintf(format, args);
	va_end(args);
}

static int total_width(const struct table *table)
{
	int width = -table->gap;

	for (unsigned i = 0; i < table->count; i++)
		width += table->columns[i].hidden ? 0 : table->columns[i].width + table->gap;
	return width;
}

/* Takes from the widest of the elastic columns, until the table fits or none is above `least`. */
static void cut_columns(struct table *table, int width, int least)
{
	for (int excess = total_width(table) - width; excess > 0; excess--) {
		struct column *widest = NULL;

		for (struct column *each = table->columns; each < table->columns + table->count;
		     each++) {
			if (each->elastic && each->width > MAX(least, each->head_width) &&
			    (!widest || each->width > widest->width))
				widest = each;
		}
		if (!widest)
			return;
		widest->width--;
	}
}

static void fit(struct table *table, int width)
{
	if (total_width(table) > width)
		table->gap = 1;
	cut_columns(table, width, CUT_GENTLE);
	for (unsigned i = table->count; i > 0 && total_width(table) > width; i--)
		table->columns[i - 1].hidden |= table->columns[i - 1].expendable;
	cut_columns(table, width, CUT_HARSH);
}

/* Both ends stay, since an address ends in its port, and a method's name in its number. */
static char *without_middle(const char *cell, int width)
{
	int whole = text_width(cell), kept = width - 1;

	if (whole <= width)
		return g_strdup(cell);

	const char *head_end = text_fit(cell, kept - kept / 2);
	const char *tail = text_fit(cell, whole - kept / 2);

	if (text_width(tail) > kept / 2)
		tail = g_utf8_next_char(tail);
	return g_strdup_printf("%.*s%s%s", (int)(head_end - cell), cell,
			       console_has_utf8() ? "\u2026" : "~", tail);
}

static void add_row(const struct table *table, unsigned index, GPtrArray *lines, int width)
{
	const struct row *row = &g_array_index(table->rows, struct row, index);
	g_autoptr(GString) line = g_string_new(NULL);

	for (unsigned i = 0; i < table->count; i++) {
		const struct column *column = &table->columns[i];

		if (column->hidden)
			continue;

		g_autofree char *cell = without_middle(
			table->cells->pdata[index * table->count + i], column->width);
		int pad = column->width - text_width(cell);

		g_string_append_printf(line, "%*s%s%*s", column->left ? 0 : pad, "", cell,
				       table->gap + (column->left ? pad : 0), "");
	}
	lines_add(lines, row->style, "%s", g_strchomp(line->str))->starts_row = index > 0;
	if (row->note)
		lines_wrap(lines, row->style, width, NOTE_LEAD, row->note);
}

void table_finish(struct table *table, GPtrArray *lines, int width)
{
	g_assert(table->cells->len == table->rows->len * table->count);
	fit(table, width);
	for (unsigned i = 0; i < table->rows->len; i++) {
		add_row(table, i, lines, width);
		g_free(g_array_index(table->rows, struct row, i).note);
	}
	g_ptr_array_unref(table->cells);
	g_array_unref(table->rows);
	g_free(table);
}
