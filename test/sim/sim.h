/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The simulator runs the real lib/rpc, reactors and pool in one thread. It replaces the clock, the
 * control thread, the random bytes and the transports, and one seed decides all that they do.
 *
 *   sim.c       chance, time, the trace, and the step that picks who acts next
 *   process.c   runtimes, their reactors, and their control threads
 *   clock.c     each process's clock
 *   presence.c  the signs by which one run of a server sees that another has ended
 *   net*.c      the transports
 *   loan.c      memory that is lent to the library
 *
 * The fuzzer uses those too. scenario.h describes what the simulator itself does with them.
 */
#pragma once

#include <inttypes.h>

#include <gyre/gyre.h>

#include "env/timer.h"

struct sim {
	uint64_t seed;
	uint64_t now;
	struct process *process; /* that is acting */
	const char *actor;
	uint64_t steps;
	bool tracing;
};

extern struct sim sim;

/* Forgets the last run, and all that it allocated. */
void sim_begin(uint64_t seed);

/* Lets one actor that is due take one step, after moving the clock on if none is. */
void sim_step(void);

/* Steps until the condition holds. A run that takes too long for that is stuck. */
#define sim_until(condition)                                                                       \
	while (!(condition)) {                                                                     \
		check(sim_has_time(), "progress", "still waiting for %s", #condition);             \
		sim_step();                                                                        \
	}

bool sim_has_time(void);

/* Steps until so much time has passed, or so many steps have. */
void sim_pass(uint64_t span, uint64_t steps);

/* Fires a timer that belongs to no process. */
void sim_after(struct timer *timer, uint64_t delay);

/* How an actor says, during sim_step(), that it could act from `due` on. */
void sim_offer(uint64_t due, gyre_fn act, void *arg);

/* Memory that lasts until the next run. Only the first clears it. */
void *sim_alloc(size_t size);
void *sim_alloc_raw(size_t size);

/* The bounds are included. A spread makes each order of magnitude as likely as the next. */
uint64_t chance_between(uint64_t low, uint64_t high);
uint64_t chance_spread(uint64_t low, uint64_t high);

static inline unsigned chance_below(unsigned limit)
{
	return (unsigned)chance_between(0, limit - 1);
}

/* Never, for odds of 0. */
static inline bool one_in(unsigned odds)
{
	return odds > 0 && chance_below(odds) == 0;
}

void sim_print(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void sim_fail(const char *promise, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#define trace(...) (sim.tracing ? sim_print(__VA_ARGS__) : (void)0)
#define check(condition, promise, ...)                                                             \
	(likely(condition) ? (void)0 : sim_fail(promise, __VA_ARGS__))

/* For a call into the library that has no reason to fail. */
#define must(call) check((call) == 0, "no stray error", "%s: %s", #call, gyre_last_error())
