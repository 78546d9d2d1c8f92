/* SPDX-License-Identifier: BSD-3-Clause */

/* The terminal, through ncurses. */
#include "terminal.h"

#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

SCREEN *terminal_open(void)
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

void terminal_close(SCREEN *terminal)
{
	endwin();
	delscreen(terminal);
}

int terminal_key(int ms)
{
	struct pollfd input = { .fd = STDIN_FILENO };

	timeout(ms);

	int key = getch();

	/* Under nohup no signal says that the terminal is gone, and getch() then never waits. */
	return key == ERR && poll(&input, 1, 0) > 0 ? KEY_HANGUP : key;
}

static void draw_line(int y, const struct line *line, int skip)
{
	attr_t styles[] = {
		[STYLE_PLAIN] = A_NORMAL,
		[STYLE_TITLE] = A_BOLD,
		[STYLE_HEAD] = A_REVERSE,
		[STYLE_ALARM] = A_BOLD | COLOR_PAIR(1),
	};
	attr_t style = styles[line->style] | (line->mark == '>' ? A_BOLD : 0);
	int x = MARGIN - skip;

	mvhline(y, 0, ' ' | style, COLS);
	attrset((int)style);
	mvaddch(y, 0, line->mark ? (chtype)line->mark : ' ');
	for (const char *at = line->text; *at; at = g_utf8_next_char(at)) {
		int width = character_width(g_utf8_get_char(at));

		if (x + width > COLS)
			break;
		if (x >= MARGIN)
			mvaddnstr(y, x, at, (int)(g_utf8_next_char(at) - at));
		x += width;
	}
	attrset(A_NORMAL);
}

void terminal_show(const GPtrArray *lines, int skip, const char *footer)
{
	g_autoptr(GPtrArray) last = lines_new();

	erase();
	for (int y = 0; y < MIN((int)lines->len, LINES); y++)
		draw_line(y, line_at(lines, (size_t)y), skip);
	if (LINES > 2)
		draw_line(LINES - 1, lines_add(last, STYLE_HEAD, "%s", footer), 0);
	refresh();
}
