/* SPDX-License-Identifier: BSD-3-Clause */

/* A server on one reactor: joining, being chosen for links, and draining. */
#include <stdlib.h>

#include "rpc/server/server.h"

static struct control *control_of(const struct shard *shard)
{
	return shard->server->gyre->control;
}

static void shard_free(struct shard *shard)
{
	for (unsigned i = 0; i < GYRE_CLASSES; i++) {
		handles_release(shard->classes[i].handles);
		free(shard->classes[i].requests);
	}
	free(shard->method_stats);
	free(shard);
}

static void run_free(struct job *job)
{
	struct shard *shard = container_of(job, struct shard, free);
	struct gyre_server *server = shard->server;
	bool reported = shard->state == SHARD_REPORTED;
	int error = shard->error;

	shard_free(shard);
	if (reported)
		server_shard_freed(server);
	else
		server_shard_reported(server, error, true);
}

static void run_report(struct job *job)
{
	struct shard *shard = container_of(job, struct shard, report);

	server_shard_reported(shard->server, -ETIMEDOUT, false);
}

/* The one end of a shard. */
static void retire(struct shard *shard)
{
	struct gyre_reactor *reactor = shard->reactor;
	gyre_done_fn done = shard->left;
	void *arg = shard->left_arg;
	int error = shard->error;

	shard->server->by_reactor[reactor->fixed.index] = NULL;
	reactor_timer(reactor, &shard->limit, NEVER);
	reactor_undefer(reactor, &shard->chores);
	reactor_undefer(reactor, &shard->invite);
	buffer_wait_cancel(reactor, &shard->buffer_wait);
	component_remove(reactor, &shard->component, error);
	control_post(control_of(shard), &shard->free);
	if (done)
		done(error, arg);
}

/* The time is up, and all that is left are requests that handlers hold. */
static void linger(struct shard *shard)
{
	gyre_done_fn done = shard->left;

	shard->state = SHARD_REPORTED;
	shard->left = NULL;
	component_linger(shard->reactor, &shard->component);
	control_post(control_of(shard), &shard->report);
	if (done)
		done(-ETIMEDOUT, shard->left_arg);
}

/* A draining shard admits no request, so once this is false it stays so. */
static bool has_work_for_handlers(const struct shard *shard)
{
	for (const struct shard_class *set = shard->classes; set < shard->classes + GYRE_CLASSES;
	     set++) {
		for (uint32_t i = 0; i < set->used; i++) {
			const struct request *request = &set->requests[i];

			if (request_is_held(request) || request->state == REQUEST_RECEIVING)
				return true;
		}
	}
	return shard->abandoned;
}

static void stop_working(struct shard *shard)
{
	struct succession *succession = &shard->server->succession;

	shard->at_work = false;
	succession->stragglers -= shard->overdue;
	succession_remove_worker(succession);
}

static void continue_draining(struct shard *shard)
{
	bool empty = LIST_EMPTY(&shard->sessions);

	if (shard->at_work && !has_work_for_handlers(shard))
		stop_working(shard);
	if (shard->state == SHARD_DRAINING && (empty || shard->overdue)) {
		shard->state = SHARD_UNLISTING;
		control_post(control_of(shard), &shard->unlist);
	} else if (shard->state >= SHARD_UNLISTED && empty && LIST_EMPTY(&shard->greeters)) {
		retire(shard);
	} else if (shard->state == SHARD_UNLISTED && shard->counters.held > 0 &&
		   shard->counters.held == shard->counters.requests) {
		linger(shard);
	}
}

static void do_chores(struct task *task)
{
	struct shard *shard = container_of(task, struct shard, chores);
	struct request *request;

	while ((request = TAILQ_FIRST(&shard->ready))) {
		request_dequeue(request);
		request_advance(request);
	}
	if (shard->state != SHARD_SERVING)
		continue_draining(shard);
}

static void run_unlist(struct job *job)
{
	struct shard *shard = container_of(job, struct shard, unlist);

	shard->server->shards[shard->number] = NULL;
	reactor_post(shard->reactor, &shard->unlisted);
}

/* Every link that was sent here has been announced by now, because jobs keep their order. */
static void run_unlisted(struct job *job)
{
	struct shard *shard = container_of(job, struct shard, unlisted);

	shard->state = SHARD_UNLISTED;
	greeters_dismiss(shard);
	shard_defer_chores(shard);
}

static void time_is_up(struct timer *timer)
{
	struct shard *shard = container_of(timer, struct shard, limit);
	struct gyre_session *session;

	/* A reply in an open frame counts as kept, and must not go down with its link. */
	LIST_FOREACH(session, &shard->sessions, entry) {
		if (session->link)
			link_pump_early(session->link);
	}
	shard->overdue = true;
	shard->server->succession.stragglers += shard->at_work;
	if (shard->counters.requests > shard->counters.kept)
		shard->error = -ETIMEDOUT;
	LIST_FOREACH(session, &shard->sessions, entry)
		session_end(session, -ESHUTDOWN);
	shard_defer_chores(shard);
}

