/* SPDX-License-Identifier: BSD-3-Clause */

/* The ways in which a request leaves the usual path: bulk, resumed, cancelled; and its end. */
#include "rpc/children.h"
#include "rpc/server/admit.h"
#include "rpc/server/dispatch.h"
#include "rpc/server/reply.h"

static void on_memory_released(struct hold *hold)
{
	request_advance(container_of(hold, struct request, transfer.hold));
}

static void run_task(struct task *task)
{
	request_advance(container_of(task, struct request, task));
}

void request_init(struct request *request, struct shard *shard, struct handle_entry *handle,
		  struct handle_entry *hold_handle)
{
	*request = (struct request){
		.handle = handle,
		.shard = shard,
		.keeping.handle = hold_handle,
		.transfer.hold.released = on_memory_released,
		.task.run = run_task,
	};
}

void request_receive(struct request *request)
{
	request_move(request, REQUEST_RECEIVING);
	request->started = request->session->reactor->now;
	request->inbound_at = 0;
	vector_init(&request->inbound, request->buffers.iov, request->payload_len);
	transfer_start(request);
}

/* The REQUEST that answers SIZE brings memory for a bulk reply, to a call that may have had none.
 */
static void note_reply_memory(struct request *request, const struct message *message)
{
	if (!(request->traits.wire_flags & WIRE_ANY_REPLY) ||
	    !state_in(request->state, REQUEST_REPLYING, REQUEST_KEPT) ||
	    request->reply.payload.length <= request->session->terms.eager_bytes)
		return;
	request->reply_max = message->header->reply_max;
	request->history.bulk |= message->extension != NULL;
}

void request_resume(struct request *request, const struct message *message)
{
	bool expected = !request->history.on_link && request->transfer.size_sent;

	request->shard->stats.duplicates += !expected;
	if (request->history.on_link || request->state == REQUEST_ENDING)
		return;
	request->history.on_link = true;
	request->history.stalled_ticks = 0;
	request->transfer.size_sent = false;
	note_reply_memory(request, message);

	bool exposes = request->history.bulk && message->extension;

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
	request->history.invalidates = false;
	if (request->transfer.state != TRANSFER_IDLE)
		transfer_set_state(request, TRANSFER_PARKED);
}

static void return_loan(struct request *request)
{
	struct gyre_reactor *reactor = request->shard->reactor;
	gyre_done_fn on_released = request->reply.on_released;

	if (on_released) {
		request->reply.on_released = NULL;
		on_released(request->history.error, request->reply.released_arg);
		reactor->now = clock_now(); /* for the requests that follow in the same frame */
	}
}

/* Tells those who may have waited for a request to be free: a drain, a session, the lender. */
static OUT_OF_LINE void announce_freed(struct request *request)
{
	if (request->session->state != SESSION_UP || request->shard->state != SHARD_SERVING)
		session_on_request_freed(request->session);
	return_loan(request);
}

/* Gives back the request's room. False if the request has to stay, since its buffer is held. */
static OUT_OF_LINE bool end_extras(struct request *request)
{
	if (request->room.charged)
		admission_give_back(&request->shard->admission, request->session,
				    &request->room.buffers);
	request->room.charged = false;
	if ((request->traits.extras & EXTRA_HELD) && !request->keeping.released) {
		request_move(request, REQUEST_BUFFER_HELD);
		shard_review_drain(request->shard);
		return_loan(request);
		return false;
	}
	request->traits.extras = 0;
	request->buffers.scarce &= request->buffers.need.count > 0; /* see reply_later() */
	return true;
}

