/* SPDX-License-Identifier: BSD-3-Clause */

/* A latch is a semaphore that is posted once. */
#include "latch.h"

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