static void begin_draining(struct shard *shard, uint64_t deadline)
{
	struct gyre_session *session;

	if (!shard->overdue)
		reactor_timer_by(shard->reactor, &shard->limit, deadline);
	if (shard->state != SHARD_SERVING)
		return;
	shard->state = SHARD_DRAINING;
	shard->draining = true;
	LIST_FOREACH(session, &shard->sessions, entry)
		session_drain(session);
	shard_defer_chores(shard);
}

/* The runtime is stopping, so nobody will answer these any more. */
static void abandon_requests(struct shard *shard)
{
	for (struct shard_class *set = shard->classes; set < shard->classes + GYRE_CLASSES; set++) {
		for (uint32_t i = 0; i < set->used; i++) {
			if (set->requests[i].state != REQUEST_RUNNING)
				continue;
			shard->abandoned = true;
			gyre_reply(handle_of(set->requests[i].handle), NULL);
		}
	}
}

static void drain_with_reactor(struct component *component, uint64_t deadline)
{
	begin_draining(container_of(component, struct shard, component), deadline);
}

static void abandon_with_reactor(struct component *component)
{
	abandon_requests(container_of(component, struct shard, component));
}

const struct component_type shard_type = {
	.stage = DRAIN_SERVERS,
	.drain = drain_with_reactor,
	.abandon = abandon_with_reactor,
};

static void run_leave(struct job *job)
{
	struct shard *shard = container_of(job, struct shard, leave);

	begin_draining(shard, shard->deadline);
}

void shard_ask_to_leave(struct shard *shard, uint64_t deadline)
{
	shard->draining = true;
	shard->deadline = MIN(shard->deadline, deadline);
	reactor_post(shard->reactor, &shard->leave);
}

static void run_join(struct job *job)
{
	struct shard *shard = container_of(job, struct shard, join);

	component_add(shard->reactor, &shard->component);
}

/* The requests are not cleared, so that their pages stay untouched until they are needed. */
static int allocate_requests(struct shard *shard)
{
	const struct gyre_server *server = shard->server;
	uint32_t count = server->opts.max_requests;

	shard->method_stats = calloc(server->opts.method_count + 1, sizeof(*shard->method_stats));
	if (!shard->method_stats)
		return fail_errno("cannot allocate a shard's statistics");
	for (size_t i = 0; i < server->opts.method_count; i++) {
		struct shard_class *set = &shard->classes[server->methods[i].class_id];

		if (set->requests)
			continue;
		set->requests = aligned_alloc(CACHE_LINE, count * sizeof(*set->requests));
		if (!set->requests || handles_claim(&set->handles, count) != 0)
			return fail(-ENOMEM, "cannot allocate %u requests; lower max_requests",
				    count);
	}
	return 0;
}

int shard_new(struct gyre_server *server, struct gyre_reactor *reactor, int number)
{
	struct shard *shard = calloc(1, sizeof(*shard));

	if (!shard)
		return fail_errno("cannot allocate a shard");
	shard->server = server;
	shard->reactor = reactor;
	shard->number = number;
	shard->deadline = NEVER;
	shard->chores.run = do_chores;
	shard->join.run = run_join;
	shard->leave.run = run_leave;
	shard->unlist.run = run_unlist;
	shard->unlisted.run = run_unlisted;
	shard->report.run = run_report;
	shard->free.run = run_free;
	timer_init(&shard->limit, time_is_up);
	TAILQ_INIT(&shard->ready);
	lanes_init(shard);

	int error = allocate_requests(shard);

	if (!error)
		error = component_reserve(reactor, &shard->component, &shard_type);
	if (error) {
		shard_free(shard);
		return error;
	}
	server->shards[number] = shard;
	server->shard_limit = MAX(server->shard_limit, (unsigned)number + 1);
	shard->at_work = true;
	succession_add_worker(&server->succession);
	server->shards_alive++;
	server->shards_unreported++;
	server->by_reactor[reactor->fixed.index] = shard;
	reactor_post(reactor, &shard->join);
	return 0;
}

static struct shard *numbered(const struct gyre_server *server, int number)
{
	return number >= 0 && (unsigned)number < server->shard_limit ? server->shards[number]
								     : NULL;
}

static struct shard *least_loaded(const struct gyre_server *server)
{
	struct shard *best = NULL;

	for (unsigned i = 0; i < server->shard_limit; i++) {
		struct shard *shard = server->shards[i];

		if (shard && !shard->draining && (!best || shard->load < best->load))
			best = shard;
	}
	return best;
}

int shard_choose(struct gyre_server *server, const struct connect_request *request,
		 struct shard **shard)
{
	/* A session goes back to its shard even if that is draining, so as to finish there. */
	*shard = request->incarnation == server->incarnation ? numbered(server, request->home)
							     : NULL;
	if (*shard)
		return 0;
	*shard = request->shard < 0 ? least_loaded(server) : numbered(server, request->shard);
	if (*shard && !(*shard)->draining)
		return 0;
	if (request->shard < 0)
		return fail(-ESHUTDOWN, "no reactor serves it at present");
	return fail(-ENXIO, "it has no shard %d at present; name another, or GYRE_SHARD_ANY",
		    request->shard);
}
