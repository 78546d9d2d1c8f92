/* SPDX-License-Identifier: BSD-3-Clause */

/* How a thread that is not a reactor waits for a callback. */
#ifndef APP_WAITER_H
#define APP_WAITER_H

#include <semaphore.h>

struct waiter {
	sem_t over;
	int error;
};

static inline void waiter_init(struct waiter *waiter)
{
	sem_init(&waiter->over, 0, 0);
}

/* A gyre_done_fn, whose argument is the waiter. */
static inline void waiter_done(int error, void *arg)
{
	struct waiter *waiter = arg;

	waiter->error = error;
	sem_post(&waiter->over);
}

static inline int waiter_wait(struct waiter *waiter)
{
	while (sem_wait(&waiter->over) != 0)
		continue; /* a signal */
	return waiter->error;
}

#endif
