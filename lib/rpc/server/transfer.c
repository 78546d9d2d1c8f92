/* SPDX-License-Identifier: BSD-3-Clause */

/* Moving a request's bulk payload in, or its reply out. */
#include "rpc/bulk.h"
#include "rpc/server/server_send.h"

/* Any transfer can be stopped, and any that is under way is parked when its link goes. */
#define HALTED STATES(TRANSFER_IDLE, TRANSFER_PARKED)

static const uint8_t transfer_moves[TRANSFER_STATES] = {
	[TRANSFER_IDLE] = HALTED,
	[TRANSFER_PARKED] = STATES(TRANSFER_MOVING, TRANSFER_REPLY_DUE) | HALTED,
	[TRANSFER_MOVING] = STATES(TRANSFER_WANTED, TRANSFER_READING, TRANSFER_REPLY_DUE) | HALTED,
	[TRANSFER_WANTED] = HALTED,
	[TRANSFER_READING] = HALTED,
	[TRANSFER_REPLY_DUE] = HALTED,
};

/* The queue that the transfer's state calls for, or NULL. */
static struct transfer_queue *queue_of(const struct request *request)
{
	struct transfer_queues *queues = &request->session->transfers;

	if (state_in(request->transfer.state, TRANSFER_WANTED, TRANSFER_READING))
		return &queues->arriving;
	if (request->transfer.state == TRANSFER_MOVING)
		return &queues->moving;
	return request->transfer.state == TRANSFER_REPLY_DUE ? &queues->replying : NULL;
}

void transfer_set_state(struct request *request, enum transfer_state to)
{
	struct transfer_queue *queue = queue_of(request);

	if (queue)
		TAILQ_REMOVE(queue, request, transfer.entry);
	STATE_MOVE(transfer_state, &request->transfer, transfer_moves, to);
	queue = queue_of(request);
	if (queue)
		TAILQ_INSERT_TAIL(queue, request, transfer.entry);
}

enum direction transfer_direction(const struct request *request)
{
	return request->state == REQUEST_REPLYING ? TO_CLIENT : TO_SERVER;
}

static struct vector *payload_of(struct request *request)
{
	return transfer_direction(request) == TO_CLIENT ? &request->reply.payload
							: &request->inbound;
}

uint32_t transfer_bytes_left(const struct request *request)
{
	if (transfer_direction(request) == TO_SERVER)
		return request->inbound.length - request->transfer.hold.moved;
	return request->reply.payload.length - request->transfer.issued;
}

static struct remote_segment *segments_of(const struct request *request)
{
	return buffers_bulk_page(&request->buffers, request->session->reactor->gyre)->segments;
}

void transfer_note_exposure(struct request *request, const struct message *message)
{
	const struct wire_extension *extension = message->extension;
	struct transfer *transfer = &request->transfer;
	const struct link *link = request->session->link;

	request->history.invalidates =
		link->replies_invalidate && link->remote &&
		extension->count[TO_SERVER] + extension->count[TO_CLIENT] > 0;
	if (request->history.invalidates)
		transfer->key = extension->segments[0].key;
	if (message->header->flags & WIRE_SUMMED) {
		transfer->summed = true;
		transfer->checksum = message->header->checksum;
	}
	transfer->once = message->header->flags & WIRE_ONCE;
	memcpy(transfer->segments, extension->count, sizeof(extension->count));
	memcpy(transfer->grains, extension->grain, sizeof(extension->grain));
	/* It may overlap, if the frame's buffer has become the request's. */
	memmove(segments_of(request), extension->segments,
		(size_t)(transfer->segments[0] + transfer->segments[1]) *
			sizeof(struct remote_segment));
}

static void rewind_payload(struct transfer *transfer)
{
	transfer->hold.moved = 0;
	transfer->one_sided = false;
}

void transfer_start(struct request *request)
{
	rewind_payload(&request->transfer);
	request->transfer.size_sent = false;
	request->history.stalled_ticks = 0;
	transfer_set_state(request, TRANSFER_PARKED);
	transfer_resume(request);
	progress_start(request->shard);
}

