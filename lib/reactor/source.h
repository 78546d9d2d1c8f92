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
	/* Makes `fd` report future work, then polls once more. Returns false if there was work. */
	bool (*arm)(struct source *source);
	bool costly; /* each poll is a system call, so the source is cooled sooner */
};

/* Its owner sets the first three members, and zeroes the rest. */
struct source {
	const struct source_ops *ops;
	int fd;
	bool wants_output; /* wake when `fd` is writable too; call source_heat() after a change */
	uint32_t events;   /* those that epoll is watching `fd` for */
	bool hot;
	bool steady;    /* it has been hot ever since the last sweep */
	bool signalled; /* epoll reported `fd`; arm() must consume that event, and clear this */
	bool worked;    /* a poll has found work since the last sweep */
	TAILQ_ENTRY(source) entry;
};

/* A reactor's sources. Once a millisecond a sweep cools those that have been idle. */
struct source_set {
	TAILQ_HEAD(, source) hot;
	unsigned hot_count;
	unsigned hot_costly; /* hot sources whose poll is a system call */
	unsigned cold_count;
	bool just_checked;           /* waking has called sources_check(), so this turn need not */
	uint64_t checked_at;         /* when sources_check() last ran */
	uint64_t check_gap;          /* the time between two checks while the reactor is busy */
	uint64_t check_always_until; /* until this time, every turn checks */
	uint64_t sweep_at;           /* when the next sweep is due */
	uint64_t review_at; /* when sources_review() is due: `sweep_at`, or 0 for every turn */
};

/* A source starts hot. Add and remove one in a job or a task, never inside a poll. */
int source_add(struct gyre_reactor *reactor, struct source *source);
void source_remove(struct gyre_reactor *reactor, struct source *source);

/* Makes the source hot, so that it is polled from the next turn on. */
void source_heat(struct gyre_reactor *reactor, struct source *source);

/* The rest is for lib/reactor. */

/* Heats the sources whose descriptors are ready, waiting up to `timeout_ms` for an event. */
void sources_check(struct gyre_reactor *reactor, int timeout_ms);

/* Sweeps, and checks the cold sources, as far as each is due. */
void sources_review(struct gyre_reactor *reactor);

/* Arms every hot source, and makes it cold. Returns false if one has work, and so stays hot. */
bool sources_cool(struct gyre_reactor *reactor);

/*
 * Cools an idle source if its poll is a system call: one epoll_wait() in each turn is cheaper than
 * a read of each idle socket. Returns the hot source that followed it.
 */
struct source *source_cool_if_costly(struct gyre_reactor *reactor, struct source *idle);
