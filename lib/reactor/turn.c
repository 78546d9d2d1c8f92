/* SPDX-License-Identifier: BSD-3-Clause */

/* The event loop: one turn, and the two ways of running turns, on Gyre's thread or the host's. */
#include <stdio.h>

#include "env/clock.h"
#include "env/cores.h"
#include "env/eal.h"
#include "reactor/reactor.h"

#define TIMER_BUDGET 64U
#define TASK_BUDGET  256U

/* With more hot sockets than this, an idle one is cooled at once. */
#define HOT_COSTLY_MAX 2U

/*
 * The rest of an idle turn costs as much as ten cheap polls, and a frame would wait for it. So an
 * only source is polled many times over, with checks for messages between, unless a timer is near.
 */
#define SPIN_POLLS       192U
#define SPIN_CHECK_EVERY 16U
#define SPIN_CLEAR_NS    (10 * GYRE_USEC)

static inline bool poll_hot(struct gyre_reactor *reactor, bool worked)
{
	for (struct source *source = TAILQ_FIRST(&reactor->sources.hot); source;) {
		if (source->ops->poll(source)) {
			source->worked = worked = true;
		} else if (unlikely(reactor->sources.hot_costly > HOT_COSTLY_MAX)) {
			source = source_cool_if_costly(reactor, source);
			continue;
		}
		source = TAILQ_NEXT(source, entry);
	}
	return worked;
}

static inline bool spin_on(struct gyre_reactor *reactor, struct source *source)
{
	bool (*poll)(struct source * source) = source->ops->poll;

	for (unsigned polls = 1; polls <= SPIN_POLLS; polls++) {
		if (poll(source))
			return source->worked = true;
		if (polls % SPIN_CHECK_EVERY == 0 && reactor_has_messages(reactor))
			break;
	}
	return false;
}

/* `may_spin`: the reactor has nothing else to do, and may poll one source many times over. */
static ALWAYS_INLINE bool poll_sources(struct gyre_reactor *reactor, bool may_spin, bool worked)
{
	struct source_set *set = &reactor->sources;

	if (unlikely(reactor->now >= set->review_at))
		sources_review(reactor);
	if (may_spin && set->hot_count == 1 && set->hot_costly == 0 &&
	    reactor->timers.due > reactor->now + SPIN_CLEAR_NS)
		return spin_on(reactor, TAILQ_FIRST(&set->hot));
	return poll_hot(reactor, worked);
}

static OUT_OF_LINE bool run_timers(struct gyre_reactor *reactor)
{
	reactor->now = clock_now();
	return timer_heap_run(&reactor->timers, reactor->began, TIMER_BUDGET);
}

/* The tasks include the flush of each link that has something to send. */
static OUT_OF_LINE bool run_tasks(struct gyre_reactor *reactor)
{
	tasks_run(&reactor->tasks, TASK_BUDGET);
	return true;
}

/*
 * Runs what has gathered since the last turn. Calls that a host started meanwhile are sent first,
 * so that the peer works while we poll; but not if a timer is due, which may be such a call's
 * deadline.
 */
static OUT_OF_LINE bool run_backlog(struct gyre_reactor *reactor, bool hosted)
{
	bool worked = hosted && !TAILQ_EMPTY(&reactor->tasks) &&
		      reactor->timers.due > reactor->began && run_tasks(reactor);

	if (reactor_has_messages(reactor))
		worked |= messages_run(reactor);
	reactor->now = clock_now();
	return worked;
}