void transfer_note_progress(struct request *request, const struct message *message)
{
	struct transfer *transfer = &request->transfer;

	if (message->header->flags & WIRE_RECOUNT)
		rewind_payload(transfer);
	/* What the client has of an earlier run's reply is not part of this one. */
	if (!request->history.rerun)
		transfer->hold.moved =
			MAX(transfer->hold.moved,
			    MIN(message->extension->received, request->reply.payload.length));
}

/* A call that is half done goes before the uploads that have not begun, which would make it late.
 */
static void pass_new_uploads(struct request *request)
{
	struct transfer_queue *queue = queue_of(request);
	struct request *other;

	TAILQ_FOREACH(other, queue, transfer.entry) {
		if (transfer_direction(other) == TO_SERVER && other->transfer.issued == 0) {
			TAILQ_REMOVE(queue, request, transfer.entry);
			TAILQ_INSERT_BEFORE(other, request, transfer.entry);
			return;
		}
	}
}

/* Whether a bulk reply has to wait until the client has found memory for it. */
static bool lacks_memory(const struct request *request, const struct link *link)
{
	return request->reply.payload.length > MAX(request->reply_max, link->eager_bytes);
}

/* What comes in place is checked against the sum of the whole payload, so a range needs DATA. */
static bool may_read(const struct request *request)
{
	const struct transfer *transfer = &request->transfer;

	return !transfer->garbled &&
	       !(transfer->summed && request->inbound.length < request->payload_len);
}

static enum conduit_way conduit_way_of(const struct request *request)
{
	return transfer_direction(request) == TO_SERVER ? CONDUIT_IN : CONDUIT_OUT;
}

static struct chunk_memory memory_of(struct request *request)
{
	uint32_t start = transfer_direction(request) == TO_SERVER ? request->inbound_at : 0;

	return (struct chunk_memory){ payload_of(request), start, &request->transfer.hold };
}

/* Chooses how a transfer moves on this link, and for PATH_CONDUIT sets its grain. */
static enum transfer_path choose_path(struct request *request, struct link *link)
{
	struct transfer *transfer = &request->transfer;
	enum direction way = transfer_direction(request);

	if (way == TO_SERVER && !may_read(request))
		return PATH_FRAMES;
	if (transfer->segments[way] > 0 && link->remote &&
	    link->remote->segments(link, payload_of(request), way, UINT_MAX) > 0)
		return PATH_WINDOWS;
	if (transfer->grains[way] < GRAIN_MIN ||
	    link->reactor->now < request->session->conduits_shunned_until)
		return PATH_FRAMES;

	uint8_t own = conduit_grain(link, conduit_way_of(request), memory_of(request));

	transfer->grain = MIN(own, transfer->grains[way]);
	return own > 0 ? PATH_CONDUIT : PATH_FRAMES;
}

void transfer_resume(struct request *request)
{
	struct transfer *transfer = &request->transfer;
	struct link *link = request->session->link;
	enum direction way = transfer_direction(request);

	if (transfer->state != TRANSFER_PARKED || !request->history.on_link || !link ||
	    transfer->hold.count > 0)
		return;
	link_schedule(link);
	if (way == TO_CLIENT &&
	    (request->reply.payload.length <= link->eager_bytes || lacks_memory(request, link))) {
		transfer->issued = 0;
		transfer_set_state(request, TRANSFER_REPLY_DUE);
		return;
	}
	transfer->issued = transfer->hold.moved;
	transfer->path = choose_path(request, link);
	transfer_set_state(request, TRANSFER_MOVING);
	if (way == TO_CLIENT && request->inbound.length > link->eager_bytes)
		pass_new_uploads(request);
}

bool transfer_check_payload(struct request *request)
{
	struct transfer *transfer = &request->transfer;

	if (!transfer->one_sided || !transfer->summed ||
	    transfer->checksum == check_sum_vector(&request->inbound, 0, request->inbound.length))
		return true;
	transfer->garbled = true;
	rewind_payload(transfer);
	transfer_set_state(request, TRANSFER_PARKED);
	if (request->session->link)
		check_mismatch(request->session->link, "a call's payload");
	return false;
}

