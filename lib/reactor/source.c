/* SPDX-License-Identifier: BSD-3-Clause */

/* Polling the hot sources, and deciding which are hot. */
#include "reactor/source.h"

#include <sys/epoll.h>

#include "reactor/reactor.h"

/* So few sources are cheaper to poll than to watch. A reactor with no more makes no system call. */
#define ALWAYS_HOT        8U
#define ALWAYS_HOT_COSTLY 2U

/*
 * The rest of an idle turn costs as much as ten cheap polls, and a frame would wait for it. So a
 * lone source is polled many times over, with a glance at the mail between, unless a timer is near.
 */
#define LINGER_POLLS    192U
#define LINGER_GLANCE   16U
#define LINGER_CLEAR_NS (10 * GYRE_USEC)

#define SWEEP_NS GYRE_MSEC
/*
 * The cold ones are checked in every turn once the reactor is idle. While it is busy a check delays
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
	int error = sleep_watch(reactor, source->fd, source, source->events, events);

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
 * Cools the sources that have been idle since the last sweep, if they are in the others' way. A
 * socket that has been hot for all of that time leaves epoll, which costs each packet a callback.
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

static bool cold_ones_due(const struct gyre_reactor *reactor)
{
	const struct source_set *set = &reactor->sources;

	if (reactor->sleep.woke_for == reactor->counters.turns)
		return false;
	return reactor->now >= reactor->worked_at + CHECK_IDLE_NS ||
	       reactor->now >= set->checked_at + set->check_gap ||
	       reactor->now < set->crowded_until;
}

static void check_cold_ones(struct gyre_reactor *reactor)
{
	struct source_set *set = &reactor->sources;
	unsigned cold_count = set->cold_count;

	sleep_check(reactor, 0);
	if (set->cold_count < cold_count || set->check_gap == 0)
		set->check_gap = CHECK_GAP_MIN_NS;
	else
		set->check_gap = MIN(set->check_gap * 2, CHECK_GAP_MAX_NS);
}

static OUT_OF_LINE void review(struct gyre_reactor *reactor)
{
	struct source_set *set = &reactor->sources;

	if (reactor->now >= set->sweep_at)
		sweep(reactor);
	if (set->cold_count > 0 && cold_ones_due(reactor))
		check_cold_ones(reactor);
	set->review_at = set->cold_count > 0 ? 0 : set->sweep_at;
}

/* One epoll_wait() in each turn beats a system call for each idle socket. Returns the next one. */
static OUT_OF_LINE struct source *thin_crowd(struct gyre_reactor *reactor, struct source *idle)
{
	struct source *next = TAILQ_NEXT(idle, entry);

	if (idle->ops->costly) {
		cool(reactor, idle);
		reactor->sources.crowded_until = reactor->now + SWEEP_NS;
	}
	return next;
}

static inline bool poll_hot(struct gyre_reactor *reactor)
{
	bool worked = false;

	for (struct source *source = TAILQ_FIRST(&reactor->sources.hot); source;) {
		if (source->ops->poll(source)) {
			source->worked = worked = true;
		} else if (unlikely(reactor->sources.hot_costly > ALWAYS_HOT_COSTLY)) {
			source = thin_crowd(reactor, source);
			continue;
		}
		source = TAILQ_NEXT(source, entry);
	}
	return worked;
}

static inline bool linger(struct gyre_reactor *reactor, struct source *source)
{
	bool (*poll)(struct source * source) = source->ops->poll;

	for (unsigned polls = 1; polls <= LINGER_POLLS; polls++) {
		if (poll(source))
			return source->worked = true;
		if (polls % LINGER_GLANCE == 0 && reactor_has_messages(reactor))
			break;
	}
	return false;
}

ALWAYS_INLINE bool sources_poll(struct gyre_reactor *reactor, bool may_linger)
{
	struct source_set *set = &reactor->sources;

	if (unlikely(reactor->now >= set->review_at))
		review(reactor);
	if (may_linger && set->hot_count == 1 && set->hot_costly == 0 &&
	    reactor->timers.due > reactor->now + LINGER_CLEAR_NS)
		return linger(reactor, TAILQ_FIRST(&set->hot));
	return poll_hot(reactor);
}
