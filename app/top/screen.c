/* SPDX-License-Identifier: BSD-3-Clause */

/* The live screen: fitting a page to the terminal, and the keys. */
#include "screen.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "console.h"
#include "page.h"

#define OVERVIEW      SECTIONS /* in the place of a section */
#define SIDEWAYS_STEP 16
#define TALL_LINES    30 /* from here on, tables are set apart */
#define FIRST_RATE_US 250000
#define ESCAPE        27

struct screen {
	struct process *process;
	json_t *processes; /* to choose from, while there is no pid */
	json_t *view;      /* the latest look that succeeded */
	bool failed;       /* the latest look failed */

	enum section section;
	size_t cursor; /* the chosen reactor or process, or the first row of another section */
	int sideways;
	bool asking_mode;
	const char *wanted_mode; /* for this reactor: */
	int64_t runtime, reactor;
	char *notice;

	int64_t next_look_us;
	bool quit;
};

static bool shows_reactors(const struct screen *screen)
{
	return screen->view && (screen->section == OVERVIEW || screen->section == SECTION_REACTORS);
}

/* Keeps the cursor on one of `size` rows, and returns the first of `count` that include it. */
static size_t follow_cursor(struct screen *screen, size_t size, size_t count)
{
	screen->cursor = MIN(screen->cursor, size - MIN(size, 1));
	return screen->cursor - MIN(screen->cursor, count - 1);
}

static void select_line(GPtrArray *lines, size_t index)
{
	if (index < lines->len)
		((struct line *)lines->pdata[index])->selected = true;
}

static void add_section(struct screen *screen, GPtrArray *lines, enum section section, size_t count)
{
	size_t size = page_section_size(screen->view, section);
	size_t heads = lines->len;
	size_t first = 0;

	if (section == SECTION_REACTORS)
		first = follow_cursor(screen, size, count);
	else if (section == screen->section)
		first = screen->cursor = MIN(screen->cursor, size - MIN(size, count));
	page_section(lines, screen->view, section, first, count);
	if (section == SECTION_REACTORS)
		select_line(lines, heads + 1 + screen->cursor - first);
}

/* Gives each section one row in turn, while lines are left. A first row needs a heading too. */
static void add_overview(struct screen *screen, GPtrArray *lines, size_t lines_left)
{
	size_t gap = LINES >= TALL_LINES;
	size_t counts[SECTIONS] = { 0 };

	for (size_t before = SIZE_MAX; lines_left < before;) {
		before = lines_left;
		for (enum section i = 0; i < SECTIONS; i++) {
			size_t cost = counts[i] ? 1 : 2 + gap;

			if (counts[i] < page_section_size(screen->view, i) && cost <= lines_left) {
				counts[i]++;
				lines_left -= cost;
			}
		}
	}
	for (enum section i = 0; i < SECTIONS; i++) {
		if (counts[i] && gap)
			lines_add(lines, STYLE_PLAIN, "%s", "");
		if (counts[i])
			add_section(screen, lines, i, counts[i]);
	}
}

/* How many rows fit between a line of heads and the last line. At least one. */
static size_t rows_left(const GPtrArray *lines)
{
	return (size_t)MAX(LINES - (int)lines->len - 2, 1);
}

static void add_choice(struct screen *screen, GPtrArray *lines)
{
	size_t size = json_array_size(screen->processes);

	lines_add(lines, STYLE_TITLE, size ? "Choose a process" : "Waiting for a Gyre process");

	size_t first = follow_cursor(screen, size, rows_left(lines));

	page_processes(lines, screen->processes, first, rows_left(lines));
	select_line(lines, 2 + screen->cursor - first);
}

static void add_page(struct screen *screen, GPtrArray *lines)
{
	if (screen->failed)
		lines_add(lines, STYLE_ALARM, "! %s%s", screen->view ? "Out of date: " : "",
			  screen->process->error);
	if (!screen->view)
		return;
	page_summary(lines, screen->view, (size_t)LINES / 6);
	if (screen->section == OVERVIEW)
		add_overview(screen, lines, rows_left(lines) + 1);
	else
		add_section(screen, lines, screen->section, rows_left(lines));
}

