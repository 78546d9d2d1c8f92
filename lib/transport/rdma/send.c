/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending frames over RDMA: those that the owner writes in one pump go out under one doorbell. */
#include "transport/rdma/send.h"

#include <stdlib.h>

/* Writes the check behind the trailer, which lies at `tx`. The arguments are close_frame()'s. */
static inline void append_check(struct rdma_link *link, const uint8_t *start, uint32_t body_len,
				const struct ibv_sge *body, unsigned count)
{
	uint8_t *head = link->staging.head, *end = link->link.tx + sizeof(struct trailer);
	struct frame frame = { .head = head, .head_len = end - head, .body_len = body_len };
	uint32_t sum = count > 0 ? 0 : check_sum(0, start, body_len);

	for (unsigned i = 0; i < count; i++)
		sum = check_sum(sum, (void *)(uintptr_t)body[i].addr, body[i].length);
	*(struct frame_check *)end = check_make(&link->link, &frame, sum);
	link->staging.last_trailer = NULL;
}

/* Seals the open frame, whose trailer lies at `tx`. Its body goes to the start of the buffer. */
static inline void append_seal(struct rdma_link *link, struct seal_body body)
{
	uint8_t *head = link->staging.head, *end = link->link.tx + sizeof(struct trailer);

	seal_frame(&link->link, (struct frame_seal *)end, head, (uint32_t)(end - head), body,
		   link->staging.open->data);
	link->staging.last_trailer = NULL;
}

/* Appends a check or a seal to a frame of close_frame(), and returns its length. */
static OUT_OF_LINE uint32_t append_guard(struct rdma_link *link, const uint8_t *start,
					 uint32_t body_len, const struct ibv_sge *body,
					 unsigned count)
{
	struct link *base = &link->link;

	if (base->seal && (base->seal->out.frames > 0 || base->tx != link->staging.head)) {
		assert(body_len == 0);
		append_seal(link, (struct seal_body){ 0 });
		return sizeof(struct frame_seal);
	}
	if (base->checked)
		append_check(link, start, body_len, body, count);
	return check_len(base);
}

/* Writes the open frame's trailer. Returns the bytes from `start` to the end of that. */
static inline uint32_t append_trailer(struct rdma_link *link, const uint8_t *start,
				      uint32_t body_len)
{
	link->staging.last_trailer = (struct trailer *)link->link.tx;
	*link->staging.last_trailer = credits_spend(&link->credits, body_len);
	return (uint32_t)(link->link.tx - start) + sizeof(struct trailer);
}

/*
 * Adds the open frame to the batch. It consists of the `count` entries of a body that is sent from
 * where it lies, and then of `length` bytes of the staging buffer from `start` on.
 */
static inline void add_frame(struct rdma_link *link, uint8_t *start, uint32_t length,
			     const struct ibv_sge *body, unsigned count, struct hold *hold)
{
	struct pending pending = { staging_close(&link->staging, &link->link), .hold = hold };
	struct ibv_send_wr *wr = send_queue_add(&link->sq, IBV_WR_SEND, pending);

	copy_bytes(wr->sg_list, body, count * sizeof(*body));
	wr->sg_list[count] = (struct ibv_sge){ (uintptr_t)start, length, link->device->pool_key };
	wr->num_sge = (int)count + 1;
	if (count == 0 && length <= link->sq.inline_max)
		wr->send_flags = IBV_SEND_INLINE;
	else
		link->sq.must_signal = true;
}

/* Ends the open frame, and adds it to the batch as add_frame() does. */
static inline void close_frame(struct rdma_link *link, uint8_t *start, uint32_t body_len,
			       const struct ibv_sge *body, unsigned count, struct hold *hold)
{
	uint32_t length = append_trailer(link, start, body_len);

	if (unlikely(link->guarded))
		length += append_guard(link, start, body_len, body, count);
	add_frame(link, start, length, body, count, hold);
}

/* Ends the open frame, if there is one, without a body. An empty one is dropped. */
static inline void close_pack(struct rdma_link *link)
{
	struct staging *staging = &link->staging;

	if (staging->open && link->link.tx != staging->head)
		close_frame(link, staging->head, 0, NULL, 0, NULL);
	else if (staging->open)
		staging_return(staging, &link->link, staging_close(staging, &link->link));
}

static inline bool open_frame(struct rdma_link *link, uint32_t head_at, uint32_t head_max)
{
	bool opened = staging_open(&link->staging, &link->link, head_at, head_max);

	link->sq.blocked |= !opened;
	return opened;
}

