/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sending. Work requests gather in a batch while the owner pumps, and go out under one doorbell.
 * Only the last of a batch is signalled, and only if something waits for it or the queue is
 * filling.
 *
 * A frame needs a credit, and the last credit serves only to return credits: so neither side can
 * be left without the means to tell the other that it may go on.
 */
#include "transport/rdma/internal.h"

/* The open frame and a frame of credits always have a place in the send queue. */
#define SEND_RESERVE 2U

void send_init(struct rdma_link *link)
{
	link->bare_sge.lkey = link->device->pool_key;
	link->bare_wr = (struct ibv_send_wr){
		.wr_id = (uintptr_t)link | WR_SEND,
		.sg_list = &link->bare_sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_INLINE,
	};
}

static inline uint32_t send_room(const struct rdma_link *link)
{
	return link->send_depth - link->places - link->bare;
}

/*
 * Some devices free the places in the queue only when a later completion is polled. The unsignalled
 * tail leaves room for the reserve, and for the half of the queue that one call's windows may take.
 */
static inline uint32_t signal_interval(const struct rdma_link *link)
{
	return MAX(link->send_depth * 3 / 8, 1);
}

bool send_has_room(struct rdma_link *link, unsigned count)
{
	bool room = send_room(link) >= count + SEND_RESERVE && link->link.state == LINK_OPEN;

	link->blocked |= !room;
	return room;
}

struct ibv_send_wr *send_add(struct rdma_link *link, enum ibv_wr_opcode opcode,
			     struct pending pending)
{
	struct batch *batch = &link->queue->batch;

	if (batch->link != link)
		batch->count = 0;
	batch->link = link;

	struct ibv_send_wr *wr = &batch->wr[batch->count];

	wr->wr_id = (uintptr_t)link | WR_SEND;
	wr->next = wr + 1;
	wr->sg_list = batch->sge[batch->count++];
	wr->num_sge = 0;
	wr->opcode = opcode;
	wr->send_flags = 0;
	wr->imm_data = 0; /* Soft-RoCE refuses a bind that has any */
	pending.places = (uint8_t)(link->bare + 1);
	link->places += pending.places;
	link->unsignalled += pending.places;
	link->bare = 0;
	link->pending[link->sent++ % SEND_RING] = pending;
	if (pending.hold)
		pending.hold->count++;
	link->batch_holds |= pending.hold || pending.window;
	return wr;
}

/* The link always has one buffer to send from: spare, open, or on its way back. */
static inline void return_staging(struct rdma_link *link, struct buffer *buffer)
{
	if (likely(!link->spare && !link->staging))
		link->spare = buffer;
	else
		reactor_put(link->link.reactor, buffer);
}

static inline void drop_frame(struct rdma_link *link)
{
	struct buffer *staging = link->staging;

	link->staging = NULL;
	link->link.tx = link->link.tx_end = NULL;
	return_staging(link, staging);
}

static inline struct trailer take_trailer(struct rdma_link *link, uint32_t body_len)
{
	struct trailer trailer = {
		.body_len = body_len,
		.grant = (uint8_t)link->ungranted,
		.give_back = (uint8_t)link->asking_back,
		.starved = link->starved,
	};

	link->ungranted = link->asking_back = 0;
	link->starved = false;
	link->link.credits--;
	return trailer;
}

/* Writes the check behind the trailer, which lies at `tx`. The arguments are close_frame()'s. */
static OUT_OF_LINE void append_check(struct rdma_link *link, const uint8_t *start,
				     uint32_t body_len, const struct ibv_sge *body, unsigned count)
{
	uint8_t *end = link->link.tx + sizeof(struct trailer);
	struct frame frame = {
		.head = link->head,
		.head_len = (uint32_t)(end - link->head),
		.body_len = body_len,
	};
	uint32_t sum = count > 0 ? 0 : check_sum(0, start, body_len);

	for (unsigned i = 0; i < count; i++)
		sum = check_sum(sum, (void *)(uintptr_t)body[i].addr, body[i].length);
	*(struct frame_check *)end = check_make(&link->link, &frame, sum);
	link->last_trailer = NULL;
}

/*
 * Ends the open frame, which is in its staging buffer from `start` on, behind the `count` segments
 * of a body that stays where it is.
 */
static inline void close_frame(struct rdma_link *link, uint8_t *start, uint32_t body_len,
			       const struct ibv_sge *body, unsigned count, struct hold *hold)
{
	struct ibv_send_wr *wr = send_add(
		link, IBV_WR_SEND, (struct pending){ .buffer = link->staging, .hold = hold });
	uint32_t length = (uint32_t)(link->link.tx - start) + sizeof(struct trailer);

	link->last_trailer = (struct trailer *)link->link.tx;
	*link->last_trailer = take_trailer(link, body_len);
	if (unlikely(link->link.checked)) {
		append_check(link, start, body_len, body, count);
		length += sizeof(struct frame_check);
	}
	copy_bytes(wr->sg_list, body, count * sizeof(*body));
	wr->sg_list[count] = (struct ibv_sge){ (uintptr_t)start, length, link->device->pool_key };
	wr->num_sge = (int)count + 1;
	if (count == 0 && length <= link->inline_max)
		wr->send_flags = IBV_SEND_INLINE;
	else
		link->batch_holds = true;
	link->staging = NULL;
	link->link.tx = link->link.tx_end = NULL;
}

