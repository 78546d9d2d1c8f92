/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing frames: all that a turn has queued goes to the socket in one call. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "transport/tcp/internal.h"

/* A body takes up to so many pieces; with it come its head and its padding. */
#define BODY_PIECES  32U
#define FRAME_PIECES (BODY_PIECES + 2)
/* Up to this a body is copied: one buffer is quicker for the kernel than several. */
#define COPY_MAX 4096U

static inline void add_piece(struct output *out, void *base, size_t length, struct hold *hold)
{
	struct iovec *last = &out->iov[out->count > 0 ? out->count - 1 : 0];

	out->queued += (uint32_t)length;
	if (out->count > out->first && out->hold[out->count - 1] == hold &&
	    (uint8_t *)last->iov_base + last->iov_len == base) {
		last->iov_len += length;
		return;
	}
	out->iov[out->count] = (struct iovec){ base, length };
	out->hold[out->count++] = hold;
	if (hold)
		hold->count++;
}

/* The open frame, whose head ends at `tx`. */
static inline struct frame open_frame(const struct tcp_link *link)
{
	const uint8_t *head = (uint8_t *)link->out.frame + link->prefix_len;

	return (struct frame){ .head = head, .head_len = (uint32_t)(link->socket.link.tx - head) };
}

/* Queues the open frame as far as it is in the buffer, which is up to `tx`. */
static inline void close_frame(struct tcp_link *link, struct frame frame, uint32_t body_sum)
{
	struct link *base = &link->socket.link;
	struct output *out = &link->out;
	uint32_t length = (uint32_t)(base->tx - (uint8_t *)out->frame);

	if (likely(frame.head_len > 0)) {
		out->frame->head_len = frame.head_len;
		out->frame->body_len = frame.body_len;
		if (base->checked)
			out->frame->check = check_make(base, &frame, body_sum);
		add_piece(out, out->frame, length, NULL);
		out->used += length;
	}
	base->tx = base->tx_end = NULL;
}

bool output_open(struct link *base, uint32_t head_len, uint32_t body_len)
{
	struct tcp_link *link = tcp_link_of(base);
	struct output *out = &link->out;

	if (base->tx)
		close_frame(link, open_frame(link), 0);
	/* One quota at a time, so that what comes in the next turn is not far behind. */
	if (unlikely(out->used + FRAME_MAX > BUFFER_BYTES ||
		     out->count + FRAME_PIECES > PIECES_MAX ||
		     out->queued >= out->quota.bytes / 2)) {
		out->blocked = true;
		return false;
	}
	out->frame = (struct prefix *)(out->buffer + out->used);
	base->tx = (uint8_t *)out->frame + link->prefix_len;
	base->tx_end = base->tx + (body_len ? head_len : PACK_MAX);
	return true;
}

uint32_t output_attach(struct link *base, struct vector *vector, uint32_t at, uint32_t length,
		       struct hold *hold)
{
	static uint8_t zeros[8];
	struct tcp_link *link = tcp_link_of(base);
	struct frame frame = open_frame(link);
	uint32_t wanted = MIN(length, MAX(link->out.quota.bytes, base->eager_bytes));
	uint32_t taken = wanted <= COPY_MAX ? 0 : wanted;
	struct iovec iov[BODY_PIECES];
	unsigned count = vector_slice(vector, at, &taken, iov, BODY_PIECES);

	frame.body_len = MAX(taken, MIN(wanted, EAGER_MAX));
	if (taken < frame.body_len) {
		/* It is short, or in too many pieces. */
		uint8_t *copy = base->tx;

		vector_read(vector, at, copy, frame.body_len);
		memset(copy + frame.body_len, 0, align8(frame.body_len) - frame.body_len);
		base->tx += align8(frame.body_len);
		close_frame(link, frame, base->checked ? check_sum(0, copy, frame.body_len) : 0);
		return frame.body_len;
	}
	close_frame(link, frame, base->checked ? check_sum_vector(vector, at, taken) : 0);
	for (unsigned i = 0; i < count; i++)
		add_piece(&link->out, iov[i].iov_base, iov[i].iov_len, hold);
	if (taken % 8 != 0)
		add_piece(&link->out, zeros, 8 - taken % 8, NULL);
	return taken;
}

/* Drops `length` bytes from the front, and lets go of the memory that they were in. */
static inline void advance(struct output *out, size_t length)
{
	out->queued -= (uint32_t)length;
	while (length > 0) {
		struct iovec *piece = &out->iov[out->first];

		if (length < piece->iov_len) {
			piece->iov_base = (uint8_t *)piece->iov_base + length;
			piece->iov_len -= length;
			return;
		}
		length -= piece->iov_len;

		struct hold *hold = out->hold[out->first++];

		if (hold)
			hold_drop(hold);
	}
}

