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

static ALWAYS_INLINE bool poll_hot(struct gyre_reactor *reactor, bool worked)
{
	struct source *source = TAILQ_FIRST(&reactor->sources.hot);

	if (unlikely(!source))
		return worked;
	do {
		if (likely(source->ops->poll(source))) {
			source->worked = worked = true;
		} else if (unlikely(reactor->sources.hot_costly > HOT_COSTLY_MAX)) {
			source = source_cool_if_costly(reactor, source);
			continue;
		}
		source = TAILQ_NEXT(source, entry);
	} while (source);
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

static ALWAYS_INLINE bool run_pollers(struct gyre_reactor *reactor, bool worked)
{
	/* `next_poller` lives in the reactor, so that destroying that poller can advance it. */
	for (struct gyre_poller *poller = TAILQ_FIRST(&reactor->pollers); poller;
	     poller = reactor->next_poller) {
		reactor->next_poller = TAILQ_NEXT(poller, entry);
		worked |= poller->fn(poller->arg);
	}
	return worked;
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

/* The tasks include the pump of each link whose owner has messages waiting. */
static OUT_OF_LINE void run_tasks(struct gyre_reactor *reactor)
{
	tasks_run(&reactor->tasks, TASK_BUDGET);
}

/* Runs the tasks and then the flushes. Returns whether the turn has done work, with these. */
static ALWAYS_INLINE bool run_deferred(struct gyre_reactor *reactor, bool worked)
{
	if (!TAILQ_EMPTY(&reactor->tasks)) {
		run_tasks(reactor);
		worked = true;
	}
	for (struct flush *flush; (flush = SLIST_FIRST(&reactor->flushes)); worked = true) {
		SLIST_REMOVE_HEAD(&reactor->flushes, entry);
		flush->run(flush);
	}
	return worked;
}

static ALWAYS_INLINE void begin_turn(struct gyre_reactor *reactor)
{
	reactor->now = reactor->began = clock_now();
	reactor->in_turn = true;
}

/*
 * Runs what has gathered since the last turn. Calls that a host started meanwhile are sent first,
 * so that the peer works while we poll; but not if a timer is due, which may be such a call's
 * deadline.
 */
static OUT_OF_LINE bool run_backlog(struct gyre_reactor *reactor, bool hosted)
{
	bool worked =
		hosted && reactor->timers.due > reactor->began && run_deferred(reactor, false);

	if (reactor_has_messages(reactor))
		worked |= messages_run(reactor);
	reactor->now = clock_now();
	return worked;
}

/* All of a turn that follows its backlog. Returns whether the turn has done work. */
static ALWAYS_INLINE bool finish_turn(struct gyre_reactor *reactor, bool spinning, bool worked)
{
	worked = poll_sources(reactor,
			      spinning && !worked && !reactor_has_deferred_work(reactor) &&
				      TAILQ_EMPTY(&reactor->pollers),
			      worked);
	if (unlikely(reactor->timers.due <= reactor->began))
		worked |= run_timers(reactor);
	worked = run_deferred(reactor, run_pollers(reactor, worked));

	reactor->in_turn = false;
	reactor->counters.turns++;
	if (VERIFY_EACH_TURN)
		reactor_verify(reactor);
	if (unlikely(!worked))
		return false;

	uint64_t took;

	reactor->now = reactor->worked_at = clock_now();
	if (likely(!__builtin_sub_overflow(reactor->now, reactor->began, &took)))
		reactor->counters.busy_ns += took;
	return true;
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

/* Leaves the reactor's descriptor readable for as long as the host is to poll. */
static void set_descriptor(struct gyre_reactor *reactor, bool worked)
{
	if (!(wants_sleep(reactor, worked) && sleep_begin(reactor)) &&
	    !reactor->sleep.eventfd_ready)
		sleep_stay_awake(reactor);
}

static OUT_OF_LINE int poll_fully(struct gyre_reactor *reactor)
{
	int error = reactor_check_host(reactor);

	if (error)
		return error;
	if (reactor->in_turn)
		return fail(-EDEADLK, "gyre_reactor_poll() was called from inside a turn");
	if (reactor->sleep.asleep)
		sleep_end(reactor, 0);
	begin_turn(reactor);

	bool has_backlog = reactor_has_messages(reactor) || reactor_has_deferred_work(reactor);
	bool worked = finish_turn(reactor, false, has_backlog && run_backlog(reactor, true));

	set_descriptor(reactor, worked);
	reactor->needs_full_poll = reactor->sleep.asleep || reactor_mode(reactor) != GYRE_MODE_POLL;
	return worked;
}

/*
 * In poll mode the descriptor stays readable, and a change of mode counts as a message. The
 * runtime's own reactors are refused by poll_fully(), since there the caller is always in a turn.
 */
int gyre_reactor_poll(struct gyre_reactor *reactor)
{
	if (unlikely(!reactor_is_current(reactor) || reactor->in_turn || reactor->needs_full_poll ||
		     reactor_has_messages(reactor)))
		return poll_fully(reactor);
	begin_turn(reactor);
	return finish_turn(reactor, false, false);
}

static void *reactor_main(void *arg)
{
	struct gyre_reactor *reactor = arg;

	reactor->shared.owner = reactor_caller(reactor);
	current_set_own(reactor);
	for (;;) {
		begin_turn(reactor);

		bool worked =
			unlikely(reactor_has_messages(reactor)) && run_backlog(reactor, false);

		worked = finish_turn(reactor, reactor_mode(reactor) != GYRE_MODE_EVENT, worked);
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
