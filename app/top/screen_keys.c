/* SPDX-License-Identifier: BSD-3-Clause */

/* What each key does. A key may come while a look is under way, so none changes the process. */
#include "screen.h"
#include "terminal.h"

#define SIDEWAYS_STEP 16
#define ESCAPE        27

static bool is_enter(int key)
{
	return key == '\n' || key == KEY_ENTER;
}

static void show_section(struct screen *screen, enum section section)
{
	screen->overlay = OVERLAY_NONE;
	screen->section = section;
	screen->cursor = screen->first = 0;
	screen->sideways = 0;
}

static void toggle_overlay(struct screen *screen, enum overlay overlay)
{
	screen->overlay = screen->overlay == overlay ? OVERLAY_NONE : overlay;
	screen->scroll = 0;
}

static void show_record(struct screen *screen)
{
	g_autoptr(json_t) rows = section_rows(screen->view, screen_cursor_section(screen));

	json_decref(screen->record);
	screen->record = json_incref(json_array_get(rows, screen->cursor));
	if (screen->record)
		toggle_overlay(screen, OVERLAY_RECORD);
}

/* The reactor is fixed now, because the list may change before the answer. */
static void ask_mode(struct screen *screen)
{
	if (screen_cursor_section(screen) != SECTION_REACTORS)
		show_section(screen, SECTION_REACTORS);

	const json_t *reactor = record_at(screen->view, "reactors", screen->cursor);

	screen->overlay = OVERLAY_NONE;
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

static void set_choosing(struct screen *screen, bool choosing)
{
	show_section(screen, OVERVIEW);
	screen->choosing = screen->must_ask = choosing;
	screen->next_look_us = 0;
}

/* Drawing brings a position that has gone too far down back. */
static void move_about(struct screen *screen, int key)
{
	size_t *at = screen->overlay == OVERLAY_NONE ? &screen->cursor : &screen->scroll;
	size_t rows = key == KEY_PPAGE || key == KEY_NPAGE ? (size_t)MAX(LINES - 4, 1) : 1;

	if (key == KEY_UP || key == KEY_PPAGE || key == 'k')
		*at -= MIN(*at, rows);
	else if (key == KEY_DOWN || key == KEY_NPAGE || key == 'j')
		*at += rows;
	else if (key == KEY_HOME || key == KEY_END)
		*at = key == KEY_HOME ? 0 : INT_MAX;
	else if (key == KEY_LEFT || key == KEY_RIGHT)
		screen->sideways =
			MAX(screen->sideways + (key == KEY_LEFT ? -1 : 1) * SIDEWAYS_STEP, 0);
}

static void take_key_in_choice(struct screen *screen, int key)
{
	json_t *entry = record_at(screen->listing, "processes", screen->cursor);

	if (is_enter(key) && entry) {
		json_decref(screen->chosen);
		screen->chosen = json_incref(entry);
		screen->next_look_us = 0;
	} else if (key == ESCAPE && screen->process->pid) {
		set_choosing(screen, false);
	} else {
		move_about(screen, key);
	}
}

static void take_key_in_page(struct screen *screen, int key)
{
	if (is_enter(key))
		show_record(screen);
	else if (key == 'w')
		toggle_overlay(screen, OVERLAY_WARNINGS);
	else if (key == 'm')
		ask_mode(screen);
	else if (key == 'p')
		set_choosing(screen, true);
	else if (key == '0' || key == ESCAPE)
		show_section(screen, OVERVIEW);
	else if (key >= '1' && key < '1' + SECTIONS)
		show_section(screen, (enum section)(key - '1'));
	else if (key == '\t')
		show_section(screen, (screen->section + 1) % (SECTIONS + 1));
	else
		move_about(screen, key);
}

void screen_take_key(struct screen *screen, int key)
{
	g_clear_pointer(&screen->notice, g_free);
	if (screen->asking_mode)
		answer_mode(screen, key);
	else if (key == 'q')
		screen->quit = true;
	else if (key == '?')
		toggle_overlay(screen, OVERLAY_HELP);
	else if (screen->overlay != OVERLAY_NONE && (key == ESCAPE || is_enter(key)))
		screen->overlay = OVERLAY_NONE;
	else if (screen->choosing)
		take_key_in_choice(screen, key);
	else
		take_key_in_page(screen, key);
}
