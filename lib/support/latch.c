/* SPDX-License-Identifier: BSD-3-Clause */

/* A latch is a semaphore that is posted once. */
#include "latch.h"

#include <errno.h>
#include <time.h>

#define NS_PER_SEC 1000000000U

void latch_init(struct latch *latch)
{
	sem_init(&latch->semaphore, 0, 0);
}

void latch_done(int error, void *latch)
{
	((struct latch *)latch)->error = error;
	sem_post(&((struct latch *)latch)->semaphore);
}

int latch_wait(struct latch *latch)
{
	while (sem_wait(&latch->semaphore) != 0)
		continue; /* a signal has interrupted the wait */
	sem_destroy(&latch->semaphore);
	return latch->error;
}

/* The clock is the wall's, since ThreadSanitizer does not know sem_clockwait(). */
bool latch_opens_within(struct latch *latch, uint64_t ns)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	ns += (uint64_t)until.tv_nsec;
	until.tv_sec += (time_t)(ns / NS_PER_SEC);
	until.tv_nsec = (long)(ns % NS_PER_SEC);
	while (sem_timedwait(&latch->semaphore, &until) != 0) {
		if (errno != EINTR)
			return false;
	}
	sem_destroy(&latch->semaphore);
	return true;
}
