/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Receiving. Each receive that is posted is a credit for the peer. A link keeps its minimum for
 * life, gains more from its reactor's budget when the peer says that it is starved, and gives them
 * back when it is idle. A receive cannot be taken back, so the peer is asked to use it up.
 */
#include "transport/rdma/internal.h"

void receive_init(struct rdma_link *link)
{
	link->lone_sge = (struct ibv_sge){
		.length = link->link.reactor->gyre->pool.classes[BUFFER_SMALL].bytes,
		.lkey = link->device->pool_key,
	};
	link->lone_wr = (struct ibv_recv_wr){
		.wr_id = (uintptr_t)link,
		.sg_list = &link->lone_sge,
		.num_sge = 1,
	};
}

int receive_post(struct rdma_link *link)
{
	uint32_t count = link->filled - link->posted;
	struct ibv_recv_wr wr[RECEIVE_RING];
	struct ibv_sge sge[RECEIVE_RING];
	struct ibv_recv_wr *bad;

	for (uint32_t i = 0; i < count; i++) {
		sge[i] = link->lone_sge;
		sge[i].addr = (uintptr_t)link->receives[(link->posted + i) % RECEIVE_RING]->data;
		wr[i] = link->lone_wr;
		wr[i].sg_list = &sge[i];
		wr[i].next = i + 1 < count ? &wr[i + 1] : NULL;
	}

	int error = ibv_post_recv(link->qp, wr, &bad);

	if (unlikely(error))
		return explain_refusal(link, "a receive", error);
	link->posted += count;
	link->ungranted += count;
	return 0;
}

static void grow(struct rdma_link *link)
{
	struct gyre_reactor *reactor = link->link.reactor;
	uint32_t wanted = MIN(link->window * 2, link->window_max);
	struct buffer *buffer;

	while (link->window < wanted &&
	       reactor->counters.extra_receives < reactor->gyre->opts.receive_budget &&
	       (buffer = reactor_get_small(reactor))) {
		link->receives[link->filled++ % RECEIVE_RING] = buffer;
		link->window++;
		reactor->counters.extra_receives++;
	}
	link->window_goal = link->window;
	rdma_link_watch(link);
}

void receive_shrink(struct rdma_link *link)
{
	if (link->window <= RECEIVES_MIN)
		return;
	link->window_goal = RECEIVES_MIN;
	link->asking_back = link->window - RECEIVES_MIN;
	link_schedule(&link->link);
}

static inline void recycle(struct rdma_link *link, struct buffer *buffer)
{
	if (likely(link->window <= link->window_goal)) {
		link->receives[link->filled++ % RECEIVE_RING] = buffer;
		return;
	}
	link->window--;
	link->link.reactor->counters.extra_receives--;
	reactor_put(link->link.reactor, buffer);
}

struct buffer *receive_exchange(struct link *base, struct buffer *buffer)
{
	struct rdma_link *link = rdma_link_of(base);
	struct buffer *full = link->delivering;

	link->delivering = buffer;
	return full;
}

static inline bool read_frame(const uint8_t *data, uint32_t length, struct trailer *trailer,
			      struct frame *frame)
{
	if (unlikely(length < sizeof(*trailer) || length % 8 != 0))
		return false;
	length -= sizeof(*trailer);
	memcpy(trailer, data + length, sizeof(*trailer));
	if (unlikely(trailer->body_len > length))
		return false;
	*frame = (struct frame){
		.head = data + align8(trailer->body_len),
		.head_len = length - align8(trailer->body_len),
		.body = trailer->body_len ? data : NULL,
		.body_len = trailer->body_len,
	};
	return true;
}

/* Verifies the `length` bytes that have arrived on a checked link. */
static OUT_OF_LINE bool is_intact(struct link *link, const uint8_t *data, uint32_t length)
{
	struct frame_check check;
	struct trailer trailer;
	struct frame frame;

	if (length < sizeof(check) || !read_frame(data, length - sizeof(check), &trailer, &frame))
		return check_mismatch(link, "the trailer of a frame");
	memcpy(&check, data + length - sizeof(check), sizeof(check));
	frame.head_len += sizeof(trailer);
	return check_lengths(link, &check, &frame) && check_contents(link, &check, &frame);
}

/* Posts a buffer again at once. No other is waiting to be posted. */
static inline void repost(struct rdma_link *link, struct buffer *buffer)
{
	struct ibv_recv_wr *bad;

	link->receives[link->filled++ % RECEIVE_RING] = buffer;
	link->lone_sge.addr = (uintptr_t)buffer->data;

	int result = ibv_post_recv(link->qp, &link->lone_wr, &bad);

	if (unlikely(result)) {
		fail_refused(link, "a receive", result);
		return;
	}
	link->posted++;
	link->ungranted++;
}

static inline bool credits_are_sound(const struct rdma_link *link, const struct trailer *trailer)
{
	return link->link.credits + trailer->grant <= UINT8_MAX &&
	       link->ungranted < link->posted - link->arrived;
}

static inline void expect_answer(struct rdma_link *link)
{
	link->was_busy = true;
	if (unlikely(!link->link.tx))
		send_open_ahead(link);
}

/* The link's flush posts the receive, and sends the answer and the credits that are due. */
static OUT_OF_LINE void leave_to_flush(struct rdma_link *link, struct buffer *buffer)
{
	recycle(link, buffer);
	link_schedule(&link->link);
}

/* A completion that came alone has none to share a doorbell with, so its answer need not wait. */
OUT_OF_LINE void receive_completed(struct rdma_link *link, uint32_t length, bool alone)
{
	struct trailer trailer;
	struct frame frame;

	link->delivering = link->receives[link->arrived % RECEIVE_RING];
	if (unlikely(link->link.checked) && !is_intact(&link->link, link->delivering->data, length))
		return;
	length -= check_len(&link->link);
	if (unlikely(!read_frame(link->delivering->data, length, &trailer, &frame) ||
		     !credits_are_sound(link, &trailer))) {
		link_fail(&link->link, -EPROTO,
			  "the peer sent a malformed frame, or one without a credit");
		return;
	}
	link->arrived++;
	link->link.credits += trailer.grant;
	if (unlikely(trailer.give_back))
		link->to_give_back = trailer.give_back;
	if (likely(frame.head_len > 0)) {
		expect_answer(link);
		if (alone)
			link_deliver(&link->link, &frame);
		else
			link->link.events->receive(&link->link, &frame);
	}
	leave_to_flush(link, link->delivering);
	if (unlikely(trailer.starved) && link->link.state == LINK_OPEN)
		grow(link);
}

/*
 * A quicker receive_completed() for an unchecked frame that is all head, asks for nothing, and gets
 * a bare answer.
 */
ALWAYS_INLINE void receive_completed_alone(struct rdma_link *link, uint32_t length)
{
	struct buffer *buffer = link->receives[link->arrived % RECEIVE_RING];
	struct frame frame = { .head = buffer->data, .head_len = length - sizeof(struct trailer) };
	const struct trailer *trailer = (const void *)(frame.head + frame.head_len);

	if (unlikely(length <= sizeof(*trailer) || length % 8 != 0 || trailer->body_len > 0 ||
		     trailer->give_back || trailer->starved || link->link.checked ||
		     !credits_are_sound(link, trailer))) {
		receive_completed(link, length, true);
		return;
	}
	link->arrived++;
	link->link.credits += trailer->grant;
	expect_answer(link);
	if (likely(link_deliver(&link->link, &frame) && send_bare(link)))
		repost(link, buffer);
	else
		leave_to_flush(link, buffer);
}
