/* SPDX-License-Identifier: BSD-3-Clause */

/* What a reactor finds when it polls: frames, completions, credits, or the end of a link. */
#include <stdlib.h>

#include "net_internal.h"
#include "rpc/wire.h"

#define POLL_BUDGET 16U
#define STALE_BYTE  0xdd

static void trace_frame(const struct end *end, const struct frame *frame)
{
	static const char *const names[] = {
		"?",      "HELLO",    "CHALLENGE", "PROOF",   "WELCOME", "REFUSE",
		"PING",   "PONG",     "DATA",      "REQUEST", "CANCEL",  "ACK",
		"BYE",    "REPLY",    "FAILURE",   "WAIT",    "INVITE",  "WANT",
		"LET_GO", "DRAINING", "SETTLED",   "INQUIRY", "ENDED",   "SIZE",
		"LIST",   "NAMES",    "ITEM",      "END",     "READ",    "CLOSE",
		"CLOSED", "TLS",      "CONDUIT",   "PULL",    "PUSH",    "READY",
	};
	struct message message;

	for (size_t offset = 0; sim.tracing && wire_read(frame, &offset, &message);) {
		const struct wire_header *header = message.header;

		sim_print("link %u brings %s: slot %u.%u, flags %#x, payload %u, word %d, body %u",
			  end->connection->number,
			  names[header->type < RTE_DIM(names) ? header->type : 0], header->slot,
			  header->sequence, header->flags, header->payload_len, header->status,
			  frame->body_len);
	}
}

struct buffer *receive_exchange(struct link *base, struct buffer *buffer)
{
	struct sim_link *link = sim_link_of(base);
	struct buffer *full = link->landing;

	link->landing = buffer;
	return full;
}

/* Places the next part of a long body, and says whether that was the last. */
static bool place_part(struct link *link, struct packet *packet, const struct frame *frame)
{
	uint32_t left = packet->body_len - packet->taken;
	uint32_t length = one_in(3) ? left : (uint32_t)chance_between(1, left);
	uint32_t at;
	struct vector *place = link->events->place ? link->events->place(link, frame, &at) : NULL;
	uint8_t *part = packet->bytes + packet->head_len + packet->taken;

	/* It is read back, so that the sum is that of what the owner has. */
	if (place) {
		vector_write(place, at + packet->taken, part, length);
		vector_read(place, at + packet->taken, part, length);
	}
	packet->sum = check_sum(packet->sum, part, length);
	packet->taken += length;
	packet->placed += place ? length : 0;
	return length == left;
}

/* Lays a frame out as RDMA does, in a buffer that the receiver may take. */
static void land(struct sim_link *link, struct frame *frame)
{
	uint8_t *data = link->landing->data;

	if (frame->body)
		frame->body = memcpy(data, frame->body, frame->body_len);
	frame->head = memcpy(data + align8(frame->body_len), frame->head, frame->head_len);
}

static bool start_is_intact(struct link *link, const struct packet *packet)
{
	const struct frame claimed = {
		.head = packet->bytes,
		.head_len = packet->preamble.head_len,
		.body_len = packet->preamble.body_len,
	};

	return check_lengths(link, &packet->preamble.check, &claimed) &&
	       check_head(link, &packet->preamble.check, &claimed);
}

static bool body_is_intact(struct link *link, const struct packet *packet)
{
	uint32_t sum = packet->body_len > EAGER_MAX
			       ? packet->sum
			       : check_sum(0, packet->bytes + packet->head_len, packet->body_len);

	return check_body(link, &packet->preamble.check, sum);
}

/* Each of these two says whether the frame is now whole, and good. */
static bool take_sealed(struct link *link, struct packet *packet, struct frame *frame)
{
	return seal_check_lengths(link, &packet->seal) &&
	       seal_open_head(link, &packet->seal, packet->bytes) &&
	       seal_open_body(link, &packet->seal, packet->bytes + packet->head_len, frame);
}