/* The client's memory from offset `at` of the payload, to the end of its segment; or length 0. */
static struct remote_segment remote_at(const struct request *request, uint32_t at)
{
	const uint8_t *counts = request->transfer.segments;
	const struct remote_segment *segment = segments_of(request);
	enum direction way = transfer_direction(request);

	if (way == TO_CLIENT)
		segment += counts[TO_SERVER];
	else
		at += request->inbound_at;
	for (unsigned i = 0; i < counts[way]; at -= segment[i++].length) {
		if (at < segment[i].length)
			return (struct remote_segment){ segment[i].address + at, segment[i].key,
							segment[i].length - at };
	}
	return (struct remote_segment){ 0 };
}

/*
 * Whether a transfer on PATH_CONDUIT has to wait for the conduit. The link's first such transfer
 * has it made. If it is late, or cannot be had, the transfer changes to frames.
 */
static bool awaits_conduit(struct transfer *transfer, struct link *link)
{
	struct conduit *conduit = &link->conduit;
	struct wire_header offer = { .type = MSG_CONDUIT, .args_len = sizeof(conduit->token) };

	if (conduit->state == CONDUIT_NONE && wire_send(link, offer, &conduit->token))
		conduit_await(link);
	if (state_in(conduit->state, CONDUIT_OPENING, CONDUIT_FAILED))
		transfer->path = PATH_FRAMES;
	return state_in(conduit->state, CONDUIT_NONE, CONDUIT_AWAITED);
}

/* The receives for a PULL are posted at once, and the message leaves only with the flush. */
static uint32_t move_through_conduit(struct request *request, struct link *link)
{
	struct transfer *transfer = &request->transfer;
	enum conduit_way way = conduit_way_of(request);
	struct chunk_memory memory = memory_of(request);
	struct chunk chunk = { memory.start + transfer->issued,
			       MIN(memory.vector->length - transfer->issued, BULK_QUANTUM),
			       transfer->grain };
	struct wire_header header =
		server_slot_header(request->slot, way == CONDUIT_IN ? MSG_PULL : MSG_PUSH);

	conduit_limit(link, way, &chunk);
	header.offset = chunk.offset;
	header.payload_len = chunk.length;
	header.grain = chunk.grain;
	if (chunk.length == 0 || !wire_send(link, header, NULL))
		return 0;
	transfer->one_sided = true;
	conduit_add(link, way, chunk, memory, way == CONDUIT_IN);
	return chunk.length;
}

/* Bytes count only without a hole before them, which a void piece would leave. */
void transfer_note_landed(struct link *link, struct hold *hold, uint32_t at, uint32_t length)
{
	if (hold && at == hold->moved)
		hold->moved += length;
	link_note_progress(link);
}

/* Starts the next chunk, and returns its length, or 0 if the link is full. */
static uint32_t move_chunk(struct request *request, struct link *link)
{
	struct transfer *transfer = &request->transfer;
	struct vector *payload = payload_of(request);
	uint32_t at = transfer->issued;

	if (transfer->path == PATH_CONDUIT)
		return move_through_conduit(request, link);
	if (transfer->path == PATH_FRAMES)
		return bulk_send(link, request->slot->index, request->slot->sequence, payload, at,
				 payload->length, &transfer->hold);

	struct remote_segment remote = remote_at(request, at);

	if (remote.length == 0) {
		wire_violation(link, "a call's memory is shorter than its payload");
		return 0;
	}
	transfer->one_sided = true;
	remote.length = MIN(remote.length, MIN(payload->length - at, BULK_QUANTUM));
	return link->remote->move(link, transfer_direction(request), payload, at, remote,
				  &transfer->hold);
}

static bool send_want(struct request *request, struct link *link)
{
	struct wire_header header = server_slot_header(request->slot, MSG_WANT);
	uint32_t end = request->inbound_at + request->inbound.length;

	header.offset = request->inbound_at + request->transfer.hold.moved;
	header.end = end < request->payload_len ? end : 0;
	if (!wire_send(link, header, NULL))
		return false;
	transfer_set_state(request, TRANSFER_WANTED);
	return true;
}

