/* SPDX-License-Identifier: BSD-3-Clause */

/* A server on one reactor: joining, being chosen for links, and draining. */
#include <stdlib.h>

#include "env/clock.h"
#include "env/log.h"
#include "rpc/children.h"
#include "rpc/server/server.h"

/* The states in which only the application can end a request. */
#define HELD (REQUEST_HELD | STATES(REQUEST_BUFFER_HELD))

static const uint8_t shard_moves[SHARD_STATES] = {
	[SHARD_SERVING] = STATES(SHARD_DRAINING),
	[SHARD_DRAINING] = STATES(SHARD_UNLISTING),
	[SHARD_UNLISTING] = STATES(SHARD_UNLISTED),
	[SHARD_UNLISTED] = STATES(SHARD_LINGERING),
};

static void shard_move(struct shard *shard, enum shard_state to)
{
	STATE_MOVE(shard_state, shard, shard_moves, to);
}

uint32_t shard_count_requests(const struct shard *shard, unsigned states)
{
	uint32_t count = 0;

	for_each_request(request, &shard->admission)
		count += states >> request->state & 1;
	return count;
}

void shard_report_slow_handler(struct shard *shard, const struct request *request, uint64_t took)
{
	const struct method *method = request->method;
	char trace[TRACE_TEXT_BYTES];

	shard->stats.slow_handlers++;
	if (log_due(&shard->slow_logged_at, shard->reactor->now))
		log_line(GYRE_LOG_WARNING,
			 "the handler of method \"%s\" (%u) held its reactor for %.1f ms%s; move "
			 "slow "
			 "work off the reactor, and reply later",
			 method->name, method->number, (double)took / GYRE_MSEC,
			 trace_text(trace, request_trace_id(request)));
	/* The log's callback may have blocked, and the frame's next request is judged by this. */
	shard->reactor->now = clock_now();
}

static struct control *control_of(const struct shard *shard)
{
	return shard->server->config.gyre->control;
}

void shard_free(struct shard *shard)
{
	struct gyre_session *session;

	while ((session = LIST_FIRST(&shard->drain.sessions))) {
		LIST_REMOVE(session, entry);
		free(session);
	}
	access_fini_shard(shard);
	streams_fini(&shard->streams);
	admission_fini(&shard->admission);
	free(shard->method_stats);
	free(shard);
}

static void run_free(struct job *job)
{
	struct shard *shard = container_of(job, struct shard, shared.free);
	struct gyre_server *server = shard->server;
	bool reports = shard->state != SHARD_LINGERING;
	int error = shard->drain.error;
	/* A request that was abandoned may yet be in the hands, or the inbox, of another reactor.
	 */
	bool stays = shard->drain.abandoned;

	if (stays)
		SLIST_INSERT_HEAD(&server->control.abandoned, shard, abandoned_entry);
	else
		shard_free(shard);
	server_on_shard_news(server, error, reports, !stays);
}

static void run_report(struct job *job)
{
	server_on_shard_news(container_of(job, struct shard, shared.report)->server, -ETIMEDOUT,
			     true, false);
}

/* The one end of a shard. */
static void retire(struct shard *shard)
{
	struct gyre_reactor *reactor = shard->reactor;
	gyre_done_fn done = shard->shared.on_left;
	void *arg = shard->shared.left_arg;
	int error = shard->drain.error;

	shard->server->shared.by_reactor[reactor->fixed.index] = NULL;
	reactor_timer(reactor, &shard->drain.limit, NEVER);
	reactor_undefer(reactor, &shard->drain.review);
	reactor_timer(reactor, &shard->watch.tick, NEVER);
	admission_stop(&shard->admission);
	streams_stop(shard);
	shard->server->shared.shards--;
	component_remove(reactor, &shard->component, error);
	control_post(control_of(shard), &shard->shared.free);
	if (done)
		done(error, arg);
}

/* The time is up, and all that is left are requests that handlers hold. */
static void linger(struct shard *shard)
{
	gyre_done_fn done = shard->shared.on_left;

	shard_move(shard, SHARD_LINGERING);
	shard->shared.on_left = NULL;
	component_linger(shard->reactor, &shard->component);
	control_post(control_of(shard), &shard->shared.report);
	if (done)
		done(-ETIMEDOUT, shard->shared.left_arg);
}

