/* SPDX-License-Identifier: BSD-3-Clause */

/* Fitting the screen's page to the terminal. */
#include "page.h"
#include "screen.h"
#include "terminal.h"

#define TALL_LINES 40 /* from here on, tables are set apart */

static int width(void)
{
	return MAX(COLS - MARGIN, 1);
}

/* How many more lines fit above the footer. */
static size_t lines_left(const GPtrArray *lines)
{
	return (size_t)MAX(LINES - 1 - (int)lines->len, 0);
}

/* Keeps the cursor on one of `size` rows, and returns up to `count` of them that include it. */
static struct excerpt around_cursor(struct screen *screen, size_t size, size_t count)
{
	count = CLAMP(count, 1, MAX(size, 1));
	screen->cursor = MIN(screen->cursor, size - MIN(size, 1));
	screen->first = MIN(screen->first, screen->cursor);
	screen->first = MAX(screen->first, screen->cursor - MIN(screen->cursor, count - 1));
	return (struct excerpt){ .first = screen->first, .count = count, .width = width() };
}

/* `heads` is the index of the table's first line. */
static void mark_cursor(const struct screen *screen, GPtrArray *lines, size_t heads)
{
	size_t row = screen->first;

	for (size_t i = heads; i < lines->len; i++) {
		if (line_at(lines, i)->starts_row && row++ == screen->cursor)
			line_at(lines, i)->mark = '>';
	}
}

static void add_section(struct screen *screen, GPtrArray *lines, enum section section,
			struct excerpt excerpt)
{
	size_t heads = lines->len;

	section_add(lines, screen->view, section, excerpt);
	line_at(lines, heads)->mark = (char)('1' + section);
	if (section == screen_cursor_section(screen))
		mark_cursor(screen, lines, heads);
}

/* Rows with errors take several lines, so this drops rows until the rest fit whole. */
static void add_one_section(struct screen *screen, GPtrArray *lines)
{
	size_t heads = lines->len, room = lines_left(lines);
	size_t size = section_size(screen->view, screen->section);

	/* A terminal that has grown, or a list that has shrunk, has room for earlier rows. */
	screen->first = MIN(screen->first, size - MIN(size, room - MIN(room, 1)));

	struct excerpt excerpt = around_cursor(screen, size, room - MIN(room, 1));

	excerpt.has_errors = true;
	for (;; excerpt.count--) {
		add_section(screen, lines, screen->section, excerpt);
		if (lines->len - heads <= room || excerpt.count == 1)
			break;
		g_ptr_array_set_size(lines, (int)heads);
		if (excerpt.first + excerpt.count - 1 == screen->cursor)
			screen->first = ++excerpt.first;
	}
	if (size == 0)
		lines_add(lines, STYLE_PLAIN, "The process has none.");
}

/*
 * Gives each section one row in turn, while lines are left; a first row needs a heading too.
 * Returns whether each section that has rows has got one.
 */
static bool share_lines(const json_t *view, size_t left, size_t gap, size_t counts[SECTIONS])
{
	size_t sizes[SECTIONS];
	bool all_shown = true;

	for (enum section i = 0; i < SECTIONS; i++) {
		sizes[i] = section_size(view, i);
		counts[i] = 0;
	}
	for (size_t before = SIZE_MAX; left < before;) {
		before = left;
		for (enum section i = 0; i < SECTIONS; i++) {
			size_t cost = counts[i] ? 1 : 2 + gap;

			if (counts[i] < sizes[i] && cost <= left) {
				counts[i]++;
				left -= cost;
			}
			all_shown &= counts[i] > 0 || sizes[i] == 0;
		}
	}
	return all_shown;
}

static void add_overview(struct screen *screen, GPtrArray *lines)
{
	size_t gap = LINES >= TALL_LINES, left = lines_left(lines), counts[SECTIONS];
	g_autoptr(GString) missing = g_string_new(NULL);

	if (!share_lines(screen->view, left, gap, counts))
		share_lines(screen->view, left - MIN(left, 1), gap, counts);
	for (enum section i = 0; i < SECTIONS; i++) {
		size_t size = section_size(screen->view, i);
		struct excerpt excerpt = { .count = counts[i], .width = width() };

		if (counts[i] == 0 && size > 0)
			g_string_append_printf(missing, "  %u %s", i + 1, section_title(i));
		if (counts[i] == 0)
			continue;
		if (gap)
			lines_add(lines, STYLE_PLAIN, "%s", "");
		if (i == SECTION_REACTORS) {
			screen->first = 0;
			excerpt = around_cursor(screen, size, counts[i]);
		}
		add_section(screen, lines, i, excerpt);
	}
	if (missing->len > 0)
		lines_add(lines, STYLE_TITLE, "More:%s", missing->str);
}