static inline void close_pack(struct rdma_link *link)
{
	if (!link->staging)
		return;
	if (link->link.tx != link->head)
		close_frame(link, link->head, 0, NULL, 0, NULL);
	else
		drop_frame(link);
}

static inline bool begin_frame(struct rdma_link *link, uint32_t head_at, uint32_t head_max)
{
	link->staging = link->spare ? link->spare : reactor_get_small(link->link.reactor);
	link->spare = NULL;
	if (unlikely(!link->staging)) {
		link->blocked = link->short_of_buffers = true;
		return false;
	}
	link->head = link->link.tx = link->staging->data + head_at;
	link->link.tx_end = link->head + head_max;
	return true;
}

bool send_open(struct link *base, uint32_t head_len, uint32_t body_len)
{
	struct rdma_link *link = rdma_link_of(base);

	close_pack(link);
	if (unlikely(base->credits <= 1)) {
		link->blocked = link->starved = true;
		return false;
	}
	if (unlikely(!send_has_room(link, 0)))
		return false;
	/* The head leaves room before it, in case the body has to be copied. */
	return begin_frame(link, align8(MIN(body_len, base->eager_bytes)),
			   body_len ? head_len : PACK_MAX);
}

uint32_t send_attach(struct link *base, struct vector *vector, uint32_t at, uint32_t length,
		     struct hold *hold)
{
	struct rdma_link *link = rdma_link_of(base);
	struct ibv_sge body[SGE_MAX];

	length = MIN(length, base->eager_bytes);

	uint32_t mapped = length;
	unsigned count = remote_map(link, vector, at, &mapped, body, link->sge_max - 1);
	uint8_t *padding = link->staging->data + length;

	memset(padding, 0, align8(length) - length);
	if (likely(mapped == length)) {
		close_frame(link, padding, length, body, count, hold);
	} else {
		vector_read(vector, at, link->staging->data, length);
		base->reactor->counters.copied_bytes += hold ? length : 0;
		close_frame(link, link->staging->data, length, NULL, 0, NULL);
	}
	return length;
}

/* The device has copied the inline frames, so their buffers are free already. */
static inline void free_inline_buffers(struct rdma_link *link, const struct batch *batch)
{
	for (unsigned i = 0; i < batch->count; i++) {
		struct pending *pending =
			&link->pending[(link->sent - batch->count + i) % SEND_RING];

		if (batch->wr[i].send_flags & IBV_SEND_INLINE) {
			return_staging(link, pending->buffer);
			pending->buffer = NULL;
		}
	}
}

static inline void ring_doorbell(struct rdma_link *link)
{
	struct gyre_reactor *reactor = link->link.reactor;
	struct batch *batch = &link->queue->batch;
	struct ibv_send_wr *last = &batch->wr[batch->count - 1];
	struct ibv_send_wr *bad;

	if (link->batch_holds || link->unsignalled >= signal_interval(link)) {
		last->send_flags |= IBV_SEND_SIGNALED;
		link->pending[(link->sent - 1) % SEND_RING].signalled = true;
		link->unsignalled = 0;
		link->batch_holds = false;
		link->signalled++;
		reactor->counters.signalled++;
		rdma_link_watch(link);
	}
	last->next = NULL;

	int error = ibv_post_send(link->qp, batch->wr, &bad);

	if (unlikely(error))
		fail_refused(link, "a send", error);
	reactor->counters.doorbells++;
	free_inline_buffers(link, batch);
	batch->link = NULL;
	link->last_trailer = NULL;
}

/* Whether the peer is out of credits, or half of its window is waiting for a frame to carry it. */
static inline bool grant_is_due(const struct rdma_link *link)
{
	uint32_t peer_has = link->posted - link->arrived - link->ungranted;

	return link->ungranted > 0 &&
	       (peer_has <= 1 || link->ungranted >= MAX(link->window / 2, 3));
}

static inline bool empty_frame_is_due(struct rdma_link *link)
{
	if (grant_is_due(link))
		return link->link.credits > 0;
	if (link->link.credits <= 2)
		link->to_give_back = 0;
	return link->to_give_back > 0 || (link->asking_back > 0 && link->link.credits > 1);
}

static void send_empty_frames(struct rdma_link *link)
{
	while (empty_frame_is_due(link) && link->link.state == LINK_OPEN) {
		if (send_room(link) == 0 || !begin_frame(link, 0, 0)) {
			link->blocked = true;
			return;
		}
		link->to_give_back -= link->to_give_back > 0;
		close_frame(link, link->head, 0, NULL, 0, NULL);
		ring_doorbell(link);
	}
}

