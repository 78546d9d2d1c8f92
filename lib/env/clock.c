/* SPDX-License-Identifier: BSD-3-Clause */

/* The monotonic clock: the CPU's cycle counter, in nanoseconds. */
#include "env/clock.h"

#include <rte_cycles.h>

#include <gyre/base.h>

static uint64_t ns_per_cycle; /* with 32 bits of fraction */

void clock_calibrate(void)
{
	ns_per_cycle = (GYRE_SEC << 32) / rte_get_tsc_hz();
}

/* rte_rdtsc(), but one instruction shorter on x86-64. */
static inline uint64_t cycles(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	return rte_rdtsc();
#endif
}

uint64_t clock_now(void)
{
	return (uint64_t)(((unsigned __int128)cycles() * ns_per_cycle) >> 32);
}

uint64_t gyre_now(void)
{
	return clock_now();
}
