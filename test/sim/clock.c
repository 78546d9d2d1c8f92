/* SPDX-License-Identifier: BSD-3-Clause */

/* The clocks. The library reads that of the process which is acting. */
#include "env/clock.h"

#include "process.h"
#include "rpc/wire.h"

#define GAIN_UNIT (UINT64_C(1) << 20)
/* The library assumes that two clocks drift apart by no more than this. */
#define GAIN_MAX (GAIN_UNIT / 64)
/* The stamp in a request starts again from 0 after so long. */
#define STAMP_PERIOD_NS (UINT64_C(1) << (32 + WIRE_TICK_SHIFT))

struct sim_clock sim_clock_new(void)
{
	struct sim_clock clock = { 0 };

	clock.gain = one_in(3) ? chance_between(0, GAIN_MAX) : chance_below(2) * GAIN_MAX;
	if (one_in(3))
		clock.offset = STAMP_PERIOD_NS - sim_clock_read(&clock) -
			       chance_spread(100 * GYRE_USEC, 4 * GYRE_SEC);
	else
		clock.offset = chance_spread(GYRE_SEC, 1000000 * GYRE_SEC);
	return clock;
}

uint64_t sim_clock_read(const struct sim_clock *clock)
{
	return clock->offset + sim.now + sim.now * clock->gain / GAIN_UNIT;
}

uint64_t sim_clock_reaches(const struct sim_clock *clock, uint64_t reading)
{
	uint64_t pace = GAIN_UNIT + clock->gain;
	uint64_t run = time_between(clock->offset, reading);

	if (reading == NEVER)
		return NEVER;
	return run / pace * GAIN_UNIT + (run % pace * GAIN_UNIT + pace - 1) / pace;
}

void clock_calibrate(void)
{
}

uint64_t clock_now(void)
{
	return sim.process ? sim_clock_read(&sim.process->clock) : sim.now;
}

uint64_t gyre_now(void)
{
	return clock_now();
}
