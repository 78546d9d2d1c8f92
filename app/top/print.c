/* SPDX-License-Identifier: BSD-3-Clause */

/* The output of the forms that print once. */
#include "print.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "page.h"

static void print_lines(FILE *out, const GPtrArray *lines)
{
	for (unsigned i = 0; i < lines->len; i++)
		fprintf(out, "%s\n", line_at(lines, i)->text);
}

/* In ASCII, so that no control character of any kind reaches a terminal. */
void print_json(const json_t *value)
{
	g_autofree char *dump =
		json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
	g_autoptr(GString) safe = g_string_new(dump);

	g_string_replace(safe, "\x7f", "\\u007F", 0); /* the one that JSON leaves as it is */
	puts(safe->str);
}

static int output_width(void)
{
	struct winsize size;

	return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
									   : ANY_WIDTH;
}

void print_tables(const json_t *view, size_t rows)
{
	struct excerpt excerpt = { .count = rows, .width = output_width(), .has_errors = true };
	g_autoptr(GPtrArray) lines = lines_new();

	page_title(lines, view, excerpt.width);
	for_each_record(warning, view, "warnings")
		page_warning(lines, warning, excerpt.width);
	for (enum section section = 0; section < SECTIONS; section++) {
		if (section_size(view, section) == 0)
			continue;
		lines_add(lines, STYLE_PLAIN, "%s", "");
		section_add(lines, view, section, excerpt);
	}
	print_lines(stdout, lines);
}

void print_processes(FILE *out, const json_t *listing)
{
	g_autoptr(GPtrArray) lines = lines_new();

	page_processes(lines, listing, (struct excerpt){ .count = SIZE_MAX, .width = ANY_WIDTH });
	print_lines(out, lines);
}