static const char *last_line(const struct screen *screen)
{
	if (!screen->process->pid)
		return "q quit   Up, Down choose   Enter look";
	if (screen->asking_mode)
		return "Mode: p poll   e event   a adaptive   any other key leaves it";
	if (screen->notice)
		return screen->notice;
	return "q quit  m mode  0 all  1 reactor  2 pool  3 server  4 method  5 link  6 call";
}

static void draw_line(int y, const struct line *line, int skip)
{
	attr_t styles[] = {
		[STYLE_PLAIN] = A_NORMAL,
		[STYLE_TITLE] = A_BOLD,
		[STYLE_HEAD] = A_REVERSE,
		[STYLE_ALARM] = A_BOLD | COLOR_PAIR(1),
	};
	attr_t style = styles[line->style] | (line->selected ? A_BOLD : 0);
	int x = 1 - skip;

	mvhline(y, 0, ' ' | style, COLS);
	attrset((int)style);
	mvaddch(y, 0, line->selected ? '>' : ' ');
	for (const char *at = line->text; *at; at = g_utf8_next_char(at)) {
		int width = table_character_width(g_utf8_get_char(at));

		if (x + width > COLS)
			break;
		if (x >= 1)
			mvaddnstr(y, x, at, (int)(g_utf8_next_char(at) - at));
		x += width;
	}
	attrset(A_NORMAL);
}

static void draw(struct screen *screen)
{
	g_autoptr(GPtrArray) lines = lines_new();

	if (screen->process->pid)
		add_page(screen, lines);
	else
		add_choice(screen, lines);
	erase();
	for (int y = 0; y < MIN((int)lines->len, LINES); y++)
		draw_line(y, lines->pdata[y], screen->sideways);
	if (LINES > 2)
		draw_line(LINES - 1, lines_add(lines, STYLE_HEAD, "%s", last_line(screen)), 0);
	refresh();
}

static void show_section(struct screen *screen, enum section section)
{
	screen->section = section;
	screen->cursor = 0;
	screen->sideways = 0;
}

static void choose(struct screen *screen, size_t index)
{
	screen->process->pid = (pid_t)number(json_array_get(screen->processes, index), "pid");
	screen->cursor = 0;
	screen->next_look_us = 0;
}

/* The reactor is fixed now, because the list may change before the answer. */
static void ask_mode(struct screen *screen)
{
	if (!shows_reactors(screen))
		show_section(screen, SECTION_REACTORS);

	const json_t *reactor = record_at(screen->view, "reactors", screen->cursor);

	screen->asking_mode = reactor != NULL;
	screen->runtime = number(reactor, "runtime");
	screen->reactor = number(reactor, "reactor");
}

static void answer_mode(struct screen *screen, int key)
{
	screen->asking_mode = false;
	screen->wanted_mode = key == 'p'   ? "poll"
			      : key == 'e' ? "event"
			      : key == 'a' ? "adaptive"
					   : NULL;
	if (screen->wanted_mode)
		screen->next_look_us = 0;
}

/* Drawing brings a cursor that has gone too far down back. */
static void move_about(struct screen *screen, int key)
{
	size_t rows = key == KEY_PPAGE || key == KEY_NPAGE ? (size_t)MAX(LINES - 4, 1) : 1;

	if (key == KEY_UP || key == KEY_PPAGE || key == 'k')
		screen->cursor -= MIN(screen->cursor, rows);
	else if (key == KEY_DOWN || key == KEY_NPAGE || key == 'j')
		screen->cursor += rows;
	else if (key == KEY_HOME || key == KEY_END)
		screen->cursor = key == KEY_HOME ? 0 : INT_MAX;
	else if (key == KEY_LEFT || key == KEY_RIGHT)
		screen->sideways =
			MAX(screen->sideways + (key == KEY_LEFT ? -1 : 1) * SIDEWAYS_STEP, 0);
}

