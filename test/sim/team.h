/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The run of gyre-sim-team, in the storm of scenario.h. A client calls three servers through a
 * group, and the servers pass some of the calls on to each other, in a circle.
 *
 *   team.c    the client, and the course of a run
 *   relay.c   the servers' handlers, and their children
 */
#pragma once

#include "scenario.h"

#define ERRANDS   96U
#define SHORT_MAX 256U /* of a reply to a call that has no memory for one */

enum errand_method {
	ERRAND_ONCE,
	ERRAND_IDEMPOTENT,
	ERRAND_CHAINED,
	ERRAND_METHODS
};

extern const char *const errand_method_names[ERRAND_METHODS];

/* One call to the group. */
struct errand {
	struct team *team;
	enum errand_method method;
	uint32_t need;
	unsigned children; /* the generations of them that are to follow from it */
	uint64_t timeout;
	uint64_t trace_id;
	struct loan *payload;
	struct loan *reply;
	uint32_t reply_bytes;
	gyre_call_id id;
	unsigned runs[PATHS_MAX];
	bool uses_pool; /* for a reply of unknown size */
	bool must_succeed;
	bool completed;
	bool never_runs; /* its result has said so */
};

extern struct errand errands[ERRANDS];

/* The arguments of a call, and of each child. */
struct errand_args {
	uint64_t number;
	uint64_t time_left; /* of the parent, or the call's timeout */
	struct hop *parent; /* NULL for the client's own call */
};

static inline unsigned posts_run_at(const struct errand *errand)
{
	unsigned count = 0;

	for (unsigned i = 0; i < PATHS_MAX; i++)
		count += errand->runs[i] > 0;
	return count;
}

/* Each server replies with bytes of its own, so that a mixture of two replies shows. */
static inline const uint8_t *errand_reply(const struct errand *errand, unsigned post)
{
	return pattern(ERRANDS + (uint32_t)(errand - errands) * PATHS_MAX + post);
}

/* relay.c: opens a group whose channels greet their servers as `*caller`. */
struct gyre_group *group_open(struct worker *worker, struct caller *const *caller, uint32_t calls);
