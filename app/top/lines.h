/* SPDX-License-Identifier: BSD-3-Clause */

/* Lines of text that are safe on a terminal. Widths are in the terminal's columns. */
#pragma once

#include <glib.h>
#include <limits.h>
#include <stdbool.h>

#define ANY_WIDTH INT_MAX

enum style {
	STYLE_PLAIN,
	STYLE_TITLE,
	STYLE_HEAD,
	STYLE_ALARM,
};

/* Its text is UTF-8, of characters that the user's locale can print. */
struct line {
	enum style style;
	bool starts_row; /* of a table; the line of heads and a row's note do not */
	char mark;       /* for the screen's margin, or 0 */
	char text[];
};

/* A copy for the caller to free, in which whatever is not printable is a question mark. */
char *printable(const char *text);

int character_width(gunichar character);

/* These two take what printable() has returned. The second finds the end of what fits a width. */
int text_width(const char *text);
const char *text_fit(const char *text, int width);

/* An array of lines. All text that is added to one goes through printable(). */
GPtrArray *lines_new(void);
G_GNUC_PRINTF(3, 4)
struct line *lines_add(GPtrArray *lines, enum style style, const char *format, ...);

/* Adds `lead` and all of `text`, in as many lines as that takes. Later lines start below `text`. */
void lines_wrap(GPtrArray *lines, enum style style, int width, const char *lead, const char *text);

static inline struct line *line_at(const GPtrArray *lines, size_t index)
{
	return lines->pdata[index];
}
