/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The command "look" posts a query to every reactor. A query returns with one slice of a snapshot,
 * and is posted again only when the client has taken all earlier text. If it times out, its reactor
 * is described as stalled, and the query is abandoned until the reactor runs again or is destroyed.
 */
#include <stdlib.h>

#include "env/clock.h"
#include "monitor/monitor.h"

/* All of one reactor's slices together may take this many times the look's timeout. */
#define TIMEOUTS_IN_ALL 4U

struct query {
	struct monitor *monitor;
	struct look *look; /* NULL once it is abandoned */
	struct gyre_reactor *reactor;
	LIST_ENTRY(query) entry;
	struct job to_reactor, to_control;
	struct timer timeout;
	bool on_reactor; /* posted and not yet returned: the reactor owns `snapshot` meanwhile */
	bool cancelling; /* posted only to take the snapshot's bookmark off the reactor */
	uint64_t posted_at;
	uint64_t waited;  /* the time that all of its trips have taken */
	uint64_t longest; /* the time that its slowest trip took */
	struct snapshot snapshot;
};

static struct control *control_of(const struct query *query)
{
	return query->monitor->gyre->control;
}

static void query_free(struct query *query)
{
	control_timer(control_of(query), &query->timeout, NEVER);
	LIST_REMOVE(query, entry);
	free(query);
}

static void post_to_reactor(struct query *query)
{
	query->on_reactor = true;
	query->cancelling = !query->look;
	query->posted_at = clock_now();
	if (query->look)
		control_timer(control_of(query), &query->timeout, query->look->timeout_ns);
	reactor_post(query->reactor, &query->to_reactor);
}

static void run_on_reactor(struct job *job)
{
	struct query *query = container_of(job, struct query, to_reactor);

	if (query->cancelling)
		snapshot_finish(&query->snapshot);
	else
		snapshot_continue(&query->snapshot);
	control_post(control_of(query), &query->to_control);
}

static void abandon(struct query *query)
{
	if (query->look)
		query->look->unfinished--;
	query->look = NULL;
	control_timer(control_of(query), &query->timeout, NEVER);
	if (query->on_reactor)
		return;
	if (query->snapshot.finished)
		query_free(query);
	else
		post_to_reactor(query);
}

static void run_on_control(struct job *job)
{
	struct query *query = container_of(job, struct query, to_control);
	uint64_t took = clock_now() - query->posted_at;

	query->on_reactor = false;
	if (!query->look) {
		abandon(query);
		return;
	}
	query->waited += took;
	query->longest = MAX(query->longest, took);
	control_timer(control_of(query), &query->timeout, NEVER);
	query->look->on_progress(query->look);
}

static void on_timeout(struct timer *timer)
{
	struct query *query = container_of(timer, struct query, timeout);
	struct look *look = query->look;

	/* The query has been sent back, and it is the control thread that was slow. */
	if (query->to_control.posted)
		return;
	describe_stall(look->out, query->reactor, clock_now() - query->posted_at);
	abandon(query);
	look->on_progress(look);
}

/* Whether abandoned queries show that a reactor is stalled. Another would only pile up there. */
static bool is_known_stalled(const struct look *look, const struct gyre_reactor *reactor,
			     uint64_t *delay)
{
	const struct query *query;
	unsigned count = 0;

	*delay = 0;
	LIST_FOREACH(query, &look->monitor->queries, entry) {
		if (query->look || query->reactor != reactor)
			continue;
		*delay = MAX(*delay, clock_now() - query->posted_at);
		count++;
	}
	return *delay >= look->timeout_ns || count >= READERS_MAX;
}

static int query_start(struct look *look, struct gyre_reactor *reactor)
{
	struct query *query = malloc(sizeof(*query));

	if (!query)
		return fail_errno("cannot allocate a query");
	memset(query, 0, offsetof(struct query, snapshot));
	query->monitor = look->monitor;
	query->look = look;
	query->reactor = reactor;
	query->to_reactor.run = run_on_reactor;
	query->to_control.run = run_on_control;
	timer_init(&query->timeout, on_timeout);
	snapshot_init(&query->snapshot, reactor);
	LIST_INSERT_HEAD(&look->monitor->queries, query, entry);
	look->unfinished++;
	post_to_reactor(query);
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
			error = query_start(look, gyre->on_control.reactors[i]);
	}
	return error;
}

bool look_continue(struct look *look)
{
	struct query *query;

	LIST_FOREACH(query, &look->monitor->queries, entry) {
		if (query->look == look && !query->on_reactor)
			break;
	}
	if (!query)
		return false;
	describe_notes(look->out, &query->snapshot);
	if (!query->snapshot.finished && query->waited < TIMEOUTS_IN_ALL * look->timeout_ns) {
		post_to_reactor(query);
		return true;
	}
	describe_reactor(look->out, &query->snapshot, query->longest);
	abandon(query);
	return true;
}

void look_abandon(struct look *look)
{
	for (struct query *next, *query = LIST_FIRST(&look->monitor->queries); query;
	     query = next) {
		next = LIST_NEXT(query, entry);
		if (query->look == look)
			abandon(query);
	}
}

/* Jobs run in order, so every query that the reactor sent back has arrived by now. */
void look_forget_reactor(struct monitor *monitor, const struct gyre_reactor *reactor)
{
	struct look *looks[READERS_MAX]; /* each has at most one query for a reactor */
	unsigned count = 0;

	for (struct query *next, *query = LIST_FIRST(&monitor->queries); query; query = next) {
		next = LIST_NEXT(query, entry);
		if (query->reactor != reactor)
			continue;
		if (query->look)
			looks[count++] = query->look;
		query_free(query);
	}
	/* Not during the walk, because a look that goes on may free its other queries. */
	for (unsigned i = 0; i < count; i++) {
		looks[i]->unfinished--;
		looks[i]->on_progress(looks[i]);
	}
}
