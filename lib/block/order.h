/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The order of changes across reactors. A change claims its range, and starts when every
 * earlier claim that overlaps it has been released.
 */
#pragma once

#include <gyre/reactor.h>

#include <pthread.h>
#include <sys/queue.h>

struct claim {
	uint64_t start;
	uint64_t end;
	struct gyre_reactor *reactor; /* its owner, whose message ring must never be full */
	gyre_fn granted;
	void *arg;

	unsigned blockers;
	TAILQ_ENTRY(claim) entry;
	SLIST_ENTRY(claim) woken;
};

struct order {
	pthread_mutex_t lock; /* never held across a system call */
	TAILQ_HEAD(, claim) claims;
};

void order_init(struct order *order);

/* Returns whether the range is free now. If not, `granted` runs on the owner once it is. */
bool order_claim(struct order *order, struct claim *claim);

/* Ends a claim that was granted. */
void order_release(struct order *order, struct claim *claim);

/* Ends a claim that still waits. Returns false if that is too late, and `granted` will run. */
bool order_withdraw(struct order *order, struct claim *claim);
