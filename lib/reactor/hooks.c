/* SPDX-License-Identifier: BSD-3-Clause */

/* The application's timers and pollers. */
#include <stdlib.h>
#include <sys/epoll.h>

#include "env/clock.h"
#include "reactor/reactor.h"

struct gyre_timer {
	struct timer timer;
	struct gyre_reactor *reactor;
	uint64_t due; /* of the latest start or tick */
	uint64_t period;
	gyre_fn fn;
	void *arg;
	LIST_ENTRY(gyre_timer) entry;
};

struct gyre_poller {
	struct gyre_reactor *reactor;
	gyre_poller_fn fn;
	void *arg;
	int fd;
	TAILQ_ENTRY(gyre_poller) entry;
};

static void fire(struct timer *inner)
{
	struct gyre_timer *timer = container_of(inner, struct gyre_timer, timer);
	uint64_t now = timer->reactor->now;

	if (timer->period > 0) {
		/* It keeps its beat, but does not make up for ticks that a stall has cost. */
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

int gyre_poller_create(struct gyre_reactor *reactor, gyre_poller_fn fn, void *arg, int fd,
		       struct gyre_poller **result)
{
	int error = reactor_check(reactor);

	if (error)
		return error;
	if (!fn)
		return fail(-EINVAL, "a poller needs a function");

	struct gyre_poller *poller = malloc(sizeof(*poller));

	if (!poller)
		return fail_errno("cannot allocate a poller");
	error = fd >= 0 ? sleep_watch(reactor, fd, NULL, 0, EPOLLIN) : 0;
	if (error) {
		free(poller);
		return error;
	}
	*poller = (struct gyre_poller){ .reactor = reactor, .fn = fn, .arg = arg, .fd = fd };
	TAILQ_INSERT_TAIL(&reactor->pollers, poller, entry);
	reactor_keep_awake(reactor);
	*result = poller;
	return 0;
}

int gyre_poller_destroy(struct gyre_poller *poller)
{
	struct gyre_reactor *reactor = poller->reactor;
	int error = reactor_check(reactor);

	if (error)
		return error;
	if (reactor->next_poller == poller)
		reactor->next_poller = TAILQ_NEXT(poller, entry);
	if (poller->fd >= 0)
		sleep_watch(reactor, poller->fd, NULL, EPOLLIN, 0);
	TAILQ_REMOVE(&reactor->pollers, poller, entry);
	free(poller);
	return 0;
}

OUT_OF_LINE bool pollers_run(struct gyre_reactor *reactor)
{
	bool worked = false;

	/* The place in the list is the reactor's, so that a poller may destroy any poller. */
	for (struct gyre_poller *poller = TAILQ_FIRST(&reactor->pollers); poller;
	     poller = reactor->next_poller) {
		reactor->next_poller = TAILQ_NEXT(poller, entry);
		worked |= poller->fn(poller->arg);
	}
	return worked;
}

void hooks_free(struct gyre_reactor *reactor)
{
	struct gyre_poller *next_poller;
	struct gyre_timer *next_timer;

	for (struct gyre_poller *p = TAILQ_FIRST(&reactor->pollers); p; p = next_poller) {
		next_poller = TAILQ_NEXT(p, entry);
		free(p);
	}
	for (struct gyre_timer *t = LIST_FIRST(&reactor->application_timers); t; t = next_timer) {
		next_timer = LIST_NEXT(t, entry);
		free(t);
	}
}
