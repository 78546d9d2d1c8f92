/* SPDX-License-Identifier: BSD-3-Clause */

/* Draining: shutting down what runs on a reactor, stage by stage. */
#include "env/clock.h"
#include "reactor/reactor.h"

bool drain_reached(struct gyre_reactor *reactor, enum drain_stage stage)
{
	for (enum drain_stage earlier = DRAIN_SERVERS; earlier <= stage; earlier++) {
		if (reactor->shared.drain.components[earlier] > 0)
			return false;
	}
	return stage < DRAIN_CHANNELS || reactor->shared.drain.links == 0;
}

static void begin_stage(struct gyre_reactor *reactor, enum drain_stage stage)
{
	struct component *component;

	reactor->shared.drain.stage = stage;
	LIST_FOREACH(component, &reactor->components, entry) {
		if (component->stage == stage && stage == DRAIN_ABANDON)
			component->type->abandon(component);
		else if (component->stage == stage)
			component->type->drain(component, reactor->drain.deadline);
	}
	if (stage == DRAIN_CHANNELS)
		buffer_waits_end(reactor);
	if (stage == DRAIN_MESSAGES)
		messages_end(reactor);
	reactor_defer(reactor, &reactor->drain.check);
}

static void check_stage(struct task *task)
{
	struct gyre_reactor *reactor = container_of(task, struct gyre_reactor, drain.check);
	enum drain_stage stage = reactor->shared.drain.stage;
	struct drain *drain = &reactor->drain;
	gyre_done_fn done = drain->done;

	if (!drain_reached(reactor, stage))
		return;
	if (stage < drain->last) {
		begin_stage(reactor, stage + 1);
	} else if (done) {
		drain->done = NULL;
		done(drain->error, drain->arg);
	}
}

void drain_begin(struct gyre_reactor *reactor, enum drain_stage first, enum drain_stage last,
		 uint64_t deadline, gyre_done_fn done, void *arg)
{
	reactor->drain.last = last;
	reactor->drain.deadline = deadline;
	reactor->drain.done = done;
	reactor->drain.arg = arg;
	reactor->drain.check.run = check_stage;
	begin_stage(reactor, first);
}

int gyre_reactor_drain(struct gyre_reactor *reactor, uint64_t drain_ns, gyre_done_fn done,
		       void *arg)
{
	int error = reactor_check_host(reactor);

	if (error)
		return error;
	if (reactor->shared.drain.stage != DRAIN_NOT)
		return fail(-EALREADY, "the reactor is being drained already");
	drain_begin(reactor, DRAIN_SERVERS, DRAIN_CHANNELS, time_after(clock_now(), drain_ns), done,
		    arg);
	return 0;
}

void drain_recheck(struct gyre_reactor *reactor, int error)
{
	if (reactor->shared.drain.stage == DRAIN_NOT)
		return;
	if (error)
		reactor->drain.error = error;
	reactor_defer(reactor, &reactor->drain.check);
}

void drain_add_link(struct gyre_reactor *reactor)
{
	reactor->shared.drain.links++;
}

void drain_remove_link(struct gyre_reactor *reactor)
{
	reactor->shared.drain.links--;
	drain_recheck(reactor, 0);
}
