/* SPDX-License-Identifier: BSD-3-Clause */

/* Handing a request to another reactor or to a worker, and bringing it home. */
#include "env/clock.h"
#include "env/workers.h"
#include "rpc/server/reply.h"

static struct request *request_of(struct job *job)
{
	return container_of(job, struct request, travel.job);
}

static void prepare(struct request *request, void (*run)(struct job *job), travel_step step)
{
	request->travel.busy = true;
	request->traits.extras |= EXTRA_BUSY;
	request->travel.handle = handle_of(request->handle);
	request->travel.step = step;
	request->travel.job.run = run;
}

/* A runtime that stops may have taken the request away meanwhile. */
static void run_errand(struct job *job)
{
	struct request *request = request_of(job);

	if (handle_find(request->travel.handle))
		request->travel.step(request);
}

void travel_home(struct gyre_request *handle, travel_step step)
{
	struct request *request = handle_entry_of(handle)->object;

	request->travel.busy = true;
	request->travel.handle = handle;
	if (request_is_at_home(request)) {
		step(request);
		return;
	}
	prepare(request, run_errand, step);
	reactor_post(request->session->reactor, &request->travel.job);
}

/* Of a request that a stop has taken away, a step may use only what names its callback. */
static void run_callback(struct job *job)
{
	struct request *request = request_of(job);

	if (handle_find(request->travel.handle))
		request->traits.extras &= ~EXTRA_BUSY;
	request->travel.busy = false;
	request->travel.step(request);
}

static void post_to_workers(struct request *request)
{
	unsigned class_id = request->buffers.need.class_id;

	workers_post(request->shard->server->config.workers[class_id],
		     &request->session->worker_lanes[class_id], &request->travel.job);
}

void travel_back(struct request *request, travel_step step)
{
	struct travel *travel = &request->travel;

	prepare(request, run_callback, step);
	if (request->traits.extras & EXTRA_MOVED) {
		request->history.away = true;
		if (!travel->place) {
			post_to_workers(request);
			return;
		}
		if (message_post_job(travel->place, &travel->job) == 0)
			return;
	}
	run_callback(&travel->job);
}

static void arrive_abroad(struct request *request)
{
	request->travel.on_moved(request->travel.handle, request->travel.moved_arg);
}

/* The callbacks that had to wait for the request run behind that of the move. */
static void arrive_at_home(struct request *request)
{
	struct gyre_request *handle = request->travel.handle;

	request->history.away = false;
	request->traits.extras &= ~EXTRA_MOVED;
	request->travel.on_moved(handle, request->travel.moved_arg);
	if (handle_find(handle) && request->history.error)
		request_announce_cancel(request);
	if (handle_find(handle))
		shard_announce_drain(request->shard, request);
}

int gyre_request_move(struct gyre_request *handle, struct gyre_reactor *to, gyre_handler_fn fn,
		      void *arg)
{
	struct request *request = handle_find(handle);
	int error = request_check_running(request);

	if (error)
		return error;
	if (!fn || (to ? to->gyre != request->session->reactor->gyre : !request->method->blocking))
		return fail(-EINVAL, "a move needs a function, and a reactor of the same runtime");

	struct gyre_reactor *former_place = request->travel.place;
	uint8_t former_extras = request->traits.extras;
	bool leaves_home = request_is_at_home(request);

	prepare(request, run_callback,
		to == request->session->reactor ? arrive_at_home : arrive_abroad);
	request->traits.extras |= EXTRA_MOVED;
	request->travel.place = to;
	request->travel.on_moved = fn;
	request->travel.moved_arg = arg;
	if (to)
		error = message_post_job(to, &request->travel.job);
	else
		post_to_workers(request);
	if (error) {
		request->traits.extras = former_extras;
		request->travel.place = former_place;
		request->travel.busy = false;
	} else if (leaves_home) {
		request->history.away = true;
	}
	return error;
}

int gyre_request_park(struct gyre_request *handle, void **space)
{
	struct request *request = handle_find(handle);
	int error = request_check_running(request) ?: reactor_check(request->session->reactor);

	if (error)
		return error;
	request->history.parked = true;
	progress_watch(request->session);
	*space = request->user.parking;
	return 0;
}

/* The claim has kept any cancel from its handle, and may have kept on_drain from answering. */
static void wake_at_home(struct job *job)
{
	struct request *request = request_of(job);

	handle_unclaim(request->travel.handle);
	if (request->history.error)
		handle_cancel(request->travel.handle);
	request->history.parked = request->history.told_of_drain = false;
	request->on_cancel = NULL;
	arrive_at_home(request);
}

bool gyre_request_wake(struct gyre_request *handle, gyre_handler_fn fn, void *arg)
{
	if (!handle_claim(handle))
		return false;

	struct request *request = handle_entry_of(handle)->object;

	request->travel.handle = handle;
	request->travel.on_moved = fn;
	request->travel.moved_arg = arg;
	request->travel.job.run = wake_at_home;
	reactor_post(request->session->reactor, &request->travel.job);
	return true;
}

/* Back from the workers' queue: the handler has not run, and the client is to know that. */
static void turn_back(struct job *job)
{
	struct request *request = request_of(job);
	int error = request->history.error;

	handle_renew(request->handle);
	request->slot->ran = request->history.rerun;
	request->stats->calls--;
	reply_run_hook(request, 0, error ?: -ETIMEDOUT);
	shard_review_drain(request->shard);
	request->shard->stats.expired += request->deadline <= request->shard->reactor->now;
	if (error)
		request_fail(request, error);
	else
		request_start_over(request);
}

static void start_on_worker(struct request *request)
{
	struct gyre_request *handle = request->travel.handle;

	if (!handle_is_cancelled(handle) && clock_now() < request->start_by) {
		request->method->body(handle, request->method->arg);
	} else if (handle_claim(handle)) {
		request_release_context(request);
		request->travel.job.run = turn_back;
		reactor_post(request->session->reactor, &request->travel.job);
	}
}

void travel_to_handler(struct gyre_request *handle, void *arg)
{
	struct request *request = handle_find(handle);
	const struct gyre_server_opts *opts = &request->shard->server->config.opts;

	request->traits.extras |= EXTRA_HOOKED;
	if (opts->before_handler)
		opts->before_handler(handle, opts->arg);
	if (!handle_find(handle))
		return;
	if (!request->method->blocking) {
		request->method->body(handle, arg);
		return;
	}
	request->traits.extras |= EXTRA_MOVED;
	request->travel.place = NULL;
	travel_back(request, start_on_worker);
}