/* Adds whole warnings in about `room` lines, of which the first warning may take twice as many. */
static void add_warnings(const json_t *view, GPtrArray *lines, size_t room)
{
	size_t start = lines->len, count = count_of(view, "warnings"), shown = 0;

	for (; shown < count; shown++) {
		size_t before = lines->len;

		page_warning(lines, record_at(view, "warnings", shown), width());
		if (lines->len - start > (shown == 0 ? 2 * room : room)) {
			g_ptr_array_set_size(lines, (int)before);
			break;
		}
	}
	if (shown < count)
		lines_add(lines, STYLE_ALARM, "! Press w for %zu %swarning%s", count - shown,
			  shown > 0 ? "more " : "", count - shown > 1 ? "s" : "");
}

static void add_failure(const struct screen *screen, GPtrArray *lines)
{
	g_autofree char *failure =
		g_strconcat(screen->view ? "Out of date: " : "", screen->process->error, NULL);

	if (screen->failed)
		lines_wrap(lines, STYLE_ALARM, width(), "! ", failure);
}

static void add_page(struct screen *screen, GPtrArray *lines)
{
	add_failure(screen, lines);
	if (screen->notice)
		lines_wrap(lines, STYLE_ALARM, width(), "! ", screen->notice);
	if (!screen->view)
		return;
	page_title(lines, screen->view, width());
	add_warnings(screen->view, lines, screen->section == OVERVIEW ? (size_t)LINES / 4 : 0);
	if (screen->section == OVERVIEW)
		add_overview(screen, lines);
	else
		add_one_section(screen, lines);
}

static void add_choice(struct screen *screen, GPtrArray *lines)
{
	size_t size = count_of(screen->listing, "processes");
	g_autofree char *others = listing_explain_others(screen->listing);

	lines_add(lines, STYLE_TITLE, size ? "Choose a process" : "Waiting for a Gyre process");
	if (others)
		lines_wrap(lines, STYLE_PLAIN, width(), "Not listed: ", others);

	size_t heads = lines->len, room = lines_left(lines);

	page_processes(lines, screen->listing, around_cursor(screen, size, room - MIN(room, 1)));
	mark_cursor(screen, lines, heads);
}

static void add_overlay(const struct screen *screen, GPtrArray *lines)
{
	if (screen->overlay == OVERLAY_HELP) {
		page_help(lines, width());
	} else if (screen->overlay == OVERLAY_RECORD) {
		lines_add(lines, STYLE_HEAD, "%s, as it was when you pressed Enter",
			  section_title(screen_cursor_section(screen)));
		page_record(lines, screen->record, width());
	} else {
		lines_add(lines, STYLE_HEAD, "WARNINGS: %zu", count_of(screen->view, "warnings"));
		add_failure(screen, lines);
		for_each_record(warning, screen->view, "warnings")
			page_warning(lines, warning, width());
	}
}

static void draw_overlay(struct screen *screen)
{
	g_autoptr(GPtrArray) lines = lines_new();
	size_t room = MAX(lines_left(lines), 1);
	g_autoptr(GString) footer = g_string_new("q quit  Esc back");

	add_overlay(screen, lines);
	screen->scroll = MIN(screen->scroll, lines->len - MIN(lines->len, room));
	if (lines->len > room)
		g_string_append_printf(footer, "  Up, Down scroll: lines %zu-%zu of %u",
				       screen->scroll + 1, screen->scroll + room, lines->len);
	g_ptr_array_remove_range(lines, 0, (unsigned)screen->scroll);
	terminal_show(lines, 0, footer->str);
}

static const char *footer_of(const struct screen *screen)
{
	if (screen->choosing)
		return "q quit  ? help  Up, Down choose  Enter look";
	if (screen->asking_mode)
		return "Mode: p poll   e event   a adaptive   any other key leaves it";
	return "q quit  ? help  0 all  1-9 one table  Enter details  w warnings  m mode";
}

void screen_draw(struct screen *screen)
{
	if (screen->overlay != OVERLAY_NONE) {
		draw_overlay(screen);
		return;
	}

	g_autoptr(GPtrArray) lines = lines_new();

	if (screen->choosing)
		add_choice(screen, lines);
	else
		add_page(screen, lines);
	terminal_show(lines, screen->sideways, footer_of(screen));
}