/* Opens a frame that the owner may append to, unless it would pass messages that wait for room. */
OUT_OF_LINE void send_open_ahead(struct rdma_link *link)
{
	if (link->blocked || link->link.credits <= 1 || send_room(link) < SEND_RESERVE ||
	    link->link.state != LINK_OPEN)
		return;
	if (!begin_frame(link, 0, PACK_MAX))
		return;
	link->bare_sge.addr = (uintptr_t)link->head;
	link->bare_max = MIN(link->send_depth - link->places - SEND_RESERVE,
			     signal_interval(link) - 1 - link->unsignalled);
	/* Whatever changes one of these schedules the link, and so leads here again. */
	if (link->starved || link->asking_back > 0 || link->window > link->window_goal ||
	    link->link.checked)
		link->bare_max = 0;
}

/*
 * Sends such a frame if it can go inline and unsignalled, with only a grant in its trailer, and if
 * another may follow. Nothing then has to be remembered of it, and the next frame is open in the
 * same buffer. Else it returns false.
 */
ALWAYS_INLINE bool send_bare(struct rdma_link *link)
{
	struct link *base = &link->link;
	struct trailer *trailer = (struct trailer *)base->tx;
	size_t length = (uintptr_t)base->tx - (uintptr_t)link->head + sizeof(*trailer);
	struct ibv_send_wr *bad;

	if (unlikely((uintptr_t)base->tx <= (uintptr_t)link->head || length > link->inline_max ||
		     link->bare >= link->bare_max || base->credits <= 2))
		return false;
	base->tx = link->head;
	base->credits--;
	base->reactor->counters.doorbells++;
	link->bare++;
	link->bare_sge.length = (uint32_t)length;
	*trailer = (struct trailer){ .grant = (uint8_t)link->ungranted };
	link->ungranted = 0;

	int error = ibv_post_send(link->qp, &link->bare_wr, &bad);

	if (unlikely(error))
		fail_refused(link, "a send", error);
	return true;
}

/* Sends such a frame, if it was empty, with a body that the device can read as one segment. */
__attribute__((flatten)) bool send_at_once(struct link *base, uint32_t head_len, struct iovec body,
					   struct hold *hold)
{
	struct rdma_link *link = rdma_link_of(base);
	size_t length = body.iov_len;

	if (base->tx != link->head || length % 8 != 0 || link->sge_max < 2)
		return false;

	const struct ibv_mr *mr = region_of(link, &body);

	if (!mr || body.iov_len != length)
		return false;
	base->tx += head_len;
	close_frame(link, link->head, (uint32_t)length,
		    &(struct ibv_sge){ (uintptr_t)body.iov_base, (uint32_t)length, mr->lkey }, 1,
		    hold);
	ring_doorbell(link);
	return true;
}

/* Frames go first and receives are posted after, so that posting them delays no reply. */
void send_flush(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);

	close_pack(link);
	if (unlikely(link->revoked))
		windows_post_revoked(link);
	if (likely(link->queue->batch.link == link)) {
		/* The peer learns from the last frame that more would have followed it. */
		if (unlikely(link->starved) && link->last_trailer) {
			link->last_trailer->starved = true;
			link->starved = false;
		}
		ring_doorbell(link);
	}

	int error = link->filled != link->posted ? receive_post(link) : 0;

	if (unlikely(error))
		link_fail(base, error, "%s", gyre_last_error());
	else if (unlikely(empty_frame_is_due(link)))
		send_empty_frames(link);
	if (unlikely(link->short_of_buffers) && link->spare)
		link_schedule(base);
	link->short_of_buffers = false;
	if (link->spare) /* an idle link keeps no other buffer */
		send_open_ahead(link);
}

static inline void retire(struct rdma_link *link, bool arrived)
{
	struct pending pending = link->pending[link->retired++ % SEND_RING];

	link->places -= pending.places;
	link->moving -= pending.moved;
	if (pending.buffer)
		return_staging(link, pending.buffer);
	if (pending.window && arrived)
		window_invalidated(link, pending.window);
	if (pending.hold) {
		pending.hold->moved += arrived ? pending.moved : 0;
		hold_drop(pending.hold);
	}
}

/* A completion stands for its own work request and for the unsignalled ones before it. */
OUT_OF_LINE void send_completed(struct rdma_link *link)
{
	bool last = false;

	link->signalled--;
	while (!last && link->retired != link->sent) {
		last = link->pending[link->retired % SEND_RING].signalled;
		retire(link, true);
	}
	if (link->blocked) {
		link->blocked = false;
		link_schedule(&link->link);
	} else if (link->spare && !link->staging) {
		send_open_ahead(link);
	}
}

/* The queue pair is gone. */
void send_abandon(struct rdma_link *link)
{
	if (link->staging)
		drop_frame(link);
	while (link->retired != link->sent)
		retire(link, false);
}
