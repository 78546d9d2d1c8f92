/* SPDX-License-Identifier: BSD-3-Clause */

/* A target's part on one reactor, which takes a request from its arrival to its reply. */
#ifndef BLOCK_WORKER_H
#define BLOCK_WORKER_H

#include "mirror.h"
#include "order.h"
#include "ring.h"

#include <gyre/stats.h>

/* What the workers have in common. */
struct target {
	struct disk disk;
	struct order order;
	struct block_info info;
	struct block_info wire_info;
	unsigned mirror_count;
	struct boot_watch watches[MIRRORS_MAX];
	struct worker *workers; /* by shard */
};

struct worker {
	struct target *target;
	struct gyre_reactor *reactor;
	struct ring ring;
	struct mirror mirrors[MIRRORS_MAX];
	struct io *ios;
	SLIST_HEAD(, io) spare;
	TAILQ_HEAD(, io) parked; /* changes that wait to learn a mirror's limits */
	unsigned busy;
	uint64_t quiet_until; /* for the log */
	bool stopping;
	struct latch idle;
	struct gyre_reactor_stats stats; /* once it has stopped */
};

/* Fills in what a server needs to pass its requests to the target's workers. */
void workers_serve(struct target *target, struct gyre_server_opts *opts);

/* How many copies one worker may have under way to each mirror. */
uint32_t worker_capacity(const struct target *target);

/* A gyre_fn for a worker: lets its parked changes go on, if it knows all mirrors by now. */
void worker_resume(void *arg);

/* These two block, and are not for reactors. A worker that failed to start is stopped too. */
bool worker_start(struct worker *worker, struct target *target, struct gyre_reactor *reactor);

/* After the server has closed. When it returns, nothing touches a request's buffer any more. */
void worker_stop(struct worker *worker);

#endif
