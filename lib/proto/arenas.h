/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Arenas: the mappings in which long messages are decoded, and the queue of requests that wait for
 * one. Any thread may use them.
 *
 * An own-memory request is a *fetcher*: it has its arena while it waits for its client. So that a
 * slow client does not stop the others, one session's fetchers may have only half of the arenas,
 * and sessions take turns.
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "util.h"

struct arena {
	void *memory;
	bool is_taken;
	const struct gyre_session *fetcher; /* the session of the fetcher that has it, or NULL */
};

/* A request that is parked. */
struct waiter {
	struct gyre_request *request;
	const struct gyre_session *fetcher; /* its session if it is a fetcher, or NULL */
	gyre_handler_fn on_woken;           /* gets the waiter, and must call arenas_leave() */
	TAILQ_ENTRY(waiter) entry;
	struct arena *arena; /* that has been handed to it, or NULL */
	bool is_woken;
};

/* The arenas of one class of a server. All zeros if the class has none. */
struct arenas {
	pthread_mutex_t lock;
	struct arena *all;
	unsigned count;
	TAILQ_HEAD(waiters, waiter) waiters; /* oldest first */
};

/* Returns NULL, with the last error set, if there is no memory. */
void *arena_map(size_t size);

/* The first does nothing if they exist. The second is due even after its -ENOMEM. */
int arenas_create(struct arenas *arenas, unsigned count, size_t size);
void arenas_destroy(struct arenas *arenas, size_t size);

/* Returns NULL if the request has to wait. */
struct arena *arenas_take(struct arenas *arenas, const struct gyre_session *fetcher);

/* Hands the arena to the first waiter that may have it, if there is one. */
void arenas_put(struct arenas *arenas, struct arena *arena);

/* A waiter is in the queue from the first to the last of these. The second gives it no arena. */
void arenas_join(struct arenas *arenas, struct waiter *waiter);
void arenas_wake(struct arenas *arenas, struct waiter *waiter);
void arenas_leave(struct arenas *arenas, struct waiter *waiter);

/* A gyre_wanted_fn. */
bool arenas_are_wanted(void *arenas);