/* `body_max` is the longest body that the frame may get. */
static ALWAYS_INLINE bool open_next(struct link *base, uint32_t head_len, uint32_t body_len,
				    uint32_t body_max)
{
	struct rdma_link *link = rdma_link_of(base);

	if (unlikely(link->remote.revoked))
		remote_invalidate(&link->remote);
	close_pack(link);
	if (unlikely(link->credits.available <= 1)) {
		link->sq.blocked = link->credits.starved = true;
		return false;
	}
	/* The head leaves space before it, in case the body has to be copied. */
	return likely(rdma_link_can_post(link, 0)) &&
	       open_frame(link, align8(MIN(body_len, body_max)), body_len ? head_len : PACK_MAX);
}

bool send_open(struct link *base, uint32_t head_len, uint32_t body_len)
{
	return open_next(base, head_len, body_len, base->eager_bytes);
}

/* Bulk has no other way on a sealed link, so a body takes all that a receive buffer can spare. */
bool send_open_sealed(struct link *base, uint32_t head_len, uint32_t body_len)
{
	uint32_t rest = head_len + sizeof(struct trailer) + sizeof(struct frame_seal);

	return open_next(base, head_len, body_len,
			 RTE_ALIGN_FLOOR(base->eager_bytes + PAGE_BYTES - rest, CACHE_LINE));
}

uint32_t send_attach_sealed(struct link *base, struct vector *vector, uint32_t at, uint32_t length,
			    struct hold *hold)
{
	struct rdma_link *link = rdma_link_of(base);
	uint8_t *start = link->staging.open->data;

	length = MIN(length, (uint32_t)(link->staging.head - start));

	uint32_t frame_len = append_trailer(link, start, length) + sizeof(struct frame_seal);

	append_seal(link, (struct seal_body){ vector, at, length });
	base->reactor->counters.copied_bytes += hold ? length : 0;
	add_frame(link, start, frame_len, NULL, 0, NULL);
	return length;
}

uint32_t send_attach(struct link *base, struct vector *vector, uint32_t at, uint32_t length,
		     struct hold *hold)
{
	struct rdma_link *link = rdma_link_of(base);
	uint8_t *copy = link->staging.open->data;
	struct ibv_sge body[SGE_MAX];

	length = MIN(length, base->eager_bytes);

	uint32_t mapped = length;
	unsigned count =
		remote_map(link, vector, at, &mapped, body, link->sq.sge_max - 1, NEED_READING);

	memset(copy + length, 0, align8(length) - length);
	if (likely(mapped == length)) {
		close_frame(link, copy + length, length, body, count, hold);
	} else {
		vector_read(vector, at, copy, length);
		base->reactor->counters.copied_bytes += hold ? length : 0;
		close_frame(link, copy, length, NULL, 0, NULL);
	}
	return length;
}

void send_with_invalidation(struct link *base, uint32_t key)
{
	struct rdma_link *link = rdma_link_of(base);
	struct batch *batch = link->sq.batch;

	if (link->device->invalidations_fail || !link_is_open(base))
		return;
	close_pack(link);

	struct ibv_send_wr *wr = &batch->wr[batch->count - 1];

	assert(batch->owner == &link->sq && wr->opcode == IBV_WR_SEND);
	link->sq.invalidated = link->sq.added;
	wr->opcode = IBV_WR_SEND_WITH_INV;
	wr->invalidate_rkey = key;
	base->reactor->counters.invalidating_replies++;
}

/* Posts a list again, with plain SENDs in place of those that invalidate. Returns verbs' result. */
static int post_without_invalidations(struct rdma_link *link, struct ibv_send_wr *list)
{
	struct ibv_send_wr *bad;

	for (struct ibv_send_wr *wr = list; wr; wr = wr->next) {
		if (wr->opcode != IBV_WR_SEND_WITH_INV)
			continue;
		wr->opcode = IBV_WR_SEND;
		link->link.reactor->counters.invalidating_replies--;
	}
	return ibv_post_send(link->qp, list, &bad);
}

/*
 * The provider has refused a batch from `bad` on. It may lack an operation that its device claims.
 * A reply can do without its invalidation, but the key of a bind is in a frame already.
 */
static __attribute__((cold)) void take_refusal(struct rdma_link *link, struct ibv_send_wr *bad,
					       int result)
{
	if (bad && bad->opcode == IBV_WR_SEND_WITH_INV &&
	    post_without_invalidations(link, bad) == 0) {
		explain_refused_invalidation(link->device, result);
	} else if (bad && bad->opcode == IBV_WR_BIND_MW) {
		link->device->binds_fail = true;
		link_fail(&link->link, -EIO,
			  "%s refused to bind a memory window (%s), so from now on it uses none",
			  link->device->name, strerror(abs(result)));
	} else {
		rdma_link_check_post(link, "a send", result);
	}
}

