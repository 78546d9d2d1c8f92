/* SPDX-License-Identifier: BSD-3-Clause */

/* Deciding which sources are hot. */
#include "env/epoll.h"
#include "reactor/reactor.h"

/* Up to this many sources stay hot when idle, since polling them is cheaper than epoll_wait(). */
#define ALWAYS_HOT 8U
#define EVENTS_MAX 64

#define SWEEP_NS GYRE_MSEC
/*
 * Cold sources are checked in every turn once the reactor is idle. While it is busy a check delays
 * a call, so each one that finds nothing doubles the time to the next.
 */
#define CHECK_IDLE_NS    (20 * GYRE_USEC)
#define CHECK_GAP_MIN_NS (100 * GYRE_USEC)
#define CHECK_GAP_MAX_NS GYRE_MSEC

static void enter_hot(struct source_set *set, struct source *source)
{
	source->hot = true;
	source->worked = true;
	set->hot_count++;
	set->hot_costly += source->ops->costly;
	TAILQ_INSERT_TAIL(&set->hot, source, entry);
}

static void leave_hot(struct source_set *set, struct source *source)
{
	source->hot = source->steady = false;
	set->hot_count--;
	set->hot_costly -= source->ops->costly;
	TAILQ_REMOVE(&set->hot, source, entry);
}

static uint32_t wanted_events(const struct source *source)
{
	return EPOLLIN | (source->wants_output ? EPOLLOUT : 0);
}

static int watch(struct gyre_reactor *reactor, struct source *source, uint32_t events)
{
	int error = epoll_change(reactor->sleep.epoll, source->fd, source, source->events, events);

	if (!error)
		source->events = events;
	return error;
}

int source_add(struct gyre_reactor *reactor, struct source *source)
{
	int error = watch(reactor, source, wanted_events(source));

	if (!error)
		enter_hot(&reactor->sources, source);
	return error;
}

void source_remove(struct gyre_reactor *reactor, struct source *source)
{
	watch(reactor, source, 0);
	if (source->hot)
		leave_hot(&reactor->sources, source);
	else
		reactor->sources.cold_count--;
}

void source_heat(struct gyre_reactor *reactor, struct source *source)
{
	if (source->hot)
		return;
	reactor->sources.cold_count--;
	enter_hot(&reactor->sources, source);
}

static bool cool(struct gyre_reactor *reactor, struct source *source)
{
	if (!source->ops->arm(source) || watch(reactor, source, wanted_events(source)) != 0)
		return false;
	leave_hot(&reactor->sources, source);
	reactor->sources.cold_count++;
	reactor->sources.review_at = 0;
	return true;
}

bool sources_cool(struct gyre_reactor *reactor)
{
	struct source *source;

	while ((source = TAILQ_FIRST(&reactor->sources.hot))) {
		if (!cool(reactor, source))
			return false;
	}
	return true;
}

/*
 * Cools the sources that have been idle since the last sweep, if polling them delays others. A
 * socket that stayed hot is taken out of epoll, because the kernel pays for that on every packet.
 */
static void sweep(struct gyre_reactor *reactor)
{
	struct source_set *set = &reactor->sources;
	bool many = set->hot_count > ALWAYS_HOT;
	struct source *next;

	set->sweep_at = reactor->now + SWEEP_NS;
	for (struct source *source = TAILQ_FIRST(&set->hot); source; source = next) {
		next = TAILQ_NEXT(source, entry);
		if (!source->worked && (many || (source->ops->costly && set->hot_count > 1)))
			cool(reactor, source);
		else if (source->ops->costly && source->steady)
			watch(reactor, source, 0);
		source->worked = false;
		source->steady = source->hot;
	}
}

OUT_OF_LINE void sources_check(struct gyre_reactor *reactor, int timeout_ms)
{
	struct sleep *sleep = &reactor->sleep;
	struct epoll_event events[EVENTS_MAX];
	int count = epoll_wait(sleep->epoll, events, EVENTS_MAX, timeout_ms);

	reactor->sources.checked_at = reactor->now;
	for (int i = 0; i < count; i++) {
		void *tag = events[i].data.ptr;

		if (tag == &sleep->timerfd_ready || tag == &sleep->eventfd_ready) {
			*(bool *)tag = true;
		} else if (tag) {
			((struct source *)tag)->signalled = true;
			source_heat(reactor, tag);
		}
	}
}

static bool cold_check_is_due(const struct gyre_reactor *reactor)
{
	const struct source_set *set = &reactor->sources;

	return reactor->now >= reactor->worked_at + CHECK_IDLE_NS ||
	       reactor->now >= set->checked_at + set->check_gap ||
	       reactor->now < set->check_always_until;
}

static void check_cold_sources(struct gyre_reactor *reactor)
{
	struct source_set *set = &reactor->sources;
	unsigned cold_count = set->cold_count;

	sources_check(reactor, 0);
	if (set->cold_count < cold_count || set->check_gap == 0)
		set->check_gap = CHECK_GAP_MIN_NS;
	else
		set->check_gap = MIN(set->check_gap * 2, CHECK_GAP_MAX_NS);
}

OUT_OF_LINE void sources_review(struct gyre_reactor *reactor)
{
	struct source_set *set = &reactor->sources;

	if (reactor->now >= set->sweep_at) {
		sweep(reactor);
		pool_cache_follow(&reactor->cache);
	}
	if (set->cold_count > 0 && !set->just_checked && cold_check_is_due(reactor))
		check_cold_sources(reactor);
	set->just_checked = false;
	set->review_at = set->cold_count > 0 ? 0 : set->sweep_at;
}

OUT_OF_LINE struct source *source_cool_if_costly(struct gyre_reactor *reactor, struct source *idle)
{
	struct source *next = TAILQ_NEXT(idle, entry);

	if (idle->ops->costly) {
		cool(reactor, idle);
		reactor->sources.check_always_until = reactor->now + SWEEP_NS;
	}
	return next;
}
