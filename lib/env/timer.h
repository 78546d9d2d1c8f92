/* SPDX-License-Identifier: BSD-3-Clause */

/* Timers in a pairing heap, which needs no memory but the timers themselves. */
#pragma once

#include "env/util.h"

struct timer {
	uint64_t due; /* NEVER while it is stopped */
	void (*fire)(struct timer *timer);
	struct timer *child;
	struct timer *next;
	struct timer *previous; /* the sibling before it, or the parent of a first child */
};

struct timer_heap {
	struct timer *root;
	uint64_t due; /* of the earliest timer, which is the root; NEVER if there is none */
};

static inline void timer_init(struct timer *timer, void (*fire)(struct timer *timer))
{
	*timer = (struct timer){ .due = NEVER, .fire = fire };
}

static inline void timer_heap_init(struct timer_heap *heap)
{
	*heap = (struct timer_heap){ .due = NEVER };
}

/* Starts or moves a timer; NEVER stops it. */
void timer_heap_set(struct timer_heap *heap, struct timer *timer, uint64_t due);

/* Fires up to `budget` timers that are due, each stopped first, and says whether there were any. */
bool timer_heap_run(struct timer_heap *heap, uint64_t now, unsigned budget);
