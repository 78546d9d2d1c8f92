/* SPDX-License-Identifier: BSD-3-Clause */

/* An SPDK with no reactors: the test runs its spdk_threads, while it waits for a condition. */
#pragma once

#include <spdk/thread.h>

#include <gyre/spdk.h>

#include "fixture.h"

#define THREADS 3

/* The first is SPDK's application thread. Each polls as a test begins. */
extern struct spdk_thread *threads[THREADS];

/* Polls each once, and returns true. One in interrupt mode runs only what its descriptors wake. */
bool poll_threads(void);

#define SPIN(condition) AWAIT(poll_threads() && (condition))

/* Waits for the one run, and returns its error. */
int done_spin(struct done *done);

/* Gives something that must not happen the chance to. */
void spin_for(uint64_t ns);

void bdevs_start(void);
void bdevs_stop(void);
