/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The order of changes, which is all that the reactors share. A change claims its range, and starts
 * when every earlier claim that overlaps it has been released.
 */
#ifndef BLOCK_ORDER_H
#define BLOCK_ORDER_H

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
	uint64_t primary;
	_Atomic uintptr_t term;
};

void order_init(struct order *order);

/* Returns whether the range is free now. If not, `granted` runs on the owner once it is. */
bool order_claim(struct order *order, struct claim *claim);

/* Ends a claim that was granted. */
void order_release(struct order *order, struct claim *claim);

/* Ends a claim that still waits. Returns false if that is too late, and `granted` will run. */
bool order_withdraw(struct order *order, struct claim *claim);

/*
 * For a target that is a mirror. A term is a run of sessions that one primary has opened, and is
 * never 0. Returns the term of a session that `primary` opens now, and tells whether that
 * has ended another primary's.
 */
uintptr_t order_admit(struct order *order, uint64_t primary, bool *ousted);

#endif
