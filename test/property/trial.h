/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A trial is what one seed stands for: a server, several sessions, and calls of random shapes that
 * they all make at once. Every call must succeed, with the right bytes and one run of its handler.
 */
#pragma once

#include "dice.h"

struct trial_opts {
	struct gyre *gyre;
	size_t eager_bytes; /* of that runtime */
	struct gyre_channel_opts channel;
	bool links_break; /* so an idempotent method's handler may run again */
	/* Runs after each step while calls are in flight. May be NULL. */
	void (*meddle)(uint64_t *dice, const struct server *server);
};

struct trial_outcome {
	uint64_t damaged_frames; /* by the statistics of both sides */
	unsigned resumes;        /* how often a session went on with a new link */
};

/* Picks a runtime, whether frames are checked, and whether free buffers are poisoned. */
struct trial_opts trial_opts(uint64_t *dice);

struct trial_outcome trial_run(uint64_t *dice, const struct trial_opts *opts);
