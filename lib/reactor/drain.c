/* SPDX-License-Identifier: BSD-3-Clause */

/* Winding a reactor down, stage by stage, without knowing what runs on it. */
#include "reactor/drain.h"

#include "env/clock.h"
#include "reactor/reactor.h"

static struct gyre_reactor *reactor_of(struct drain *drain)
{
	return container_of(drain, struct gyre_reactor, drain);
}

bool drain_reached(struct gyre_reactor *reactor, enum drain_stage stage)
{
	for (enum drain_stage earlier = DRAIN_SERVERS; earlier <= stage; earlier++) {
		if (reactor->drain.tenants[earlier] > 0)
			return false;
	}
	return stage < DRAIN_CHANNELS || reactor->drain.links == 0;
}

static void begin_stage(struct drain *drain, enum drain_stage stage)
{
	struct tenant *tenant;

	drain->stage = stage;
	LIST_FOREACH(tenant, &drain->residents, entry) {
		if (tenant->stage == stage)
			tenant->drain(tenant, drain->deadline);
	}
	if (stage == DRAIN_CHANNELS)
		buffer_waits_end(reactor_of(drain));
	if (stage == DRAIN_MESSAGES)
		messages_end(reactor_of(drain));
	reactor_defer(reactor_of(drain), &drain->check);
}

static void check_stage(struct task *task)
{
	struct drain *drain = container_of(task, struct drain, check);
	gyre_done_fn done = drain->done;

	if (drain->stage == DRAIN_NOT || !drain_reached(reactor_of(drain), drain->stage))
		return;
	if (drain->stage < drain->last) {
		begin_stage(drain, drain->stage + 1);
	} else if (done) {
		drain->done = NULL;
		done(drain->error, drain->arg);
	}
}

static void open_latch(int error, void *arg)
{
	struct drain *drain = arg;

	drain->reported = error;
	latch_open(&drain->finished);
}

static void obey_order(struct job *job)
{
	struct drain *drain = container_of(job, struct drain, order);

	drain->last = drain->ordered;
	drain->deadline = drain->ordered_deadline;
	drain->done = open_latch;
	drain->arg = drain;
	begin_stage(drain, drain->ordered);
}

void drain_init(struct gyre_reactor *reactor)
{
	reactor->drain.check.run = check_stage;
	reactor->drain.order.run = obey_order;
}

void drain_order(struct gyre_reactor *reactor, enum drain_stage stage, uint64_t deadline)
{
	reactor->drain.ordered = stage;
	reactor->drain.ordered_deadline = deadline;
	latch_init(&reactor->drain.finished);
	reactor_post(reactor, &reactor->drain.order);
}

int drain_await(struct gyre_reactor *reactor)
{
	latch_wait(&reactor->drain.finished);
	return reactor->drain.reported;
}

int gyre_reactor_drain(struct gyre_reactor *reactor, uint64_t drain_ns, gyre_done_fn done,
		       void *arg)
{
	struct drain *drain = &reactor->drain;
	int error = reactor_check_host(reactor);

	if (error)
		return error;
	if (drain->stage != DRAIN_NOT)
		return fail(-EALREADY, "the reactor is being drained already");
	drain->last = DRAIN_CHANNELS;
	drain->deadline = time_after(clock_now(), drain_ns);
	drain->done = done;
	drain->arg = arg;
	begin_stage(drain, DRAIN_SERVERS);
	return 0;
}

int tenant_book(struct gyre_reactor *reactor, struct tenant *tenant)
{
	if (reactor->drain.stage >= tenant->stage)
		return fail(-ESHUTDOWN, "the reactor is being drained");
	reactor->drain.tenants[tenant->stage]++;
	return 0;
}

void tenant_enter(struct gyre_reactor *reactor, struct tenant *tenant)
{
	LIST_INSERT_HEAD(&reactor->drain.residents, tenant, entry);
	if (reactor->drain.stage >= tenant->stage)
		tenant->drain(tenant, reactor->drain.deadline);
}

static void note_departure(struct gyre_reactor *reactor, int error)
{
	if (reactor->drain.stage == DRAIN_NOT)
		return;
	if (error)
		reactor->drain.error = error;
	reactor_defer(reactor, &reactor->drain.check);
}

void tenant_linger(struct gyre_reactor *reactor, struct tenant *tenant)
{
	reactor->drain.tenants[tenant->stage]--;
	tenant->stage = DRAIN_ABANDON;
	reactor->drain.tenants[tenant->stage]++;
	note_departure(reactor, -ETIMEDOUT);
}

void tenant_leave(struct gyre_reactor *reactor, struct tenant *tenant, int error)
{
	LIST_REMOVE(tenant, entry);
	reactor->drain.tenants[tenant->stage]--;
	note_departure(reactor, error);
}

void drain_add_link(struct gyre_reactor *reactor)
{
	reactor->drain.links++;
}

void drain_remove_link(struct gyre_reactor *reactor)
{
	reactor->drain.links--;
	note_departure(reactor, 0);
}