/* The reply then waits for the client's REQUEST, as it would after the loss of a link. */
static bool send_size(struct request *request, struct link *link)
{
	struct wire_header header = server_slot_header(request->slot, MSG_SIZE);

	header.payload_len = request->reply.payload.length;
	if (!wire_send(link, header, NULL))
		return false;
	request_detach(request);
	request->transfer.size_sent = true;
	return true;
}

static bool send_reply(struct request *request, struct link *link)
{
	struct gyre_session *session = request->session;
	uint32_t bytes = transfer_bytes_left(request) + sizeof(struct wire_header);
	/* The request may be free once its reply has been written. */
	bool invalidates = request->history.invalidates;
	uint32_t key = request->transfer.key;

	if (lacks_memory(request, link))
		return send_size(request, link);
	if (!server_send_reply(request, link, WIRE_IN_PUMP, request->reply.args_len,
			       request->reply.payload.length, false))
		return false;
	if (invalidates)
		link->remote->invalidate(link, key);
	progress_note_moved(session, TO_CLIENT, bytes);
	return true;
}

/* Has the transfers that are much shorter than this one, the first, go before it. */
static void let_short_ones_pass(struct request *request)
{
	struct transfer_queue *queue = queue_of(request);

	for (struct request *next, *other = TAILQ_NEXT(request, transfer.entry); other;
	     other = next) {
		next = TAILQ_NEXT(other, transfer.entry);
		if (transfer_direction(other) == transfer_direction(request) &&
		    !bulk_may_pass(transfer_bytes_left(other), transfer_bytes_left(request)))
			continue;
		TAILQ_REMOVE(queue, other, transfer.entry);
		TAILQ_INSERT_BEFORE(request, other, transfer.entry);
	}
}

/* Takes a transfer one step on, and adds what that cost. False if the link is full. */
static bool step(struct request *request, struct link *link, uint32_t *spent)
{
	struct transfer *transfer = &request->transfer;
	bool inbound = transfer_direction(request) == TO_SERVER;
	uint32_t length = payload_of(request)->length;
	uint32_t before = transfer->issued;

	if (transfer->path == PATH_CONDUIT && awaits_conduit(transfer, link))
		return false;
	if (inbound && transfer->path == PATH_FRAMES)
		return send_want(request, link);
	if (before < length) {
		transfer->issued += move_chunk(request, link);
		if (transfer->issued == before)
			return false;
	}
	progress_note_moved(request->session, transfer_direction(request),
			    transfer->issued - before);
	if (transfer->path == PATH_FRAMES)
		*spent += transfer->issued - before;
	if (transfer->issued < length) {
		if (bulk_quantum_spent(before, transfer->issued))
			let_short_ones_pass(request);
		return true;
	}
	transfer_set_state(request, inbound ? TRANSFER_READING : TRANSFER_REPLY_DUE);
	/* The reply need not wait: a link keeps its order, and a client waits for its conduit. */
	return inbound || send_reply(request, link);
}

/* If replies went out last, one chunk goes first and outside the budget: none can starve. */
OUT_OF_LINE void transfer_pump(struct transfer_queues *queues, struct link *link)
{
	struct request *request = TAILQ_FIRST(&queues->moving);
	uint32_t spent = 0;

	if (request && queues->passed_over && step(request, link, &(uint32_t){ 0 }))
		queues->passed_over = false;
	while ((request = TAILQ_FIRST(&queues->replying))) {
		if (!send_reply(request, link))
			return;
		queues->passed_over |= !TAILQ_EMPTY(&queues->moving);
	}
	while ((request = TAILQ_FIRST(&queues->moving)) && link->state == LINK_OPEN) {
		if (spent >= BULK_BUDGET) {
			link_schedule_next_turn(link);
			return;
		}
		if (!step(request, link, &spent))
			return;
		queues->passed_over = false;
	}
}

static uint32_t verify_queue(const struct transfer_queue *queue)
{
	const struct request *request;
	uint32_t count = 0;

	TAILQ_FOREACH(request, queue, transfer.entry) {
		assert(queue_of(request) == queue && request->history.on_link);
		count++;
	}
	return count;
}

uint32_t transfer_verify_queues(const struct transfer_queues *queues)
{
	return verify_queue(&queues->moving) + verify_queue(&queues->replying) +
	       verify_queue(&queues->arriving);
}
