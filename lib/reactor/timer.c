/* SPDX-License-Identifier: BSD-3-Clause */

/* The application's timers. */
#include <stdlib.h>

#include "env/clock.h"
#include "reactor/reactor.h"

struct gyre_timer {
	struct timer timer;
	struct gyre_reactor *reactor;
	uint64_t due; /* when it fires next, or has just fired */
	uint64_t period;
	gyre_fn fn;
	void *arg;
	LIST_ENTRY(gyre_timer) entry;
};

static void fire(struct timer *inner)
{
	struct gyre_timer *timer = container_of(inner, struct gyre_timer, timer);
	uint64_t now = timer->reactor->now;

	if (timer->period > 0) {
		/* The period does not drift, but ticks that a stall has missed are skipped. */
		timer->due = time_after(timer->due, timer->period);
		if (timer->due <= now)
			timer->due = time_after(now, timer->period);
		reactor_timer(timer->reactor, inner, timer->due);
	}
	timer->fn(timer->arg);
}

int gyre_timer_create(struct gyre_reactor *reactor, gyre_fn fn, void *arg,
		      struct gyre_timer **result)
{
	int error = reactor_check(reactor);

	if (error)
		return error;
	if (!fn)
		return fail(-EINVAL, "a timer needs a function");

	struct gyre_timer *timer = malloc(sizeof(*timer));

	if (!timer)
		return fail_errno("cannot allocate a timer");
	*timer = (struct gyre_timer){ .reactor = reactor, .fn = fn, .arg = arg };
	timer_init(&timer->timer, fire);
	LIST_INSERT_HEAD(&reactor->application_timers, timer, entry);
	*result = timer;
	return 0;
}

int gyre_timer_start(struct gyre_timer *timer, uint64_t delay_ns, uint64_t period_ns)
{
	int error = reactor_check(timer->reactor);

	if (error)
		return error;
	timer->due = time_after(clock_now(), delay_ns);
	timer->period = period_ns;
	reactor_timer(timer->reactor, &timer->timer, timer->due);
	return 0;
}

int gyre_timer_stop(struct gyre_timer *timer)
{
	return gyre_timer_start(timer, NEVER, 0);
}

int gyre_timer_destroy(struct gyre_timer *timer)
{
	int error = gyre_timer_stop(timer);

	if (error)
		return error;
	LIST_REMOVE(timer, entry);
	free(timer);
	return 0;
}

void timers_free(struct gyre_reactor *reactor)
{
	struct gyre_timer *next;

	for (struct gyre_timer *timer = LIST_FIRST(&reactor->application_timers); timer;
	     timer = next) {
		next = LIST_NEXT(timer, entry);
		free(timer);
	}
}
