/* SPDX-License-Identifier: BSD-3-Clause */

/* What both ends of gyre-perf need from the operating system. */
#ifndef PERF_SYSTEM_H
#define PERF_SYSTEM_H

#include <gyre/base.h>

#include <stdlib.h>
#include <time.h>

/* User and system time, over all threads of this process. */
static inline uint64_t system_cpu_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
	return (uint64_t)time.tv_sec * GYRE_SEC + (uint64_t)time.tv_nsec;
}

/*
 * A number that no other process is likely to draw. It is no secret, and never waits for entropy.
 */
uint64_t system_unique(void);

/* Lets the process open as many descriptors as its hard limit allows. */
void system_raise_file_limit(void);

/* Returns zeroed memory that starts on a cache line. Without any, it ends the program. */
void *system_alloc(size_t count, size_t size);

#endif
