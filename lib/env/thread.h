/* SPDX-License-Identifier: BSD-3-Clause */

/* Gyre's own threads, and waiting for one. */
#pragma once

#include <pthread.h>
#include <sched.h>

#include "support/latch.h"

#define THREAD_SCRATCH_BYTES (68U << 10)

/* Memory of the calling thread's own, which its first call allocates and its end frees; or NULL. */
void *thread_scratch(void);

/* Starts a thread on `cores` that takes no signals. `name` has at most 15 characters. */
int thread_start(pthread_t *thread, const char *name, const cpu_set_t *cores,
		 void *(*body)(void *arg), void *arg);
