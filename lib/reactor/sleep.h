/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How a reactor sleeps. It waits on one epoll descriptor, which watches the inbox's eventfd, a
 * timerfd for the next timer, its sources and its pollers' descriptors.
 */
#pragma once

#include "reactor/source.h"

struct sleep {
	int epoll;
	int timerfd;
	uint64_t timerfd_due; /* what the timerfd is set to, or NEVER */
	uint64_t busy_until;  /* adaptive mode: when the last turn that did work ended */
	unsigned streak;    /* adaptive mode: turns with work since the last long pause, up to 3 */
	bool timerfd_ready; /* the timerfd is readable, and stays so until it is set again */
	bool eventfd_ready; /* the inbox's eventfd is readable, until inbox_clear_signal() */
	bool asleep;        /* between sleep_begin() and sleep_end() */
};

int sleep_init(struct gyre_reactor *reactor);
void sleep_fini(struct gyre_reactor *reactor);

/* In adaptive mode, after each turn: whether the reactor has been idle long enough to sleep. */
bool sleep_has_spun_enough(struct gyre_reactor *reactor, bool worked);

/*
 * Arms every source of work, and looks for work once more. Returns true if there is none: the
 * reactor is then asleep, and any new work will make the epoll descriptor readable.
 */
bool sleep_begin(struct gyre_reactor *reactor);

/* Waits up to `timeout_ms` for work, or without a limit if that is -1, and wakes the reactor. */
void sleep_end(struct gyre_reactor *reactor, int timeout_ms);

/* The reactor has been given work between two turns. */
void sleep_note_backlog(struct gyre_reactor *reactor);

/* Keeps the epoll descriptor readable, so that a host goes on polling. */
void sleep_stay_awake(struct gyre_reactor *reactor);
