/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reading frames. Short ones gather in the link's buffer; a long body goes straight to its place.
 */
#include "transport/tcp/internal.h"

#define PLACE_PIECES 32U
/* What is read beyond a long body: enough for the next one's head, and little of its body. */
#define SHORT_READ_BYTES 256U

static inline const struct prefix *first_prefix(const struct input *in)
{
	return (const void *)(in->buffer + in->start);
}

static inline struct frame first_frame(const struct tcp_link *link)
{
	const struct prefix *prefix = first_prefix(&link->in);

	return (struct frame){
		.head = (const uint8_t *)prefix + link->prefix_len,
		.head_len = prefix->head_len,
		.body_len = prefix->body_len,
	};
}

static struct vector *ask_place(struct link *link, const struct frame *frame, uint32_t *at)
{
	return link->events->place ? link->events->place(link, frame, at) : NULL;
}

/* Moves the frame's head to the front of the buffer, and places what has come of its body. */
static void begin_streaming(struct tcp_link *link, const struct frame *frame)
{
	struct link *base = &link->socket.link;
	struct input *in = &link->in;

	if (base->checked && !check_head(base, &first_prefix(in)->check, frame))
		return;

	const uint8_t *body = frame->head + frame->head_len;
	uint32_t kept = link->prefix_len + frame->head_len;
	uint32_t taken = in->end - in->start - kept;
	uint32_t length = MIN(taken, frame->body_len);
	uint32_t at;
	struct vector *place = ask_place(base, frame, &at);

	if (place)
		vector_write(place, at, body, length);
	in->stream = (struct tcp_stream){
		.taken = taken,
		.placed = place ? length : 0,
		.sum = base->checked ? check_sum(0, body, length) : 0,
	};
	memmove(in->buffer, in->buffer + in->start, kept);
	in->start = 0;
	in->end = kept;
	in->streaming = true;
}

/* Leaves space for a whole frame from `start` on. */
static inline void make_space(struct input *in)
{
	if (likely(in->start == in->end)) {
		in->start = in->end = 0;
	} else if (in->start > BUFFER_BYTES - FRAME_MAX) {
		memmove(in->buffer, in->buffer + in->start, in->end - in->start);
		in->end -= in->start;
		in->start = 0;
	}
}

/* The answers to a frame may well be as long as it is, and should fit the open one. */
static inline bool answers_may_not_fit(const struct link *link, const struct frame *frame)
{
	return link->tx && frame->body_len == 0 && !link_has_space(link, frame->head_len);
}

/* Delivers the frames that are whole. */
static inline void deliver(struct tcp_link *link)
{
	struct link *base = &link->socket.link;
	struct input *in = &link->in;

	while (in->end - in->start >= link->prefix_len && link_is_open(base)) {
		const struct frame_check *check = &first_prefix(in)->check;
		struct frame frame = first_frame(link);
		uint32_t have = in->end - in->start - link->prefix_len;

		if (base->checked && !check_lengths(base, check, &frame))
			return;
		if (unlikely(frame.head_len == 0 || frame.head_len > PACK_MAX ||
			     frame.head_len % 8 != 0 || frame.body_len > BODY_MAX)) {
			link_fail(base, -EPROTO, "the peer sent bytes that are no Gyre frame");
			return;
		}
		if (unlikely(have < frame.head_len + align8(frame.body_len))) {
			if (frame.body_len > EAGER_MAX && have >= frame.head_len)
				begin_streaming(link, &frame);
			break;
		}
		frame.body = frame.body_len ? frame.head + frame.head_len : NULL;
		if (base->checked && !check_contents(base, check, &frame))
			return;
		in->start += link->prefix_len + frame.head_len + align8(frame.body_len);
		if (answers_may_not_fit(base, &frame))
			output_open(base, 0, 0);
		base->events->receive(base, &frame);
	}
	make_space(in);
}

static inline void deliver_sealed(struct tcp_link *link)
{
	struct link *base = &link->socket.link;
	struct input *in = &link->in;

	while (in->end - in->start >= sizeof(struct frame_seal) && link_is_open(base)) {
		struct frame_seal *seal = (void *)(in->buffer + in->start);
		uint8_t *head = (uint8_t *)(seal + 1);
		struct frame frame = { .head = head, .head_len = seal->head_len };
		size_t length = sizeof(*seal) + seal->head_len + align8(seal->body_len);

		if (!seal_check_lengths(base, seal))
			return;
		if (unlikely(seal->head_len > PACK_MAX || seal->body_len > EAGER_MAX)) {
			check_mismatch(base, "the start of a frame");
			return;
		}
		if (unlikely(in->end - in->start < length))
			break;
		if (!seal_open_head(base, seal, head) ||
		    !seal_open_body(base, seal, head + frame.head_len, &frame))
			return;
		in->start += (uint32_t)length;
		if (answers_may_not_fit(base, &frame))
			output_open_sealed(base, 0, 0);
		base->events->receive(base, &frame);
	}
	make_space(in);
}