static inline void post_batch(struct rdma_link *link)
{
	struct send_queue *sq = &link->sq;
	struct batch *batch = sq->batch;
	struct ibv_send_wr *bad = NULL;

	link->link.reactor->counters.signalled += send_queue_end_batch(sq);
	if (sq->signalled > 0)
		rdma_link_watch(link);

	int result = ibv_post_send(link->qp, batch->wr, &bad);

	if (unlikely(result))
		take_refusal(link, bad, result);
	link->link.reactor->counters.doorbells++;
	link->staging.last_trailer = NULL;
	/* The device has copied the inline frames, so their buffers are free already. */
	for (unsigned i = 0; i < batch->count; i++) {
		struct pending *pending = &sq->pending[(sq->added - batch->count + i) % SEND_RING];

		if (batch->wr[i].send_flags & IBV_SEND_INLINE) {
			staging_return(&link->staging, &link->link, pending->buffer);
			pending->buffer = NULL;
		}
	}
}

static inline void send_empty_frames(struct rdma_link *link)
{
	const struct receive_queue *rq = &link->rq;

	while (unlikely(credits_need_empty_frame(&link->credits, rq->posted - rq->arrived,
						 rq->depth)) &&
	       link_is_open(&link->link)) {
		if (send_queue_space(&link->sq) == 0 || !open_frame(link, 0, 0)) {
			link->sq.blocked = true;
			return;
		}
		link->credits.to_give_back -= link->credits.to_give_back > 0;
		close_frame(link, link->staging.head, 0, NULL, 0, NULL);
		post_batch(link);
	}
}

OUT_OF_LINE void send_open_ahead(struct rdma_link *link)
{
	struct send_queue *sq = &link->sq;

	if (sq->blocked || link->credits.available <= 1 || send_queue_space(sq) < SEND_RESERVE ||
	    !link_is_open(&link->link) || !open_frame(link, 0, PACK_MAX))
		return;
	sq->untracked_sge.addr = (uintptr_t)link->staging.head;
	sq->untracked_max = MIN(sq->depth - sq->slots - SEND_RESERVE,
				send_queue_signal_interval(sq) - 1 - sq->unsignalled);
	/*
	 * The fast path writes only a grant into the trailer, adds no check, and reposts every
	 * receive. Whatever changes one of these conditions schedules a flush, which leads here.
	 */
	if (link->credits.starved || link->credits.asking_back > 0 || link->guarded ||
	    link->rq.depth > link->rq.depth_goal)
		sq->untracked_max = 0;
}

/* Frames go first and receives are posted after, so that posting them delays no reply. */
void send_flush(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);
	struct staging *staging = &link->staging;

	if (unlikely(link->remote.revoked))
		remote_invalidate(&link->remote);
	close_pack(link);
	if (likely(link->sq.batch->owner == &link->sq)) {
		/* The peer learns from the last frame that more would have followed it. */
		if (unlikely(link->credits.starved) && staging->last_trailer) {
			staging->last_trailer->starved = true;
			link->credits.starved = false;
		}
		post_batch(link);
	}
	if (link->rq.filled != link->rq.posted) {
		link->credits.ungranted += link->rq.filled - link->rq.posted;
		rdma_link_check_post(link, "a receive", receive_queue_post(&link->rq, link->qp));
	}
	send_empty_frames(link);
	/* An inline send has freed a buffer, and no completion may come to say so. */
	if (unlikely(staging->exhausted) && staging->spare)
		link_schedule(base);
	staging->exhausted = false;
	if (staging->spare) /* an idle link keeps no buffer but its own */
		send_open_ahead(link);
}

/* Releases what the oldest work request has held. Returns whether it was signalled. */
static inline bool retire(struct rdma_link *link, bool succeeded)
{
	struct pending pending = send_queue_retire(&link->sq);

	if (pending.buffer)
		staging_return(&link->staging, &link->link, pending.buffer);
	if (pending.window && succeeded)
		remote_invalidated(&link->remote, pending.window);
	if (pending.hold) {
		pending.hold->moved += succeeded ? pending.moved : 0;
		hold_drop(pending.hold);
	}
	return pending.signalled;
}

OUT_OF_LINE void send_completed(struct rdma_link *link)
{
	struct send_queue *sq = &link->sq;

	sq->signalled--;
	while (sq->retired != sq->added && !retire(link, true))
		continue;
	flight_note_completion(&link->flight, sq->retired, link->link.reactor->now);
	if (sq->blocked) {
		sq->blocked = false;
		link_schedule(&link->link);
	} else if (link->staging.spare) {
		send_open_ahead(link);
	}
}

void send_abandon(struct rdma_link *link)
{
	if (link->staging.open)
		staging_return(&link->staging, &link->link,
			       staging_close(&link->staging, &link->link));
	while (link->sq.retired != link->sq.added)
		retire(link, false);
}
