/* SPDX-License-Identifier: BSD-3-Clause */

/* Lets one thread block until another has done something for it. */
#pragma once

#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>

struct latch {
	sem_t semaphore;
	int error;
};

void latch_init(struct latch *latch);

/* Opens the latch with a result. It is a gyre_done_fn, whose argument is the latch. */
void latch_done(int error, void *latch);

static inline void latch_open(struct latch *latch)
{
	latch_done(0, latch);
}

/* Blocks until the latch is open, and returns its result. Only once after each latch_init(). */
int latch_wait(struct latch *latch);

/* As latch_wait(), for up to `ns`. After false the latch is still in use: it may yet be opened. */
bool latch_opens_within(struct latch *latch, uint64_t ns);
