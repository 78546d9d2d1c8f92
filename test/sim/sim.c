/* SPDX-License-Identifier: BSD-3-Clause */

/* Chance, time, the trace, and the step that picks who acts next. */
#include "sim.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <openssl/crypto.h>
#include <sanitizer/asan_interface.h>

#include "env/random.h"
#include "net.h"

#define ARENA_BYTES ((size_t)256 << 20)
#define STEPS_MAX   2000000U
#define TIME_MAX    (1800 * GYRE_SEC)

struct sim sim;

static uint64_t chance_state;
static struct timer_heap timers;

static struct {
	uint8_t *base;
	size_t used;
} arena;

/* The earliest offer so far. Each of those that tie for it is as likely to be the one. */
static struct choice {
	uint64_t due;
	unsigned ties;
	gyre_fn act;
	void *arg;
} choice;

/* SplitMix64. */
static uint64_t draw(void)
{
	uint64_t bits = chance_state += 0x9e3779b97f4a7c15U;

	bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
	bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
	return bits ^ (bits >> 31);
}

uint64_t chance_between(uint64_t low, uint64_t high)
{
	return low + (uint64_t)(((unsigned __int128)draw() * (high - low + 1)) >> 64);
}

uint64_t chance_spread(uint64_t low, uint64_t high)
{
	unsigned doublings = 63U - (unsigned)__builtin_clzll(high / low);
	uint64_t from = low << chance_below(doublings + 1);

	return chance_between(from, MIN(2 * from, high));
}

void random_fill(void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		((uint8_t *)bytes)[i] = (uint8_t)draw();
}

void *sim_alloc_raw(size_t size)
{
	void *memory = arena.base + arena.used;

	arena.used += RTE_ALIGN_CEIL(size, CACHE_LINE);
	check(arena.used <= ARENA_BYTES, "progress", "the run has used up the simulator's memory");
	return memory;
}

void *sim_alloc(size_t size)
{
	return memset(sim_alloc_raw(size), 0, size);
}

static void trace_log(enum gyre_log_level level, const char *line, void *arg)
{
	sim_print("log: %s", line);
}

void sim_begin(uint64_t seed)
{
	if (!arena.base) {
		/* The host's settings would change a handshake's length, and so a seed's run. */
		OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
		arena.base = aligned_alloc(PAGE_BYTES, ARENA_BYTES);
		check(arena.base, "no stray error", "cannot allocate the simulator's memory");
	}
	ASAN_UNPOISON_MEMORY_REGION(arena.base, arena.used);
	arena.used = 0;
	sim = (struct sim){ .seed = seed, .actor = "", .tracing = sim.tracing };
	chance_state = seed;
	chance_state = draw();
	timer_heap_init(&timers);
	net_begin();
	if (sim.tracing)
		gyre_log_set(trace_log, NULL, GYRE_LOG_NOTICE);
}

void sim_after(struct timer *timer, uint64_t delay)
{
	timer_heap_set(&timers, timer, time_after(sim.now, delay));
}

void sim_offer(uint64_t due, gyre_fn act, void *arg)
{
	due = MAX(due, sim.now);
	if (due > choice.due || due == NEVER)
		return;

	unsigned ties = due == choice.due ? choice.ties + 1 : 1;

	if (ties == 1 || one_in(ties))
		choice = (struct choice){ .due = due, .act = act, .arg = arg };
	choice.ties = ties;
}

static void fire_timer(void *unused)
{
	sim.actor = "";
	timer_heap_run(&timers, sim.now, 1);
}

void sim_step(void)
{
	choice = (struct choice){ .due = NEVER };
	sim_offer(timers.due, fire_timer, NULL);
	processes_offer();
	net_offer();
	check(choice.act, "progress", "nothing is left that could ever act");
	sim.now = choice.due;
	choice.act(choice.arg);
	sim.now += chance_between(20, 400);
	sim.steps++;
}

bool sim_has_time(void)
{
	return sim.steps < STEPS_MAX && sim.now < TIME_MAX;
}

static void ring(struct timer *timer)
{
}

void sim_pass(uint64_t span, uint64_t steps)
{
	static struct timer alarm;

	timer_init(&alarm, ring);
	sim_after(&alarm, span);
	sim_until(alarm.due == NEVER || steps-- == 0);
	sim_after(&alarm, NEVER);
}

void sim_print(const char *format, ...)
{
	va_list args;

	printf("%12.6f %-10s ", (double)sim.now / GYRE_SEC, sim.actor);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	fflush(stdout);
}

void sim_fail(const char *promise, const char *format, ...)
{
	va_list args;

	fprintf(stderr, "seed %" PRIu64 " breaks \"%s\" at %.6f s: ", sim.seed, promise,
		(double)sim.now / GYRE_SEC);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	abort();
}
