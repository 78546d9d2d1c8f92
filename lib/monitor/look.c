/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The command "look" posts a probe to every reactor. A probe returns with one slice of a snapshot,
 * and is posted again only when the client has taken all earlier text. If it times out, its reactor
 * is described as stalled, and the probe is abandoned until the reactor runs again or is destroyed.
 */
#include <stdlib.h>

#include "env/clock.h"
#include "monitor/monitor.h"

/* All of one reactor's slices together may take this many times the look's timeout. */
#define TIMEOUTS_IN_ALL 4U

struct probe {
	struct monitor *monitor;
	struct look *look; /* NULL once it is abandoned */
	struct gyre_reactor *reactor;
	LIST_ENTRY(probe) entry;
	struct job to_reactor, to_control;
	struct timer timeout;
	bool on_reactor; /* posted and not yet returned: the reactor owns `snapshot` meanwhile */
	bool cancelling; /* posted only to take the snapshot's bookmark off the reactor */
	uint64_t posted_at;
	uint64_t waited;  /* the time that all of its trips have taken */
	uint64_t longest; /* the time that its slowest trip took */
	struct snapshot snapshot;
};

static struct control *control_of(const struct probe *probe)
{
	return probe->monitor->gyre->control;
}

static void probe_free(struct probe *probe)
{
	control_timer(control_of(probe), &probe->timeout, NEVER);
	LIST_REMOVE(probe, entry);
	free(probe);
}

static void post_to_reactor(struct probe *probe)
{
	probe->on_reactor = true;
	probe->cancelling = !probe->look;
	probe->posted_at = clock_now();
	if (probe->look)
		control_timer(control_of(probe), &probe->timeout, probe->look->timeout_ns);
	reactor_post(probe->reactor, &probe->to_reactor);
}

static void run_on_reactor(struct job *job)
{
	struct probe *probe = container_of(job, struct probe, to_reactor);

	if (probe->cancelling)
		snapshot_finish(&probe->snapshot);
	else
		snapshot_continue(&probe->snapshot);
	control_post(control_of(probe), &probe->to_control);
}

static void move_to(struct probe *probe, struct probe_list *list)
{
	LIST_REMOVE(probe, entry);
	LIST_INSERT_HEAD(list, probe, entry);
}

static void abandon(struct probe *probe)
{
	probe->look = NULL;
	control_timer(control_of(probe), &probe->timeout, NEVER);
	move_to(probe, &probe->monitor->abandoned);
	if (probe->on_reactor)
		return;
	if (probe->snapshot.finished)
		probe_free(probe);
	else
		post_to_reactor(probe);
}

static void run_on_control(struct job *job)
{
	struct probe *probe = container_of(job, struct probe, to_control);
	uint64_t took = clock_now() - probe->posted_at;

	probe->on_reactor = false;
	if (!probe->look) {
		abandon(probe);
		return;
	}
	probe->waited += took;
	probe->longest = MAX(probe->longest, took);
	control_timer(control_of(probe), &probe->timeout, NEVER);
	move_to(probe, &probe->look->probes);
	probe->look->on_progress(probe->look);
}

static void on_timeout(struct timer *timer)
{
	struct probe *probe = container_of(timer, struct probe, timeout);
	struct look *look = probe->look;

	/* The probe has been sent back, and it is the control thread that was slow. */
	if (probe->to_control.posted)
		return;
	describe_stall(look->out, probe->reactor, clock_now() - probe->posted_at);
	abandon(probe);
	look->on_progress(look);
}

/* Whether abandoned probes show that a reactor is stalled. Another would only pile up there. */
static bool is_known_stalled(const struct look *look, const struct gyre_reactor *reactor,
			     uint64_t *delay)
{
	const struct probe *probe;
	unsigned count = 0;

	*delay = 0;
	LIST_FOREACH(probe, &look->monitor->abandoned, entry) {
		if (probe->reactor != reactor)
			continue;
		*delay = MAX(*delay, clock_now() - probe->posted_at);
		count++;
	}
	return *delay >= look->timeout_ns || count >= READERS_MAX;
}

static int probe_start(struct look *look, struct gyre_reactor *reactor)
{
	struct probe *probe = malloc(sizeof(*probe));

	if (!probe)
		return fail_errno("cannot allocate a probe");
	memset(probe, 0, offsetof(struct probe, snapshot));
	probe->monitor = look->monitor;
	probe->look = look;
	probe->reactor = reactor;
	probe->to_reactor.run = run_on_reactor;
	probe->to_control.run = run_on_control;
	timer_init(&probe->timeout, on_timeout);
	snapshot_init(&probe->snapshot, reactor);
	LIST_INSERT_HEAD(&look->probes, probe, entry);
	post_to_reactor(probe);
	return 0;
}

int look_begin(struct look *look)
{
	struct gyre *gyre = look->monitor->gyre;
	int error = 0;

	describe_runtime(look->out, gyre);
	for (unsigned i = 0; i < REACTORS_MAX && !error; i++) {
		uint64_t delay;

		if (!gyre->on_control.reactors[i])
			continue;
		if (is_known_stalled(look, gyre->on_control.reactors[i], &delay))
			describe_stall(look->out, gyre->on_control.reactors[i], delay);
		else
			error = probe_start(look, gyre->on_control.reactors[i]);
	}
	return error;
}

bool look_continue(struct look *look)
{
	struct probe *probe;

	LIST_FOREACH(probe, &look->probes, entry) {
		if (!probe->on_reactor)
			break;
	}
	if (!probe)
		return false;
	describe_notes(look->out, &probe->snapshot);
	if (!probe->snapshot.finished && probe->waited < TIMEOUTS_IN_ALL * look->timeout_ns) {
		post_to_reactor(probe);
		return true;
	}
	describe_reactor(look->out, &probe->snapshot, probe->longest);
	abandon(probe);
	return true;
}

void look_abandon(struct look *look)
{
	for (struct probe *next, *probe = LIST_FIRST(&look->probes); probe; probe = next) {
		next = LIST_NEXT(probe, entry);
		abandon(probe);
	}
}

/* Jobs run in order, so every probe that the reactor sent back has arrived by now. */
void look_free_probes(struct probe_list *list, const struct gyre_reactor *reactor)
{
	for (struct probe *next, *probe = LIST_FIRST(list); probe; probe = next) {
		next = LIST_NEXT(probe, entry);
		if (probe->reactor == reactor)
			probe_free(probe);
	}
}