static bool overlap(struct iovec a, struct iovec b)
{
	return (uintptr_t)a.iov_base < (uintptr_t)b.iov_base + b.iov_len &&
	       (uintptr_t)b.iov_base < (uintptr_t)a.iov_base + a.iov_len;
}

/*
 * Describes where up to `*length` bytes go, and sets that to what it has described. It stops at a
 * piece that overlaps an earlier one, as where a caller discards bytes into one page: the read
 * would overwrite them before they were summed.
 */
static unsigned describe_place(struct vector *place, uint32_t at, uint32_t *length,
			       struct iovec *iov)
{
	unsigned count = vector_slice(place, at, length, iov, PLACE_PIECES);

	*length = 0;
	for (unsigned i = 0; i < count; i++) {
		for (unsigned earlier = 0; earlier < i; earlier++) {
			if (overlap(iov[earlier], iov[i]))
				return i;
		}
		*length += (uint32_t)iov[i].iov_len;
	}
	return count;
}

static uint32_t sum_pieces(uint32_t sum, const struct iovec *iov, size_t length)
{
	for (; length > 0; iov++) {
		size_t part = MIN(iov->iov_len, length);

		sum = check_sum(sum, iov->iov_base, part);
		length -= part;
	}
	return sum;
}

/* The long body has come, and `extra` bytes of the next frames behind its head. */
static void end_streaming(struct tcp_link *link, struct frame *frame, uint32_t extra)
{
	struct link *base = &link->socket.link;
	struct input *in = &link->in;

	if (base->checked && !check_body(base, &first_prefix(in)->check, in->stream.sum))
		return;
	in->streaming = false;
	in->short_read = true;
	in->start = in->end;
	in->end += extra;
	frame->placed = in->stream.placed;
	base->events->receive(base, frame);
	deliver(link);
}

/* The place is asked for each time, because its call may have ended since the last. */
static ssize_t read_long_body(struct tcp_link *link)
{
	struct link *base = &link->socket.link;
	struct input *in = &link->in;
	struct tcp_stream *stream = &in->stream;
	struct frame frame = first_frame(link);
	uint32_t left = align8(frame.body_len) - stream->taken;
	uint32_t body_left = frame.body_len - MIN(stream->taken, frame.body_len);
	uint8_t *discard = in->buffer + FRAME_MAX; /* the buffer's unused half */
	struct iovec iov[PLACE_PIECES + 2];
	struct msghdr message = { .msg_iov = iov };
	uint32_t at;
	struct vector *place = ask_place(base, &frame, &at);
	uint32_t length = place ? body_left : MIN(body_left, FRAME_MAX - 8);

	if (place)
		message.msg_iovlen = describe_place(place, at + stream->taken, &length, iov);
	else
		iov[message.msg_iovlen++] = (struct iovec){ discard + 8, length };
	if (length == body_left) {
		iov[message.msg_iovlen++] = (struct iovec){ discard, left - body_left };
		iov[message.msg_iovlen++] =
			(struct iovec){ in->buffer + in->end, SHORT_READ_BYTES };
	}

	ssize_t got = recvmsg(link->socket.source.fd, &message, 0);

	if (got <= 0)
		return got;
	length = MIN(length, (uint32_t)got);
	stream->taken += (uint32_t)got;
	stream->placed += place ? length : 0;
	if (base->checked)
		stream->sum = sum_pieces(stream->sum, iov, length);
	if ((size_t)got >= left)
		end_streaming(link, &frame, (uint32_t)got - left);
	return got;
}

/* `sealed` is a constant. */
static ALWAYS_INLINE ssize_t read_frames(struct tcp_link *link, bool sealed)
{
	struct input *in = &link->in;
	ssize_t got = recv(link->socket.source.fd, in->buffer + in->end,
			   unlikely(in->short_read) ? SHORT_READ_BYTES : BUFFER_BYTES - in->end, 0);

	if (got > 0) {
		in->short_read = false;
		in->end += (uint32_t)got;
		(sealed ? deliver_sealed : deliver)(link);
	}
	return got;
}

static inline bool note_read(struct tcp_link *link, ssize_t got)
{
	if (got <= 0)
		tcp_check_failure(link, got);
	else if (unlikely(link->in.end > 0))
		link_note_progress(&link->socket.link);
	return got > 0;
}

bool input_read(struct tcp_link *link)
{
	return note_read(link, unlikely(link->in.streaming) ? read_long_body(link)
							    : read_frames(link, false));
}

bool input_read_sealed(struct tcp_link *link)
{
	return note_read(link, read_frames(link, true));
}