static void take_key(struct screen *screen, int key)
{
	g_clear_pointer(&screen->notice, g_free);
	if (screen->asking_mode)
		answer_mode(screen, key);
	else if (key == 'q')
		screen->quit = true;
	else if (!screen->process->pid && (key == '\n' || key == KEY_ENTER))
		choose(screen, screen->cursor);
	else if (key == 'm')
		ask_mode(screen);
	else if (key == '0' || key == ESCAPE)
		show_section(screen, OVERVIEW);
	else if (key >= '1' && key < '1' + SECTIONS)
		show_section(screen, (enum section)(key - '1'));
	else if (key == '\t')
		show_section(screen, (screen->section + 1) % (SECTIONS + 1));
	else
		move_about(screen, key);
}

static void await_key(struct screen *screen, int ms)
{
	struct pollfd terminal = { .fd = STDIN_FILENO };

	timeout(ms);

	int key = getch();

	/* Under nohup no signal says that the terminal is gone, and getch() then never waits. */
	if (key == ERR) {
		screen->quit |= poll(&terminal, 1, 0) > 0;
		return;
	}
	if (key != KEY_RESIZE)
		take_key(screen, key);
	draw(screen);
}

/* The keys work while a process takes its time, too. */
static bool while_waiting(void *arg)
{
	struct screen *screen = arg;

	await_key(screen, 0);
	return !screen->quit;
}

static void look(struct screen *screen)
{
	struct process *process = screen->process;
	const char *mode = g_steal_pointer(&screen->wanted_mode);

	if (mode && !process_set_mode(process, screen->runtime, screen->reactor, mode)) {
		g_free(screen->notice);
		screen->notice = g_strdup(process->error);
	}

	json_t *view = process_look(process);

	screen->failed = !view;
	if (!view)
		return;
	figures_add(view, screen->view);
	json_decref(screen->view);
	screen->view = view;
}

static void refresh_figures(struct screen *screen, int64_t interval_us)
{
	bool first = !screen->view;

	if (!screen->process->pid) {
		json_decref(screen->processes);
		screen->processes = process_find_all();
		if (json_array_size(screen->processes) == 1)
			choose(screen, 0);
	}
	/* Once it has ended, its id may go to another. */
	if (screen->process->pid && !screen->process->gone)
		look(screen);
	/* The first look has only averages since the start, so the second follows soon. */
	if (first && screen->view)
		interval_us = MIN(interval_us, FIRST_RATE_US);
	screen->next_look_us = screen->wanted_mode ? 0 : g_get_monotonic_time() + interval_us;
	draw(screen);
}

static SCREEN *open_terminal(void)
{
	setlocale(LC_CTYPE, "");

	SCREEN *terminal = newterm(NULL, stdout, stdin);

	if (!terminal)
		return NULL;
	cbreak();
	noecho();
	keypad(stdscr, true);
	set_escdelay(50);
	curs_set(0);
	if (has_colors() && !getenv("NO_COLOR") && start_color() == OK &&
	    use_default_colors() == OK)
		init_pair(1, COLOR_RED, -1);
	return terminal;
}

int screen_run(struct process *process, double interval_s)
{
	struct screen screen = { .process = process, .section = OVERVIEW };
	SCREEN *terminal = open_terminal();

	if (!terminal)
		return console_fail(EXIT_FAILURE,
				    "this terminal is unknown; set TERM, or use --once");
	process->waiting = while_waiting;
	process->arg = &screen;
	while (!screen.quit) {
		int64_t left_us = screen.next_look_us - g_get_monotonic_time();

		if (left_us > 0)
			await_key(&screen, (int)(left_us / 1000) + 1);
		else
			refresh_figures(&screen, (int64_t)(interval_s * G_USEC_PER_SEC));
	}
	process->waiting = NULL;
	process->arg = NULL;
	endwin();
	delscreen(terminal);
	json_decref(screen.view);
	json_decref(screen.processes);
	g_free(screen.notice);
	return EXIT_SUCCESS;
}
