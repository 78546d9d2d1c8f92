/* SPDX-License-Identifier: BSD-3-Clause */

/* The live screen's loop: looking at the process, and waiting for keys. */
#include "screen.h"

#include <stdlib.h>

#include "console.h"
#include "terminal.h"

#define FIRST_RATE_US 250000

static void await_key(struct screen *screen, int ms)
{
	int key = terminal_key(ms);

	screen->quit |= key == KEY_HANGUP;
	if (key == ERR || key == KEY_HANGUP)
		return;
	if (key != KEY_RESIZE)
		screen_take_key(screen, key);
	screen_draw(screen);
}

/* The keys work while a process takes its time, too. */
static bool while_waiting(void *arg)
{
	struct screen *screen = arg;

	await_key(screen, 0);
	return !screen->quit && !screen->chosen;
}

static void set_notice(struct screen *screen, char *notice)
{
	g_free(screen->notice);
	screen->notice = notice;
}

/* An order that was meant for one process must not reach another, nor may rates span the two. */
static void forget_process(struct screen *screen)
{
	g_clear_pointer(&screen->view, json_decref);
	screen->wanted_mode = NULL;
	screen->asking_mode = false;
}

static void look(struct screen *screen)
{
	struct process *process = screen->process;
	const char *mode = g_steal_pointer(&screen->wanted_mode);

	if (mode && !process->gone &&
	    !process_set_mode(process, screen->runtime, screen->reactor, mode))
		set_notice(screen, g_strdup(process->error));

	json_t *view = follower_look(&screen->follower, process);

	screen->failed = !view;
	if (!view)
		return;
	if (screen->view && !says(screen->view, "id", text(view, "id"))) {
		set_notice(screen,
			   g_strdup_printf("Restarted: process %s has ended, and %s follows it",
					   text(screen->view, "id"), text(view, "id")));
		forget_process(screen);
	}
	figures_add(view, screen->view);
	json_decref(screen->view);
	screen->view = view;
}

static void list_processes(struct screen *screen)
{
	json_t *listing = listing_of_all();

	listing_add_commands(listing, screen->process);
	json_decref(screen->listing);
	screen->listing = listing;
	if (count_of(listing, "processes") == 1 && !screen->must_ask && !screen->chosen)
		screen->chosen = json_incref(record_at(listing, "processes", 0));
}

static void turn_to_chosen(struct screen *screen)
{
	process_choose(screen->process, screen->chosen);
	g_clear_pointer(&screen->chosen, json_decref);
	forget_process(screen);
	follower_forget(&screen->follower);
	screen->follower.follows_any = true;
	screen->choosing = screen->failed = false;
	screen->cursor = screen->first = 0;
}

static void refresh_figures(struct screen *screen, int64_t interval_us)
{
	screen->next_look_us = INT64_MAX; /* a key that comes meanwhile may set this to 0 */
	if (screen->choosing && !screen->chosen)
		list_processes(screen);
	if (screen->chosen)
		turn_to_chosen(screen);

	bool first = !screen->view;

	if (!screen->choosing)
		look(screen);
	/* The first look has only averages since the start, so the second follows soon. */
	if (first && screen->view)
		interval_us = MIN(interval_us, FIRST_RATE_US);
	screen->next_look_us = MIN(screen->next_look_us, g_get_monotonic_time() + interval_us);
	screen_draw(screen);
}

int screen_run(struct process *process, double interval_s)
{
	struct screen screen = { .process = process,
				 .choosing = !process->pid,
				 .section = OVERVIEW };
	SCREEN *terminal = terminal_open();

	if (!terminal)
		return console_fail(EXIT_FAILURE,
				    "this terminal is unknown; set TERM, or use --once");
	process->waiting = while_waiting;
	process->arg = &screen;
	screen_draw(&screen);
	while (!screen.quit) {
		int64_t left_us = screen.next_look_us - g_get_monotonic_time();

		if (left_us > 0)
			await_key(&screen, (int)(left_us / 1000) + 1);
		else
			refresh_figures(&screen, (int64_t)(interval_s * G_USEC_PER_SEC));
	}
	process->waiting = NULL;
	process->arg = NULL;
	terminal_close(terminal);
	follower_forget(&screen.follower);
	json_decref(screen.view);
	json_decref(screen.listing);
	json_decref(screen.chosen);
	json_decref(screen.record);
	g_free(screen.notice);
	return EXIT_SUCCESS;
}
