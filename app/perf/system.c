/* SPDX-License-Identifier: BSD-3-Clause */

/* What both ends of gyre-perf need from the operating system. */
#include "system.h"

#include "console.h"

#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#define CACHE_LINE 64

uint64_t system_unique(void)
{
	struct timespec time;
	uint64_t number;

	if (getrandom(&number, sizeof(number), GRND_NONBLOCK) == sizeof(number))
		return number;
	clock_gettime(CLOCK_REALTIME, &time);
	return ((uint64_t)time.tv_sec * GYRE_SEC + (uint64_t)time.tv_nsec) ^ (uint64_t)getpid()
										     << 40;
}

void system_raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

void *system_alloc(size_t count, size_t size)
{
	size_t bytes;
	void *memory;

	if (__builtin_mul_overflow(count, size, &bytes) ||
	    posix_memalign(&memory, CACHE_LINE, bytes))
		_exit(console_fail(EXIT_FAILURE, "out of memory; lower --depth or --connections"));
	return memset(memory, 0, bytes);
}
