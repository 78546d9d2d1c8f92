/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Telling clients whether an earlier run can still act on their calls, and showing later runs
 * whether this one can. Every function but the first is for any thread.
 */
#pragma once

#include "env/presence.h"
#include "rpc/wire.h"

struct succession {
	struct presence presence;
	uint64_t incarnation;
	/* The shards that run handlers or may start one, and one more while the server listens. */
	atomic_uint workers;
	atomic_uint stragglers; /* of those shards, the ones whose drain has run out of time */
	atomic_bool vouched;    /* the application knows that all other runs have ended */
};

/* It starts with one worker. presence_fini() ends it. */
void succession_init(struct succession *succession, uint64_t incarnation);

/* With the last worker the run has ended. */
void succession_remove_worker(struct succession *succession);

/* For this run itself the question is whether it has no straggler. */
bool succession_has_ended(const struct succession *succession, struct server_run run);
