/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Something that a reactor polls for traffic: a completion queue, a ring, a socket. A hot source
 * is polled in every turn. A cold one has been armed, and costs nothing until its descriptor is
 * readable. That is why a turn's cost grows with the active links, and not with the open ones.
 */
#pragma once

#include "env/util.h"

struct gyre_reactor;
struct source;

struct source_ops {
	/* Does a bounded amount of work, and says whether there was any. */
	bool (*poll)(struct source *source);
	/* Makes the descriptor report later work, then looks once more: false if there is some. */
	bool (*arm)(struct source *source);
	bool costly; /* a poll is a system call */
};

struct source {
	const struct source_ops *ops;
	int fd;
	bool wants_output; /* room to write wakes it too; heat it after a change */
	uint32_t events;   /* that epoll has for it */
	bool hot;
	bool steady;    /* hot since the last sweep */
	bool signalled; /* the descriptor was readable; arm() deals with that, and clears this */
	bool worked;    /* since the last sweep */
	TAILQ_ENTRY(source) entry;
};

struct source_set {
	TAILQ_HEAD(, source) hot;
	unsigned hot_count;
	unsigned hot_costly;
	unsigned cold_count;
	uint64_t checked_at; /* the cold ones' descriptors */
	uint64_t check_gap;
	uint64_t crowded_until;
	uint64_t sweep_at;
	uint64_t review_at; /* that, or 0 while any is cold */
};

/* Adding and removing belong in a job or a task, never inside a poll. */
int source_add(struct gyre_reactor *reactor, struct source *source);
void source_remove(struct gyre_reactor *reactor, struct source *source);

/* Has the source polled from the next turn on. */
void source_heat(struct gyre_reactor *reactor, struct source *source);

/* For the reactor itself. It may linger, polling for a moment, if it has nothing else to do. */
bool sources_poll(struct gyre_reactor *reactor, bool may_linger);
bool sources_cool(struct gyre_reactor *reactor); /* all of them; false if one has work */
