/* SPDX-License-Identifier: BSD-3-Clause */

/* Putting a reactor to sleep, and waking it. */
#include <sys/timerfd.h>
#include <unistd.h>

#include "env/epoll.h"
#include "reactor/reactor.h"

/*
 * Work that follows a pause of PAUSE_SPINS times `spin_ns` is probably isolated. So the reactor
 * spins for only `spin_ns` / SHORT_SPIN_DIVISOR, until STREAK_TURNS more turns have had work.
 */
#define PAUSE_SPINS        16U
#define STREAK_TURNS       3U
#define SHORT_SPIN_DIVISOR 4U

int sleep_init(struct gyre_reactor *reactor)
{
	struct sleep *sleep = &reactor->sleep;

	sleep->timerfd_due = NEVER;
	sleep->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (sleep->epoll < 0)
		return fail_errno("cannot create an epoll descriptor");
	sleep->timerfd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (sleep->timerfd < 0)
		return fail_errno("cannot create a timerfd");

	int error = epoll_change(sleep->epoll, sleep->timerfd, &sleep->timerfd_ready, 0, EPOLLIN);

	return error ? error
		     : epoll_change(sleep->epoll, reactor->shared.inbox.eventfd,
				    &sleep->eventfd_ready, 0, EPOLLIN);
}

void sleep_fini(struct gyre_reactor *reactor)
{
	if (reactor->sleep.timerfd >= 0)
		close(reactor->sleep.timerfd);
	if (reactor->sleep.epoll >= 0)
		close(reactor->sleep.epoll);
}

/* A timerfd that is too early stays: a needless turn is cheaper than a system call for each RPC. */
static void set_timerfd(struct sleep *sleep, uint64_t due, uint64_t now)
{
	struct itimerspec setting = { 0 };

	if (!sleep->timerfd_ready && sleep->timerfd_due <= due)
		return;
	if (due != NEVER) {
		setting.it_value.tv_sec = (time_t)((due - now) / GYRE_SEC);
		setting.it_value.tv_nsec = (long)((due - now) % GYRE_SEC);
	}
	timerfd_settime(sleep->timerfd, 0, &setting, NULL);
	sleep->timerfd_due = due;
	sleep->timerfd_ready = false;
}

OUT_OF_LINE bool sleep_has_spun_enough(struct gyre_reactor *reactor, bool worked)
{
	struct sleep *sleep = &reactor->sleep;
	uint64_t spin_ns = reactor->fixed.spin_ns;

	if (!worked)
		return time_between(reactor->worked_at, reactor->now) >=
		       (sleep->streak < STREAK_TURNS ? spin_ns / SHORT_SPIN_DIVISOR : spin_ns);
	if (time_between(sleep->busy_until, reactor->began) / PAUSE_SPINS > spin_ns)
		sleep->streak = 0;
	else if (sleep->streak < STREAK_TURNS)
		sleep->streak++;
	sleep->busy_until = reactor->now;
	return false;
}

static bool work_is_waiting(struct gyre_reactor *reactor)
{
	return reactor_has_deferred_work(reactor) || reactor->timers.due <= reactor->now ||
	       reactor_has_messages(reactor) || reactor_mode(reactor) == GYRE_MODE_POLL;
}

/* Arming a source polls it once more, which may run handlers, so this counts as a turn. */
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
	if (sleep->eventfd_ready) {
		inbox_clear_signal(&reactor->shared.inbox);
		sleep->eventfd_ready = false;
	}
	inbox_arm(&reactor->shared.inbox);
	if (work_is_waiting(reactor)) {
		inbox_disarm(&reactor->shared.inbox);
		return false;
	}
	set_timerfd(sleep, reactor->timers.due, reactor->now);
	sleep->asleep = true;
	reactor->counters.sleeps++;
	return true;
}

OUT_OF_LINE void sleep_end(struct gyre_reactor *reactor, int timeout_ms)
{
	sources_check(reactor, timeout_ms);
	inbox_disarm(&reactor->shared.inbox);
	reactor->sleep.asleep = false;
	reactor->sources.just_checked = true;
}

OUT_OF_LINE void sleep_note_backlog(struct gyre_reactor *reactor)
{
	reactor->needs_full_poll = true;
	if (reactor->sleep.asleep)
		sleep_stay_awake(reactor);
}

OUT_OF_LINE void sleep_stay_awake(struct gyre_reactor *reactor)
{
	if (reactor->sleep.eventfd_ready)
		return;
	inbox_signal(&reactor->shared.inbox);
	reactor->sleep.eventfd_ready = true;
}
