/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Work that Gyre hands from one thread to another. A job is part of the object that it concerns,
 * so posting cannot fail, and no poster ever waits for another.
 */
#pragma once

#include <stdatomic.h>

#include "env/util.h"

struct job {
	struct job *next;
	void (*run)(struct job *job);
	atomic_bool posted; /* it is in an inbox, and has not started to run */
};

/* The jobs for one thread, which is called the owner. */
struct inbox {
	_Atomic(struct job *) newest; /* the top of the stack of jobs that have been posted */
	atomic_bool pending;  /* set for work of any kind, so that the owner polls one word */
	atomic_bool sleeping; /* the owner may be asleep, so a poster must signal `eventfd` */
	atomic_uint posters;  /* threads that are inside inbox_post() */
	int eventfd;          /* what the owner sleeps on */
	struct job *taken;    /* jobs that the owner has taken off the stack, oldest first */
};

int inbox_init(struct inbox *inbox);

/* Waits for posters first: a job can run, and lead here, while its poster is in inbox_post(). */
void inbox_fini(struct inbox *inbox);

/* Any thread. Jobs run in the order posted; posting one that has not yet started does nothing. */
void inbox_post(struct inbox *inbox, struct job *job);

/* Any thread, after it has made work visible: sets `pending`, and wakes an owner that sleeps. */
void inbox_wake(struct inbox *inbox);

/* The rest is for the owner alone. */

static inline bool inbox_empty(struct inbox *inbox)
{
	return !inbox->taken && !atomic_load_explicit(&inbox->newest, memory_order_relaxed);
}

static inline bool inbox_is_pending(struct inbox *inbox)
{
	return atomic_load_explicit(&inbox->pending, memory_order_relaxed);
}

/* Clear `pending` before looking for work, and set it again if any is left afterwards. */
static inline void inbox_set_pending(struct inbox *inbox, bool pending)
{
	atomic_exchange(&inbox->pending, pending);
}

/* Takes the jobs that have been posted, unless some are left over; and runs up to `budget`. */
void inbox_take(struct inbox *inbox);
void inbox_run(struct inbox *inbox, unsigned budget);

/* Arming asks posters to signal the eventfd. The owner must then look for work before it sleeps. */
void inbox_arm(struct inbox *inbox);
void inbox_disarm(struct inbox *inbox);

/* The first makes the eventfd readable, and the second undoes that. */
void inbox_signal(struct inbox *inbox);
void inbox_clear_signal(struct inbox *inbox);
