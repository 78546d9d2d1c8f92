/* SPDX-License-Identifier: BSD-3-Clause */

/* A fixed number of threads that take jobs from lanes. Their jobs may block. */
#pragma once

#include "env/control.h"

struct workers;

/* One user's jobs, which starts as zeros. Lanes take turns, so a long one delays no other. */
struct worker_lane {
	struct job *first, *last;
	STAILQ_ENTRY(worker_lane) entry;
};

int workers_start(unsigned count, const cpu_set_t *cores, struct workers **workers);

/* Waits for the jobs that are left, and frees `workers`, which may be NULL. */
void workers_stop(struct workers *workers);

/* The rest is for any thread. */
void workers_post(struct workers *workers, struct worker_lane *lane, struct job *job);

/*
 * Whether any job is queued or running. If so, and `then` is not NULL, that is posted to `control`
 * when none is left.
 */
bool workers_are_busy(struct workers *workers, struct control *control, struct job *then);

/* Whether the calling thread is a worker. */
bool workers_own_thread(void);