/* The one end of a request. */
static ALWAYS_INLINE void free_request(struct request *request)
{
	if (unlikely(request->slot)) {
		request->slot->request = NULL;
		server_slot_fail(request->slot, request->history.error);
		request->slot = NULL;
	}
	if (unlikely(request->task.queued))
		reactor_undefer(request->shard->reactor, &request->task);
	if (unlikely(request->traits.extras) && !end_extras(request))
		return;
	request_move(request, REQUEST_FREE);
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

void request_start_over(struct request *request)
{
	struct server_slot *slot = request->slot;
	bool expects_answer = request->history.on_link;

	request_forget(request);
	if (expects_answer)
		server_slot_send_later(slot, MSG_INVITE);
}

static void on_payload_arrived(struct request *request)
{
	struct server_slot *slot = request->slot;
	struct shard *shard = request->shard;

	if (!transfer_check_payload(request))
		return;
	transfer_set_state(request, TRANSFER_IDLE);
	if (request->state == REQUEST_FETCHING) {
		fetch_finish(request, 0);
		return;
	}
	shard->reactor->now = clock_now();
	if (shard->reactor->now < request->start_by) {
		dispatch_handler(slot, request, shard->reactor->now);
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
	if (state_in(request->state, REQUEST_ENDING, REQUEST_BUFFER_HELD)) {
		free_request(request);
		return;
	}
	if (request->history.owes_let_go) {
		request->history.owes_let_go = false;
		server_slot_send_later(request->slot, MSG_LET_GO);
	}

	bool inbound = state_in(request->state, REQUEST_RECEIVING, REQUEST_FETCHING);

	/* A session that is ending has yet to cancel the request, so nothing starts in it. */
	if (request->state == REQUEST_AWAITING_ROOM && !request->room.queued)
		room_finish(request);
	else if (inbound && request->history.error)
		fetch_finish(request, -ECANCELED);
	else if (!inbound || request->transfer.hold.moved < request->inbound.length)
		transfer_resume(request);
	else if (session_is_alive(request->session))
		on_payload_arrived(request);
}

void request_advance_later(struct request *request)
{
	reactor_defer(request->shard->reactor, &request->task);
}

void request_announce_cancel(struct request *request)
{
	struct gyre_request *handle = handle_unless_claimed(request->handle);
	gyre_handler_fn on_cancel = request->on_cancel;

	if (!handle || !on_cancel || request->history.away)
		return;
	request->on_cancel = NULL;
	request->traits.contested = true;
	on_cancel(handle, request->cancel_arg);
	request->shard->reactor->now = clock_now(); /* for the requests that follow */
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

	const struct gyre_request *handle = handle_unless_claimed(request->handle);

	if (handle) {
		handle_cancel(handle);
		children_review_soon(request->shard->reactor);
	}
	if (request->state != REQUEST_RUNNING) {
		transfer_set_state(request, TRANSFER_IDLE);
		room_withdraw(request);
		request_advance_later(request);
	}
	request_announce_cancel(request);
}

void request_abandon(struct request *request)
{
	struct gyre_request *handle = handle_unless_claimed(request->handle);
	struct gyre_hold *hold = handle_unless_claimed(request->keeping.handle);

	if (request->state == REQUEST_RUNNING && handle && handle_claim(handle)) {
		if (!request->history.away) /* or else another reactor may be using it */
			request_release_context(request);
		handle_renew(request->handle);
		reply_run_hook(request, 0, request->history.error ?: -ESHUTDOWN);
		request_fail(request, request->history.error ?: -ESHUTDOWN);
	}
	if (request->state != REQUEST_FREE && hold)
		gyre_hold_release(hold);
}

void request_verify(const struct request *request)
{
	bool transferring = request->transfer.state != TRANSFER_IDLE;
	bool held_by_link = request->transfer.hold.count > 0;

	assert(request->slot ? request->slot->request == request
			     : state_in(request->state, REQUEST_ENDING, REQUEST_BUFFER_HELD));
	switch (request->state) {
	case REQUEST_RESERVED:
	case REQUEST_RUNNING:
		assert(!transferring && !held_by_link);
		break;
	case REQUEST_AWAITING_ROOM:
		assert(!transferring && !held_by_link &&
		       (request->room.queued || request->task.queued));
		break;
	case REQUEST_BUFFER_HELD:
		assert(!transferring && !held_by_link && !request->slot &&
		       request->keeping.released == request->task.queued);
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
