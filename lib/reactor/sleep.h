/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How a reactor sleeps: on one epoll descriptor, which holds its bell, its alarm and its sources.
 */
#pragma once

#include "reactor/source.h"

struct sleep {
	int epoll;
	int alarm; /* a timerfd */
	uint64_t alarm_at;
	/* In adaptive mode: when it last worked, and in how many turns since its last pause. */
	uint64_t busy_until;
	unsigned streak;
	bool alarm_rang;
	bool bell_rang;
	bool asleep;
	uint64_t woke_for; /* the turn that followed the last sleep, and so a look at the
			      descriptors */
};

int sleep_init(struct gyre_reactor *reactor);
void sleep_fini(struct gyre_reactor *reactor);

/*
 * Changes, from `before` to `events`, the epoll events of `fd` that wake the reactor. They also
 * heat `tag`, if that is a source and not NULL.
 */
int sleep_watch(struct gyre_reactor *reactor, int fd, void *tag, uint32_t before, uint32_t events);

/* Heats the sources whose descriptors are ready, waiting up to `timeout_ms` for one. */
void sleep_check(struct gyre_reactor *reactor, int timeout_ms);

/* In adaptive mode, after each turn. */
bool sleep_has_spun_enough(struct gyre_reactor *reactor, bool worked);

/* Arms everything, and looks once more. True: any new work will make the descriptor readable. */
bool sleep_begin(struct gyre_reactor *reactor);
void sleep_end(struct gyre_reactor *reactor, int timeout_ms);

/* Keeps the descriptor readable, so that a host goes on polling. */
void sleep_stay_awake(struct gyre_reactor *reactor);
