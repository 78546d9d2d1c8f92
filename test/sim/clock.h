/* SPDX-License-Identifier: BSD-3-Clause */

/* A process's clock, which has an offset and a pace of its own. */
#pragma once

#include "sim.h"

struct sim_clock {
	uint64_t offset;
	uint64_t gain; /* nanoseconds in each 2^20 of the simulator's */
};

struct sim_clock sim_clock_new(void);

/* What it reads now. */
uint64_t sim_clock_read(const struct sim_clock *clock);

/* The simulator's time at which it first shows that reading. NEVER stays NEVER. */
uint64_t sim_clock_reaches(const struct sim_clock *clock, uint64_t reading);
