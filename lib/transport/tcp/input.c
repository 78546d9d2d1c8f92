/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reading frames. Short ones gather in the link's buffer; a long body goes straight to its place.
 */
#include "transport/tcp/internal.h"

#define PLACE_PIECES 32U
/* What is read beyond a long body: enough for the next one's head, and little of its body. */
#define LEAN_BYTES 256U

static inline struct frame frame_at(const struct input *in)
{
	const struct lengths *lengths = (const void *)(in->buffer + in->start);

	return (struct frame){
		.head = (const uint8_t *)(lengths + 1),
		.head_len = lengths->head_len,
		.body_len = lengths->body_len,
	};
}

static struct vector *ask_place(struct link *link, const struct frame *frame, uint32_t *at)
{
	return link->events->place ? link->events->place(link, frame, at) : NULL;
}

/* Moves the frame's head to the front of the buffer, and places what has come of its body. */
static void begin_streaming(struct tcp_link *link, const struct frame *frame)
{
	struct input *in = &link->in;
	uint32_t prefix = sizeof(struct lengths) + frame->head_len;
	uint32_t have = in->end - in->start - prefix;
	uint32_t at;
	struct vector *place = ask_place(&link->socket.link, frame, &at);

	if (place)
		vector_write(place, at, frame->head + frame->head_len, MIN(have, frame->body_len));
	memmove(in->buffer, in->buffer + in->start, prefix);
	in->start = 0;
	in->end = prefix;
	in->streamed = have;
	in->streaming = true;
}

/* Delivers the frames that are whole. */
static inline void deliver(struct tcp_link *link)
{
	struct link *base = &link->socket.link;
	struct input *in = &link->in;

	while (in->end - in->start >= sizeof(struct lengths) && likely(base->state == LINK_OPEN)) {
		struct frame frame = frame_at(in);
		uint32_t have = in->end - in->start - sizeof(struct lengths);

		if (unlikely(frame.head_len == 0 || frame.head_len > PACK_MAX ||
			     frame.head_len % 8 != 0 || frame.body_len > CHUNK_MAX)) {
			link_fail(base, -EPROTO, "the peer sent bytes that are no Gyre frame");
			return;
		}
		if (unlikely(have < frame.head_len + align8(frame.body_len))) {
			if (frame.body_len > EAGER_MAX && have >= frame.head_len)
				begin_streaming(link, &frame);
			break;
		}
		frame.body = frame.body_len ? frame.head + frame.head_len : NULL;
		in->start += sizeof(struct lengths) + frame.head_len + align8(frame.body_len);
		/* The answers to this frame may well be as long, and should fit the open one. */
		if (base->tx && !frame.body && !link_has_room(base, frame.head_len))
			output_open(base, 0, 0);
		base->events->receive(base, &frame);
	}
	if (likely(in->start == in->end)) {
		in->start = in->end = 0;
	} else if (in->start > BUFFER_BYTES - FRAME_MAX) {
		memmove(in->buffer, in->buffer + in->start, in->end - in->start);
		in->end -= in->start;
		in->start = 0;
	}
}

/* The place is asked for each time, because its call may have ended since the last. */
static ssize_t read_long_body(struct tcp_link *link)
{
	struct link *base = &link->socket.link;
	struct input *in = &link->in;
	struct frame frame = frame_at(in);
	uint32_t left = align8(frame.body_len) - in->streamed;
	uint32_t placed = frame.body_len - MIN(in->streamed, frame.body_len);
	struct iovec iov[PLACE_PIECES + 2];
	struct msghdr message = { .msg_iov = iov };
	uint32_t at;
	struct vector *place = ask_place(base, &frame, &at);

	if (place)
		message.msg_iovlen =
			vector_slice(place, at + in->streamed, &placed, iov, PLACE_PIECES);
	else
		placed = 0;

	/* The padding, or a body that nobody wants, is read into the buffer's unused half. */
	uint32_t dropped = !place || left - placed < 8 ? MIN(left - placed, FRAME_MAX) : 0;

	if (dropped > 0)
		iov[message.msg_iovlen++] = (struct iovec){ in->buffer + FRAME_MAX, dropped };
	if (placed + dropped == left)
		iov[message.msg_iovlen++] = (struct iovec){ in->buffer + in->end, LEAN_BYTES };

	ssize_t got = recvmsg(link->source.fd, &message, 0);

	if (got > 0 && (size_t)got < left) {
		in->streamed += (uint32_t)got;
	} else if (got > 0) {
		in->streaming = false;
		in->lean = true;
		in->start = in->end;
		in->end += (uint32_t)got - left;
		base->events->receive(base, &frame);
		deliver(link);
	}
	return got;
}

static inline ssize_t read_frames(struct tcp_link *link)
{
	struct input *in = &link->in;
	ssize_t got = recv(link->source.fd, in->buffer + in->end,
			   unlikely(in->lean) ? LEAN_BYTES : BUFFER_BYTES - in->end, 0);

	if (got > 0) {
		in->lean = false;
		in->end += (uint32_t)got;
		deliver(link);
	}
	return got;
}

bool input_read(struct tcp_link *link)
{
	ssize_t got = unlikely(link->in.streaming) ? read_long_body(link) : read_frames(link);

	if (got <= 0)
		tcp_check_failure(link, got);
	return got > 0;
}
