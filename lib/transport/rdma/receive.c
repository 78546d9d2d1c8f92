/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Receiving. Each receive that is posted is a credit for the peer. A link keeps its minimum for
 * life, gains more from its reactor's budget when the peer says that it is starved, and gives them
 * back when it is idle. A receive cannot be taken back, so the peer is asked to use it up.
 */
#include "transport/rdma/internal.h"

int receive_post(struct rdma_link *link)
{
	uint32_t bytes = link->link.reactor->gyre->pool.classes[BUFFER_SMALL].bytes;
	uint32_t count = link->filled - link->posted;
	struct ibv_recv_wr wr[RECEIVE_RING];
	struct ibv_sge sge[RECEIVE_RING];
	struct ibv_recv_wr *bad;

	for (uint32_t i = 0; i < count; i++) {
		const struct buffer *buffer = link->receives[(link->posted + i) % RECEIVE_RING];

		sge[i] = (struct ibv_sge){ (uintptr_t)buffer->data, bytes, link->device->pool_key };
		wr[i] = (struct ibv_recv_wr){
			.wr_id = (uintptr_t)link,
			.next = i + 1 < count ? &wr[i + 1] : NULL,
			.sg_list = &sge[i],
			.num_sge = 1,
		};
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

void receive_completed(struct rdma_link *link, uint32_t length)
{
	struct link *base = &link->link;
	struct trailer trailer;
	struct frame frame;

	link->delivering = link->receives[link->arrived++ % RECEIVE_RING];
	if (unlikely(!read_frame(link->delivering->data, length, &trailer, &frame) ||
		     base->credits + trailer.grant > UINT8_MAX ||
		     link->ungranted > link->posted - link->arrived)) {
		link_fail(base, -EPROTO,
			  "the peer sent a malformed frame, or one without a credit");
		recycle(link, link->delivering);
		return;
	}
	base->credits += trailer.grant;
	if (unlikely(trailer.give_back))
		link->to_give_back = trailer.give_back;
	if (likely(frame.head_len > 0)) {
		link->was_busy = true;
		base->events->receive(base, &frame);
	}
	recycle(link, link->delivering);
	if (unlikely(trailer.starved) && base->state == LINK_OPEN)
		grow(link);
	link_schedule(base);
}
