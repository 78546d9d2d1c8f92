/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A look sends a probe to every reactor. A probe comes back with one slice, and leaves again only
 * when the reader has taken the text before it. One that is late is given up: its reactor is
 * described as stalled, and the probe strays until the reactor runs again or is destroyed.
 */
#include <stdlib.h>

#include "env/clock.h"
#include "monitor/monitor.h"

/* How many times the reader's patience all of one reactor's slices may take together. */
#define PATIENCE_IN_ALL 4U

struct probe {
	struct monitor *monitor;
	struct reader *reader; /* NULL while it strays */
	struct gyre_reactor *reactor;
	LIST_ENTRY(probe) entry;
	struct job leave, come_back;
	struct timer patience;
	bool away;
	bool recalled; /* it has left only to fetch its bookmark */
	uint64_t left_at;
	uint64_t waited;
	uint64_t longest;
	struct survey survey; /* the reactor's, while the probe is away */
};

static struct control *control_of(const struct probe *probe)
{
	return probe->monitor->gyre->control;
}

static void probe_free(struct probe *probe)
{
	control_timer(control_of(probe), &probe->patience, NEVER);
	LIST_REMOVE(probe, entry);
	free(probe);
}

static void send_off(struct probe *probe)
{
	probe->away = true;
	probe->recalled = !probe->reader;
	probe->left_at = clock_now();
	if (probe->reader)
		control_timer(control_of(probe), &probe->patience, probe->reader->patience_ns);
	reactor_post(probe->reactor, &probe->leave);
}

static void run_on_reactor(struct job *job)
{
	struct probe *probe = container_of(job, struct probe, leave);

	if (probe->recalled)
		survey_finish(&probe->survey);
	else
		survey_continue(&probe->survey);
	control_post(control_of(probe), &probe->come_back);
}

static void move_to(struct probe *probe, struct probe_list *list)
{
	LIST_REMOVE(probe, entry);
	LIST_INSERT_HEAD(list, probe, entry);
}

static void give_up(struct probe *probe)
{
	probe->reader = NULL;
	control_timer(control_of(probe), &probe->patience, NEVER);
	move_to(probe, &probe->monitor->strays);
	if (probe->away)
		return;
	if (probe->survey.finished)
		probe_free(probe);
	else
		send_off(probe);
}

static void came_back(struct job *job)
{
	struct probe *probe = container_of(job, struct probe, come_back);
	uint64_t took = clock_now() - probe->left_at;

	probe->away = false;
	if (!probe->reader) {
		give_up(probe);
		return;
	}
	probe->waited += took;
	probe->longest = MAX(probe->longest, took);
	control_timer(control_of(probe), &probe->patience, NEVER);
	move_to(probe, &probe->reader->probes);
	reader_advance(probe->reader);
}

static void is_late(struct timer *timer)
{
	struct probe *probe = container_of(timer, struct probe, patience);
	struct reader *reader = probe->reader;

	/* If it was this thread that was held up, the probe is back and has yet to be heard. */
	if (probe->come_back.posted)
		return;
	describe_stall(reader->out, probe->reactor, clock_now() - probe->left_at);
	give_up(probe);
	reader_advance(reader);
}

/* Whether the strays show that a reactor is stalled. Asking it again would only add to them. */
static bool is_known_stalled(const struct reader *reader, const struct gyre_reactor *reactor,
			     uint64_t *delay)
{
	const struct probe *stray;
	unsigned count = 0;

	*delay = 0;
	LIST_FOREACH(stray, &reader->monitor->strays, entry) {
		if (stray->reactor != reactor)
			continue;
		*delay = MAX(*delay, clock_now() - stray->left_at);
		count++;
	}
	return *delay >= reader->patience_ns || count >= READERS_MAX;
}

static int probe_start(struct reader *reader, struct gyre_reactor *reactor)
{
	struct probe *probe = malloc(sizeof(*probe));

	if (!probe)
		return fail_errno("cannot allocate a probe");
	memset(probe, 0, offsetof(struct probe, survey));
	probe->monitor = reader->monitor;
	probe->reader = reader;
	probe->reactor = reactor;
	probe->leave.run = run_on_reactor;
	probe->come_back.run = came_back;
	timer_init(&probe->patience, is_late);
	survey_init(&probe->survey, reactor);
	LIST_INSERT_HEAD(&reader->probes, probe, entry);
	send_off(probe);
	return 0;
}

int look_begin(struct reader *reader)
{
	struct gyre *gyre = reader->monitor->gyre;
	int error = 0;

	describe_runtime(reader->out, gyre);
	for (unsigned i = 0; i < REACTORS_MAX && !error; i++) {
		uint64_t delay;

		if (!gyre->on_control.reactors[i])
			continue;
		if (is_known_stalled(reader, gyre->on_control.reactors[i], &delay))
			describe_stall(reader->out, gyre->on_control.reactors[i], delay);
		else
			error = probe_start(reader, gyre->on_control.reactors[i]);
	}
	return error;
}

bool look_continue(struct reader *reader)
{
	struct probe *probe;

	LIST_FOREACH(probe, &reader->probes, entry) {
		if (!probe->away)
			break;
	}
	if (!probe)
		return false;
	describe_notes(reader->out, &probe->survey);
	if (!probe->survey.finished && probe->waited < PATIENCE_IN_ALL * reader->patience_ns) {
		send_off(probe);
		return true;
	}
	describe_reactor(reader->out, &probe->survey, probe->longest);
	give_up(probe);
	return true;
}

void look_abandon(struct reader *reader)
{
	for (struct probe *next, *probe = LIST_FIRST(&reader->probes); probe; probe = next) {
		next = LIST_NEXT(probe, entry);
		give_up(probe);
	}
}

static void forget_probes(struct probe_list *list, const struct gyre_reactor *reactor)
{
	for (struct probe *next, *probe = LIST_FIRST(list); probe; probe = next) {
		next = LIST_NEXT(probe, entry);
		if (probe->reactor == reactor)
			probe_free(probe);
	}
}

/* Jobs keep their order, so whatever the reactor sent back has been heard by now. */
void looks_forget(struct monitor *monitor, struct gyre_reactor *reactor)
{
	struct reader *readers[READERS_MAX];
	struct reader *reader;
	unsigned count = 0;

	/* Advancing a reader frees it, or moves it in the list. */
	TAILQ_FOREACH(reader, &monitor->readers, entry)
		readers[count++] = reader;
	for (unsigned i = 0; i < count; i++) {
		forget_probes(&readers[i]->probes, reactor);
		reader_advance(readers[i]);
	}
	forget_probes(&monitor->strays, reactor);
}
