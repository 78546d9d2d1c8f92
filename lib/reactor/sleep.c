/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How a reactor sleeps: on one epoll descriptor, which holds its bell, its alarm and its sources.
 */
#include "reactor/sleep.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "env/epoll.h"
#include "reactor/reactor.h"

#define EVENTS_MAX 64

/* Work after a pause of so many spins is most likely alone, until a streak of turns says not. */
#define PAUSE_SPINS  16U
#define STREAK_TURNS 3U
#define LONE_SHARE   4U /* of the spin */

int sleep_watch(struct gyre_reactor *reactor, int fd, void *tag, uint32_t before, uint32_t events)
{
	return epoll_change(reactor->sleep.epoll, fd, tag, before, events);
}

int sleep_init(struct gyre_reactor *reactor)
{
	struct sleep *sleep = &reactor->sleep;

	sleep->alarm_at = NEVER;
	sleep->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (sleep->epoll < 0)
		return fail_errno("cannot create an epoll descriptor");
	sleep->alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (sleep->alarm < 0)
		return fail_errno("cannot create a timerfd");

	int error = sleep_watch(reactor, sleep->alarm, &sleep->alarm_rang, 0, EPOLLIN);

	return error ? error
		     : sleep_watch(reactor, reactor->shared.inbox.bell, &sleep->bell_rang, 0,
				   EPOLLIN);
}

void sleep_fini(struct gyre_reactor *reactor)
{
	if (reactor->sleep.alarm >= 0)
		close(reactor->sleep.alarm);
	if (reactor->sleep.epoll >= 0)
		close(reactor->sleep.epoll);
}

OUT_OF_LINE void sleep_check(struct gyre_reactor *reactor, int timeout_ms)
{
	struct sleep *sleep = &reactor->sleep;
	struct epoll_event events[EVENTS_MAX];
	int count = epoll_wait(sleep->epoll, events, EVENTS_MAX, timeout_ms);

	reactor->sources.checked_at = reactor->now;
	for (int i = 0; i < count; i++) {
		void *tag = events[i].data.ptr;

		if (tag == &sleep->alarm_rang || tag == &sleep->bell_rang) {
			*(bool *)tag = true;
		} else if (tag) {
			((struct source *)tag)->signalled = true;
			source_heat(reactor, tag);
		}
	}
}

/* An alarm that is too early is left: one needless turn costs less than a system call per call. */
static void set_alarm(struct sleep *sleep, uint64_t due, uint64_t now)
{
	struct itimerspec setting = { 0 };

	if (!sleep->alarm_rang && sleep->alarm_at <= due)
		return;
	if (due != NEVER) {
		setting.it_value.tv_sec = (time_t)((due - now) / GYRE_SEC);
		setting.it_value.tv_nsec = (long)((due - now) % GYRE_SEC);
	}
	timerfd_settime(sleep->alarm, 0, &setting, NULL);
	sleep->alarm_at = due;
	sleep->alarm_rang = false;
}

OUT_OF_LINE bool sleep_has_spun_enough(struct gyre_reactor *reactor, bool worked)
{
	struct sleep *sleep = &reactor->sleep;
	uint64_t spin_ns = reactor->fixed.spin_ns;

	if (!worked)
		return time_between(reactor->worked_at, reactor->now) >=
		       (sleep->streak < STREAK_TURNS ? spin_ns / LONE_SHARE : spin_ns);
	if (time_between(sleep->busy_until, reactor->began) / PAUSE_SPINS > spin_ns)
		sleep->streak = 0;
	else if (sleep->streak < STREAK_TURNS)
		sleep->streak++;
	sleep->busy_until = reactor->now;
	return false;
}

static bool work_is_waiting(struct gyre_reactor *reactor)
{
	return !TAILQ_EMPTY(&reactor->tasks) || reactor->timers.due <= reactor->now ||
	       reactor_has_messages(reactor) || gyre_reactor_mode(reactor) == GYRE_MODE_POLL;
}

/* A source's last look may run handlers and callbacks, as a turn does. */
static bool arm_sources(struct gyre_reactor *reactor)
{
	reactor->in_turn = true;

	bool armed = sources_cool(reactor);

	reactor->in_turn = false;
	return armed;
}

OUT_OF_LINE bool sleep_begin(struct gyre_reactor *reactor)
{
	struct sleep *sleep = &reactor->sleep;

	if (work_is_waiting(reactor) || !arm_sources(reactor))
		return false;
	if (sleep->bell_rang) {
		inbox_silence(&reactor->shared.inbox);
		sleep->bell_rang = false;
	}
	inbox_arm(&reactor->shared.inbox);
	if (work_is_waiting(reactor)) {
		inbox_disarm(&reactor->shared.inbox);
		return false;
	}
	set_alarm(sleep, reactor->timers.due, reactor->now);
	sleep->asleep = true;
	reactor->counters.sleeps++;
	return true;
}

OUT_OF_LINE void sleep_end(struct gyre_reactor *reactor, int timeout_ms)
{
	sleep_check(reactor, timeout_ms);
	inbox_disarm(&reactor->shared.inbox);
	reactor->sleep.asleep = false;
	reactor->sleep.woke_for = reactor->counters.turns;
}

OUT_OF_LINE void sleep_stay_awake(struct gyre_reactor *reactor)
{
	if (reactor->sleep.bell_rang)
		return;
	inbox_ring(&reactor->shared.inbox);
	reactor->sleep.bell_rang = true;
}
