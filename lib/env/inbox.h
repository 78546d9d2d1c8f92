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
	atomic_bool posted;
};

struct inbox {
	_Atomic(struct job *) newest;
	atomic_bool flag;     /* raised for work of any kind, so that the owner polls one word */
	atomic_bool sleeping; /* the owner wants the bell rung */
	atomic_uint posters;  /* threads that are inside inbox_post() */
	int bell;             /* an eventfd */
	struct job *taken;    /* the owner's: jobs to run next, oldest first */
};

int inbox_init(struct inbox *inbox);

/* A job can run, and lead here, before its poster has woken the owner. So this waits for posters.
 */
void inbox_fini(struct inbox *inbox);

/* Any thread. Jobs run in the order posted; posting one that has not yet started does nothing. */
void inbox_post(struct inbox *inbox, struct job *job);

/* Any thread, after it has made work visible: raises the flag, and wakes an owner that sleeps. */
void inbox_wake(struct inbox *inbox);

/* The rest is the owner's. */

static inline bool inbox_empty(struct inbox *inbox)
{
	return !inbox->taken && !atomic_load_explicit(&inbox->newest, memory_order_relaxed);
}

static inline bool inbox_flag_is_up(struct inbox *inbox)
{
	return atomic_load_explicit(&inbox->flag, memory_order_relaxed);
}

/* Lower it before looking for the work, and raise it again for any that is left. */
static inline void inbox_set_flag(struct inbox *inbox, bool up)
{
	atomic_exchange(&inbox->flag, up);
}

void inbox_run(struct inbox *inbox, unsigned budget);

/* Asks to be woken. The owner then looks for work once more, before it sleeps. */
void inbox_arm(struct inbox *inbox);
void inbox_disarm(struct inbox *inbox);

void inbox_ring(struct inbox *inbox);
void inbox_silence(struct inbox *inbox);
