/* SPDX-License-Identifier: BSD-3-Clause */

/* Lines of text that are safe on a terminal, and tables that become such lines. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum style {
	STYLE_PLAIN,
	STYLE_TITLE,
	STYLE_HEAD,
	STYLE_ALARM,
};

/* Its text is UTF-8, of characters that the user's locale can print. */
struct line {
	enum style style;
	bool selected;
	char text[];
};

/* An array of lines. Whatever in the arguments is not printable becomes a question mark. */
GPtrArray *lines_new(void);
G_GNUC_PRINTF(3, 4)
struct line *lines_add(GPtrArray *lines, enum style style, const char *format, ...);

/* How many columns of a terminal a character takes. */
int table_character_width(gunichar character);

struct table;

/* `heads` names the columns, with '|' between. Those that start with '<' are set flush left. */
struct table *table_new(const char *heads);

/* Starts a row, and adds a cell to it. */
void table_row(struct table *table, enum style style);
G_GNUC_PRINTF(2, 3) void table_cell(struct table *table, const char *format, ...);

/* Adds the table to `lines`, and frees it. */
void table_finish(struct table *table, GPtrArray *lines);