/* A draining shard admits no request, so once no handler has work, none will. */
static void stop_working_if_done(struct shard *shard)
{
	struct succession *succession = &shard->server->shared.succession;

	if (!shard->drain.at_work || shard->drain.abandoned ||
	    shard_count_requests(shard, HELD | STATES(REQUEST_RECEIVING)) > 0)
		return;
	shard->drain.at_work = false;
	succession->stragglers -= shard->drain.overdue;
	succession_remove_worker(succession);
}

void shard_announce_drain(const struct shard *shard, struct request *request)
{
	const struct gyre_server_opts *opts = &shard->server->config.opts;
	struct gyre_request *handle = handle_unless_claimed(request->handle);

	if (!shard->drain.announced || !opts->on_drain || !request_is_held(request) || !handle ||
	    request->history.away || request->history.told_of_drain)
		return;
	request->history.told_of_drain = request->traits.contested = true;
	opts->on_drain(handle, opts->arg);
}

static void continue_draining(struct task *task)
{
	struct shard *shard = container_of(task, struct shard, drain.review);

	if (!shard->drain.announced) {
		shard->drain.announced = true;
		for_each_request(request, &shard->admission)
			shard_announce_drain(shard, request);
	}

	bool empty = LIST_EMPTY(&shard->sessions);

	stop_working_if_done(shard);
	if (shard->state == SHARD_DRAINING && (empty || shard->drain.overdue)) {
		shard_move(shard, SHARD_UNLISTING);
		control_post(control_of(shard), &shard->shared.unlist);
	} else if (state_in(shard->state, SHARD_UNLISTED, SHARD_LINGERING) && empty &&
		   LIST_EMPTY(&shard->responders)) {
		retire(shard);
	} else if (shard->state == SHARD_UNLISTED && shard_count_requests(shard, HELD) > 0 &&
		   shard_count_requests(shard, ~(HELD | STATES(REQUEST_FREE))) == 0) {
		linger(shard);
	}
}

static void run_unlist(struct job *job)
{
	struct shard *shard = container_of(job, struct shard, shared.unlist);

	shard->server->control.shards[shard->number] = NULL;
	reactor_post(shard->reactor, &shard->shared.unlisted);
}

/* Every link that was sent here has been announced by now, because jobs keep their order. */
static void run_unlisted(struct job *job)
{
	struct shard *shard = container_of(job, struct shard, shared.unlisted);

	shard_move(shard, SHARD_UNLISTED);
	responder_dismiss_all(shard);
	shard_review_drain(shard);
}

static void time_is_up(struct timer *timer)
{
	struct shard *shard = container_of(timer, struct shard, drain.limit);
	struct gyre_session *session;

	/* A reply in an open frame counts as kept, and must not go down with its link. */
	LIST_FOREACH(session, &shard->sessions, entry) {
		if (session->link)
			link_pump_early(session->link);
	}
	shard->drain.overdue = true;
	shard->server->shared.succession.stragglers += shard->drain.at_work;
	if (shard_count_requests(shard, ~STATES(REQUEST_FREE, REQUEST_KEPT)) > 0)
		shard->drain.error = -ETIMEDOUT;
	LIST_FOREACH(session, &shard->sessions, entry)
		session_end(session, -ESHUTDOWN);
	shard_review_drain(shard);
}

static void begin_draining(struct component *component, uint64_t deadline)
{
	struct shard *shard = container_of(component, struct shard, component);
	struct gyre_session *session;

	if (!shard->drain.overdue)
		reactor_timer_by(shard->reactor, &shard->drain.limit, deadline);
	if (shard->state != SHARD_SERVING)
		return;
	shard_move(shard, SHARD_DRAINING);
	shard->shared.draining = true;
	LIST_FOREACH(session, &shard->sessions, entry)
		session_drain(session);
	shard_review_drain(shard);
}

/* The runtime is stopping, so nobody will answer these any more. */
static void abandon_requests(struct component *component)
{
	struct shard *shard = container_of(component, struct shard, component);

	for_each_request(request, &shard->admission) {
		shard->drain.abandoned |= HELD >> request->state & 1;
		request_abandon(request);
	}
}

static void verify(struct component *component)
{
	const struct shard *shard = container_of(component, struct shard, component);
	const struct gyre_session *session;
	uint32_t alive = 0, waiting = 0;

	LIST_FOREACH(session, &shard->sessions, entry) {
		alive += session_is_alive(session);
		waiting += session_verify(session);
	}
	assert(alive == shard->stats.sessions && waiting == shard->admission.waiting);
	assert(shard->state == SHARD_SERVING || waiting == 0);
	admission_verify(&shard->admission);
	streams_verify(shard);
}