static bool take_plain(struct end *end, struct packet *packet, struct frame *frame)
{
	struct link *link = &end->link->link;
	bool checked = link->checked && !packet->forged;

	if (checked && !start_is_intact(link, packet))
		return false;
	if (packet->body_len > EAGER_MAX && !place_part(link, packet, frame)) {
		link_note_progress(link);
		packet->arrives = sim.now + path_delay(end->path);
		connection_tempt(end->connection);
		return false;
	}
	frame->placed = packet->placed;
	if (packet->body_len > 0 && packet->body_len <= EAGER_MAX)
		frame->body = packet->bytes + packet->head_len;
	return !checked || body_is_intact(link, packet);
}

static void deliver(struct end *end)
{
	struct sim_link *link = end->link;
	struct packet *packet = STAILQ_FIRST(&end->arriving);
	const void *owner = link->link.owner;
	struct frame frame = {
		.head = packet->bytes,
		.head_len = packet->head_len,
		.body_len = packet->body_len,
	};

	/* Only a forgery can make one end seal its link before the other is ready. */
	check(packet->sealed == !!link->link.seal || net.forged, "the protocol",
	      "the ends of link %u differ on whether a frame is sealed", end->connection->number);
	if (packet->sealed && !link->link.seal) {
		link_fail(&link->link, -EBADMSG, "a sealed frame has come too soon");
		return;
	}
	if (packet->sealed ? !take_sealed(&link->link, packet, &frame)
			   : !take_plain(end, packet, &frame))
		return;
	check(!packet->damaged, "damage is noticed", "a frame of link %u passed its check",
	      end->connection->number);

	const struct window *closed = packet->closes ? window_close(link, packet->closes) : NULL;

	if (packet->closes && !closed)
		return;
	if (link->landing)
		land(link, &frame);
	STAILQ_REMOVE_HEAD(&end->arriving, entry);
	end->peer->credits += packet->has_credit;
	end->full_frames += frame.head_len == HEAD_MAX && frame.body_len >= link->link.eager_bytes;
	trace_frame(end, &frame);
	if (one_in(3))
		link->link.events->receive(&link->link, &frame);
	else if (link_deliver(&link->link, &frame))
		send_flush(&link->link);
	else if (one_in(2))
		link_pump_early(&link->link);
	check(!closed || !closed->hold || closed->key != packet->closes ||
		      !link_is_open(&link->link) || net.forged,
	      "a reply closes a window of its own call", "window %u of link %u", packet->closes,
	      end->connection->number);
	if (link->link.owner != owner && end == &end->connection->ends[TO_CLIENT])
		end_note_claim(end, packet);

	memset(link->landing ? link->landing->data : packet->bytes, STALE_BYTE,
	       frame.head_len + (frame.body ? frame.body_len : 0));
	free(packet);
}

static uint64_t frame_due(const struct end *end)
{
	const struct packet *packet = STAILQ_FIRST(&end->arriving);

	return packet ? if_it_passes(end, packet->arrives) : NEVER;
}

static bool is_unblocked(const struct end *end)
{
	return end->link->blocked && end->credits > 0 &&
	       end->link->op_count < end->path->queue_depth;
}

uint64_t receive_due(const struct end *end)
{
	uint64_t due = MIN(frame_due(end), send_completion_due(end->link));

	return is_unblocked(end) ? 0 : MIN(MIN(due, conduit_due(end)), end_learns_at(end));
}

/* Frames and completions come in either order. */
static bool poll_once(struct end *end)
{
	struct sim_link *link = end->link;
	bool completion = send_completion_due(link) <= sim.now;

	if (conduit_due(end) <= sim.now && (frame_due(end) > sim.now || one_in(2))) {
		conduit_poll(end);
	} else if (frame_due(end) <= sim.now && (!completion || one_in(2))) {
		deliver(end);
	} else if (completion) {
		send_complete(link);
	} else if (end_learns_at(end) <= sim.now) {
		end->learns_at = NEVER;
		link_fail(&link->link, -ECONNRESET, "link %u is over", end->connection->number);
	} else if (is_unblocked(end)) {
		link->blocked = false;
		link_schedule(&link->link);
	} else {
		return false;
	}
	return true;
}

bool receive_poll(struct end *end)
{
	unsigned done = 0;

	while (done < POLL_BUDGET && end->link->link.state == LINK_OPEN && poll_once(end))
		done++;
	return done > 0;
}
