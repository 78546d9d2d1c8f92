/* SPDX-License-Identifier: BSD-3-Clause */

/* The ways in which a request leaves the usual path: bulk, resumed, cancelled; and its end. */
#include "rpc/server/admit.h"
#include "rpc/server/dispatch.h"

static void on_memory_released(struct hold *hold)
{
	request_advance(container_of(hold, struct request, transfer.hold));
}

static void run_task(struct task *task)
{
	request_advance(container_of(task, struct request, task));
}

void request_init(struct request *request, struct shard *shard, struct handle_entry *handle)
{
	*request = (struct request){
		.handle = handle,
		.shard = shard,
		.transfer.hold.released = on_memory_released,
		.task.run = run_task,
	};
}

void request_receive(struct request *request, uint64_t start_by)
{
	request_move(request, REQUEST_RECEIVING);
	request->started = request->session->reactor->now;
	request->start_by = start_by;
	vector_init(&request->inbound, request->buffers.iov, request->payload_len);
	transfer_start(request);
}

void request_resume(struct request *request, const struct message *message)
{
	bool exposes = request->history.bulk && message->extension;

	request->shard->stats.duplicates++;
	if (request->history.on_link || request->state == REQUEST_ENDING)
		return;
	request->history.on_link = true;
	request->history.stalled_ticks = 0;
	if (exposes)
		transfer_note_exposure(request, message);
	if (request->state == REQUEST_KEPT) {
		request_move(request, REQUEST_REPLYING);
		transfer_set_state(request, TRANSFER_PARKED);
	}
	if (exposes && request->state == REQUEST_REPLYING)
		transfer_note_progress(request, message);
	if (request->transfer.state == TRANSFER_PARKED)
		request_advance(request);
}

void request_detach(struct request *request)
{
	request->history.on_link = request->history.owes_let_go = false;
	if (request->transfer.state != TRANSFER_IDLE)
		transfer_set_state(request, TRANSFER_PARKED);
}

/* Tells those who may have waited for a request to be free: a drain, a session, the lender. */
static OUT_OF_LINE void announce_freed(struct request *request)
{
	struct gyre_reactor *reactor = request->shard->reactor;
	gyre_done_fn on_released = request->reply.on_released;

	if (request->session->state != SESSION_UP || request->shard->state != SHARD_SERVING)
		session_on_request_freed(request->session);
	if (on_released) {
		request->reply.on_released = NULL;
		on_released(request->history.error, request->reply.released_arg);
		reactor->now = clock_now(); /* for the requests that follow in the same frame */
	}
}

/* The one end of a request. */
static ALWAYS_INLINE void free_request(struct request *request)
{
	request_move(request, REQUEST_FREE);
	if (unlikely(request->slot)) {
		request->slot->request = NULL;
		server_slot_fail(request->slot, request->history.error);
	}
	if (unlikely(request->task.queued))
		reactor_undefer(request->shard->reactor, &request->task);
	admit_release(&request->shard->admission, request);
	if (unlikely(request->session->state != SESSION_UP ||
		     request->shard->state != SHARD_SERVING || request->reply.on_released))
		announce_freed(request);
}

/* After an error the slot keeps the request until that is free, and only then says FAILURE. */
static ALWAYS_INLINE void begin_ending(struct request *request, int error)
{
	if (unlikely(request->transfer.state != TRANSFER_IDLE))
		transfer_set_state(request, TRANSFER_IDLE);
	request_move(request, REQUEST_ENDING);
	request->history.error = (int16_t)error;
	if (unlikely(error)) {
		request->history.stalled_ticks = 0;
	} else {
		request->slot->request = NULL;
		request->slot->state = SERVER_SLOT_DONE;
		request->slot = NULL;
	}
}

void request_end(struct request *request, int error)
{
	begin_ending(request, error);
	if (likely(request->transfer.hold.count == 0))
		free_request(request);
}

void request_fail(struct request *request, int error)
{
	begin_ending(request, error);
	request_advance_later(request);
}

void request_forget(struct request *request)
{
	struct server_slot *slot = request->slot;

	begin_ending(request, 0);
	slot->state = SERVER_SLOT_OPEN;
	if (likely(request->transfer.hold.count == 0))
		free_request(request);
}

static void finish_fetch(struct request *request, int error)
{
	request_move(request, REQUEST_RUNNING);
	request->on_fetched(error, request->fetched_arg);
}

static void on_payload_arrived(struct request *request)
{
	struct server_slot *slot = request->slot;
	struct shard *shard = request->shard;

	if (!transfer_check_payload(request))
		return;
	transfer_set_state(request, TRANSFER_IDLE);
	if (request->state == REQUEST_FETCHING) {
		finish_fetch(request, 0);
		return;
	}
	shard->reactor->now = clock_now();
	if (shard->reactor->now < request->start_by) {
		dispatch_handler(shard, slot, request, shard->reactor->now);
		/* Only a request whose payload was on its way can start during a drain. */
		shard_announce_drain(shard, request);
		return;
	}
	/* The payload may have taken until after the deadline, and only the client can tell. */
	shard->stats.expired += request->deadline <= shard->reactor->now;
	request_forget(request);
	server_slot_send_later(slot, MSG_INVITE);
}

void request_advance(struct request *request)
{
	if (request->transfer.hold.count > 0)
		return;
	if (request->state == REQUEST_ENDING) {
		free_request(request);
		return;
	}
	if (request->history.owes_let_go) {
		request->history.owes_let_go = false;
		server_slot_send_later(request->slot, MSG_LET_GO);
	}

	bool inbound = state_in(request->state, REQUEST_RECEIVING, REQUEST_FETCHING);

	/* A session that is ending has yet to cancel the request, so nothing starts in it. */
	if (inbound && request->history.error)
		finish_fetch(request, -ECANCELED);
	else if (!inbound || request->transfer.hold.moved < request->inbound.length)
		transfer_resume(request);
	else if (session_is_alive(request->session))
		on_payload_arrived(request);
}

void request_advance_later(struct request *request)
{
	reactor_defer(request->shard->reactor, &request->task);
}

void request_cancel(struct request *request, int error)
{
	if (request->history.error)
		return;
	if (!request_is_held(request)) {
		request_end(request, error);
		return;
	}
	request->history.error = (int16_t)error;
	request->history.stalled_ticks = 0;
	if (request->state == REQUEST_FETCHING) {
		transfer_set_state(request, TRANSFER_IDLE);
		request_advance_later(request);
	}
	if (request->on_cancel) {
		request->on_cancel(handle_of(request->handle), request->cancel_arg);
		request->shard->reactor->now = clock_now(); /* for the requests that follow */
	}
}

void request_verify(const struct request *request)
{
	bool transferring = request->transfer.state != TRANSFER_IDLE;
	bool held_by_link = request->transfer.hold.count > 0;

	assert(request->slot ? request->slot->request == request
			     : request->state == REQUEST_ENDING);
	switch (request->state) {
	case REQUEST_RESERVED:
	case REQUEST_RUNNING:
		assert(!transferring && !held_by_link);
		break;
	case REQUEST_RECEIVING:
	case REQUEST_REPLYING:
		assert(transferring && !request->history.error);
		break;
	case REQUEST_FETCHING:
		assert(transferring || held_by_link || request->task.queued ||
		       !session_is_alive(request->session));
		break;
	case REQUEST_KEPT:
		assert(!transferring && !request_may_rerun(request));
		break;
	default:
		assert(!transferring && (held_by_link || request->task.queued));
	}
}
