/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The live screen. Each file uses those below it:
 *
 *   screen.c          the loop: looking at the process, and waiting for keys
 *   screen_keys.c     what each key does
 *   screen_layout.c   fitting the page to the terminal
 *   terminal.c        ncurses
 */
#pragma once

#include "process.h"
#include "sections.h"

#define OVERVIEW SECTIONS /* in the place of a section */

/* A text that takes the tables' place until the user goes back. */
enum overlay {
	OVERLAY_NONE,
	OVERLAY_HELP,
	OVERLAY_WARNINGS,
	OVERLAY_RECORD,
};

struct screen {
	struct process *process;
	struct follower follower;
	json_t *view; /* the latest look that succeeded */
	bool failed;  /* the latest look failed */

	bool choosing; /* the list of processes is shown */
	bool must_ask; /* the user has asked for that list, so even an only process is not taken */
	json_t *listing; /* to choose from */
	json_t *chosen;  /* the entry of `listing` that the next look is to turn to, or NULL */

	enum section section;
	size_t cursor; /* the chosen row; in the overview, of the reactors */
	size_t first;  /* the first row that is shown */
	int sideways;

	enum overlay overlay;
	size_t scroll;  /* the overlay's first line that is shown */
	json_t *record; /* that OVERLAY_RECORD shows */

	bool asking_mode;
	const char *wanted_mode; /* for the reactor that the next two name, or NULL */
	int64_t runtime, reactor;
	char *notice; /* shown until the next key, or NULL */

	int64_t next_look_us;
	bool quit;
};

/* Runs until the user quits, and returns an exit status. With a pid of 0 it offers a choice. */
int screen_run(struct process *process, double interval_s);

void screen_take_key(struct screen *screen, int key);

/* Also brings `cursor`, `first` and `scroll` back into range. */
void screen_draw(struct screen *screen);

/* The section that the cursor is in. */
static inline enum section screen_cursor_section(const struct screen *screen)
{
	return screen->section == OVERVIEW ? SECTION_REACTORS : screen->section;
}