const struct component_type shard_type = {
	.stage = DRAIN_SERVERS,
	.drain = begin_draining,
	.abandon = abandon_requests,
	.verify = verify,
};

static void run_leave(struct job *job)
{
	struct shard *shard = container_of(job, struct shard, shared.leave);

	begin_draining(&shard->component, shard->shared.deadline);
}

void shard_ask_to_leave(struct shard *shard, uint64_t deadline)
{
	shard->shared.draining = true;
	shard->shared.deadline = MIN(shard->shared.deadline, deadline);
	reactor_post(shard->reactor, &shard->shared.leave);
}

static void run_join(struct job *job)
{
	struct shard *shard = container_of(job, struct shard, shared.join);

	component_add(shard->reactor, &shard->component);
}

int shard_new(struct gyre_server *server, struct gyre_reactor *reactor, int number)
{
	struct shard *shard = calloc(1, sizeof(*shard));

	if (!shard)
		return fail_errno("cannot allocate a shard");
	shard->server = server;
	shard->reactor = reactor;
	shard->number = number;
	shard->shared.deadline = NEVER;
	shard->drain.review.run = continue_draining;
	shard->shared.join.run = run_join;
	shard->shared.leave.run = run_leave;
	shard->shared.unlist.run = run_unlist;
	shard->shared.unlisted.run = run_unlisted;
	shard->shared.report.run = run_report;
	shard->shared.free.run = run_free;
	access_init_shard(shard);
	vacancy_init(&shard->vacancies);
	progress_init(&shard->watch);
	timer_init(&shard->drain.limit, time_is_up);
	shard->method_stats =
		calloc(server->config.opts.method_count + 1, sizeof(*shard->method_stats));

	int error = shard->method_stats ? admission_init(&shard->admission)
					: fail_errno("cannot allocate a shard's statistics");

	if (!error)
		error = streams_init(shard);
	if (!error)
		error = component_reserve(reactor, &shard->component, &shard_type);
	if (error) {
		shard_free(shard);
		return error;
	}
	server->control.shards[number] = shard;
	server->control.shard_limit = MAX(server->control.shard_limit, (unsigned)number + 1);
	shard->drain.at_work = true;
	server->shared.succession.workers++;
	server->shared.shards++;
	server->control.shards_alive++;
	server->control.shards_unreported++;
	server->shared.by_reactor[reactor->fixed.index] = shard;
	reactor_post(reactor, &shard->shared.join);
	return 0;
}

static struct shard *numbered(const struct gyre_server *server, int number)
{
	return number >= 0 && (unsigned)number < server->control.shard_limit
		       ? server->control.shards[number]
		       : NULL;
}

/*
 * Ranks a shard for a new link: the lowest gets it. A shard on another node than the link's counts
 * each session twice, and loses a tie. So a near shard takes up to twice as many, but no second
 * one while a far shard has none.
 */
static unsigned rank_for(const struct shard *shard, int arrival_node)
{
	unsigned load = shard->shared.load;
	bool far = arrival_node != GYRE_NODE_ANY && shard->reactor->cache.node != arrival_node;

	return 2 * (far ? 2 * load : load) + far;
}

static struct shard *least_loaded(const struct gyre_server *server, int arrival_node)
{
	struct shard *best = NULL;

	for (unsigned i = 0; i < server->control.shard_limit; i++) {
		struct shard *shard = server->control.shards[i];

		if (shard && !shard->shared.draining &&
		    (!best || rank_for(shard, arrival_node) < rank_for(best, arrival_node)))
			best = shard;
	}
	return best;
}

int shard_choose(struct gyre_server *server, const struct connect_request *request,
		 int arrival_node, struct shard **shard)
{
	/* A session goes back to its shard even if that is draining, so as to finish there. */
	*shard = request->incarnation == server->config.incarnation
			 ? numbered(server, request->home)
			 : NULL;
	if (*shard)
		return 0;
	*shard = request->shard < 0 ? least_loaded(server, arrival_node)
				    : numbered(server, request->shard);
	if (*shard && !(*shard)->shared.draining)
		return 0;
	if (request->shard < 0)
		return fail(-ESHUTDOWN, "no reactor serves it at present");
	return fail(-ENXIO, "it has no shard %d at present; name another, or GYRE_SHARD_ANY",
		    request->shard);
}