void output_apply_quota(struct tcp_link *link)
{
	socket_set_option(link->socket.source.fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT,
			  (int)link->out.quota.bytes);
}

bool output_write(struct tcp_link *link)
{
	struct link *base = &link->socket.link;
	struct output *out = &link->out;
	struct msghdr message = { .msg_iov = &out->iov[out->first],
				  .msg_iovlen = out->count - out->first };
	/* The kernel fills its last buffer up whatever the quota, unless a record ends there. */
	int flags = MSG_NOSIGNAL |
		    (out->queued >= COPY_MAX && out->quota.bytes <= QUOTA_FIRST ? MSG_EOR : 0);
	ssize_t sent = message.msg_iovlen == 1 ? send(link->socket.source.fd,
						      message.msg_iov->iov_base, out->queued, flags)
					       : sendmsg(link->socket.source.fd, &message, flags);

	/* If the peer has gone, the reader fails the link, after it has taken what came before. */
	if (likely(sent > 0))
		advance(out, (size_t)sent);
	else if (errno != EPIPE && errno != ECONNRESET)
		tcp_check_failure(link, sent);

	if (unlikely(quota_note_write(&out->quota, (uint32_t)MAX(sent, 0), out->queued > 0,
				      base->reactor->now)))
		output_apply_quota(link);
	link->socket.source.wants_output = out->queued > 0;
	if (unlikely(out->queued > 0)) {
		source_heat(base->reactor, &link->socket.source);
	} else {
		out->used = out->first = out->count = 0;
		if (unlikely(out->blocked))
			link_schedule_next_turn(base);
		out->blocked = false;
	}
	return sent > 0;
}

void output_flush(struct link *base)
{
	struct tcp_link *link = tcp_link_of(base);

	if (likely(base->tx))
		close_frame(link, open_frame(link), 0);
	if (likely(link->out.queued > 0 && !link->socket.source.wants_output))
		output_write(link);
	/* Short calls and replies can then be written at once, without waiting for a pump. */
	if (likely(link->out.queued == 0 && link_is_open(base)))
		output_open(base, 0, 0);
}

/* Seals and queues the open frame, unless it is empty. No plain function then finds one open. */
static inline void close_sealed(struct tcp_link *link, struct seal_body body)
{
	struct link *base = &link->socket.link;
	struct output *out = &link->out;
	uint32_t head_len = base->tx ? open_frame(link).head_len : 0;
	uint32_t length = link->prefix_len + head_len + (uint32_t)align8(body.length);

	if (likely(head_len > 0)) {
		seal_frame(base, (void *)out->frame, base->tx - head_len, head_len, body, base->tx);
		add_piece(out, out->frame, length, NULL);
		out->used += length;
	}
	base->tx = base->tx_end = NULL;
}

bool output_open_sealed(struct link *base, uint32_t head_len, uint32_t body_len)
{
	close_sealed(tcp_link_of(base), (struct seal_body){ 0 });
	return link_is_open(base) && output_open(base, head_len, body_len);
}

/* With 64 KiB, each frame would spill a few bytes into another of the kernel's largest packets. */
#define SEALED_CHUNK (60U << 10)

uint32_t output_attach_sealed(struct link *base, struct vector *vector, uint32_t at,
			      uint32_t length, struct hold *hold)
{
	struct tcp_link *link = tcp_link_of(base);

	length = MIN(length, MAX(MIN(link->out.quota.bytes, SEALED_CHUNK), base->eager_bytes));
	close_sealed(link, (struct seal_body){ vector, at, length });
	return length;
}

void output_flush_sealed(struct link *base)
{
	close_sealed(tcp_link_of(base), (struct seal_body){ 0 });
	output_flush(base);
}

void output_abandon(struct link *base)
{
	struct output *out = &tcp_link_of(base)->out;

	advance(out, out->queued);
}

void output_verify(const struct output *out)
{
	size_t queued = 0;

	assert(out->first <= out->count && out->count <= PIECES_MAX && out->used <= BUFFER_BYTES);
	for (unsigned i = out->first; i < out->count; i++) {
		queued += out->iov[i].iov_len;
		assert(!out->hold[i] || out->hold[i]->count > 0);
	}
	assert(out->queued == queued);
	assert(queued > 0 || (out->count == 0 && out->used == 0 && !out->blocked));
}