static ALWAYS_INLINE bool turn(struct gyre_reactor *reactor, bool spinning, bool hosted)
{
	bool worked = false;

	reactor->now = reactor->began = clock_now();
	reactor->in_turn = true;

	if (unlikely(reactor_has_messages(reactor) || (hosted && !TAILQ_EMPTY(&reactor->tasks))))
		worked = run_backlog(reactor, hosted);
	worked = poll_sources(reactor,
			      spinning && !worked && TAILQ_EMPTY(&reactor->tasks) &&
				      TAILQ_EMPTY(&reactor->pollers),
			      worked);
	if (unlikely(reactor->timers.due <= reactor->began))
		worked |= run_timers(reactor);
	if (!TAILQ_EMPTY(&reactor->pollers))
		worked |= pollers_run(reactor);
	if (!TAILQ_EMPTY(&reactor->tasks))
		worked = run_tasks(reactor);

	reactor->in_turn = false;
	reactor->counters.turns++;
	if (VERIFY_EACH_TURN)
		reactor_verify(reactor);
	if (likely(worked)) {
		uint64_t now = clock_now();

		reactor->now = reactor->worked_at = now;
		reactor->counters.busy_ns += now - reactor->began;
	}
	return worked;
}

static inline bool wants_sleep(struct gyre_reactor *reactor, bool worked)
{
	enum gyre_mode mode = reactor_mode(reactor);

	if (likely(mode == GYRE_MODE_POLL))
		return false;
	if (mode == GYRE_MODE_ADAPTIVE)
		return sleep_has_spun_enough(reactor, worked);
	/* Arming shows whether a source has more work. A poller must run again to show that. */
	return !worked || TAILQ_EMPTY(&reactor->pollers);
}

static OUT_OF_LINE int refuse_poll(const struct gyre_reactor *reactor)
{
	int error = reactor_check_host(reactor);

	return error ? error : fail(-EDEADLK, "gyre_reactor_poll() was called from inside a turn");
}

/* Leaves the reactor's descriptor readable for as long as the host is to poll. Returns `worked`. */
static OUT_OF_LINE int set_descriptor(struct gyre_reactor *reactor, bool worked)
{
	if (!(wants_sleep(reactor, worked) && sleep_begin(reactor)) &&
	    !reactor->sleep.eventfd_ready)
		sleep_stay_awake(reactor);
	return worked;
}

int gyre_reactor_poll(struct gyre_reactor *reactor)
{
	/* This refuses the runtime's own reactors too: there the caller is always in a turn. */
	if (unlikely(!reactor_is_current(reactor) || reactor->in_turn))
		return refuse_poll(reactor);
	if (unlikely(reactor->sleep.asleep))
		sleep_end(reactor, 0);

	bool worked = turn(reactor, false, true);

	if (reactor_mode(reactor) == GYRE_MODE_POLL && likely(reactor->sleep.eventfd_ready))
		return worked;
	return set_descriptor(reactor, worked);
}

static void *reactor_main(void *arg)
{
	struct gyre_reactor *reactor = arg;

	reactor->shared.owner = reactor_caller(reactor);
	current_set_own(reactor);
	for (;;) {
		bool worked = turn(reactor, reactor_mode(reactor) != GYRE_MODE_EVENT, false);

		if (unlikely(reactor->stopping))
			break;
		if (wants_sleep(reactor, worked) && sleep_begin(reactor))
			sleep_end(reactor, -1);
	}
	reactor->shared.owner = NULL;
	return NULL;
}

static void stop(struct job *job)
{
	container_of(job, struct gyre_reactor, thread.stop)->stopping = true;
}

int turn_start_thread(struct gyre_reactor *reactor, int core)
{
	char name[16] = "gyre-reactor";
	cpu_set_t cores;

	if (core == GYRE_CORE_ANY) {
		cores_default(eal_is_the_hosts(), &cores);
	} else {
		CPU_ZERO(&cores);
		CPU_SET(core, &cores);
		snprintf(name, sizeof(name), "gyre-%u", (unsigned)core);
	}
	reactor->fixed.core = core;
	reactor->thread.stop.run = stop;

	int error = thread_start(&reactor->thread.id, name, &cores, reactor_main, reactor);

	reactor->thread.started = error == 0;
	return error;
}

void turn_stop_thread(struct gyre_reactor *reactor)
{
	if (!reactor->thread.started)
		return;
	reactor_post(reactor, &reactor->thread.stop);
	pthread_join(reactor->thread.id, NULL);
}
