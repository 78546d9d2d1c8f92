/* SPDX-License-Identifier: BSD-3-Clause */

/* A fixed number of threads that take jobs from one queue. Their jobs may block. */
#pragma once

#include "env/control.h"

struct workers;

int workers_start(unsigned count, const cpu_set_t *cores, struct workers **workers);

/* Waits for the jobs that are left, and frees `workers`, which may be NULL. */
void workers_stop(struct workers *workers);

/* The rest is for any thread. */
void workers_post(struct workers *workers, struct job *job);

/*
 * Whether any job is queued or running. If so, and `then` is not NULL, that is posted to `control`
 * when none is left.
 */
bool workers_are_busy(struct workers *workers, struct control *control, struct job *then);

/* Whether the calling thread is a worker. */
bool workers_own_thread(void);
