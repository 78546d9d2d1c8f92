/* SPDX-License-Identifier: BSD-3-Clause */

/* Polling a completion queue, and delivering the frames that have arrived. On the reactor. */
#include "transport/rdma/send.h"

#define POLL_BATCH 32
#define ACK_BATCH  256U /* acknowledging events takes a mutex */

/*
 * Soft-RoCE reports an invalidation with the kernel's own flag, which to verbs means something
 * else. That must not be missed: invalidating the window a second time crashes the kernel.
 */
#define SOFT_ROCE_VENDOR   0xffffffU
#define SOFT_ROCE_WITH_INV IBV_WC_IP_CSUM_OK
#define ANY_WITH_INV       (IBV_WC_WITH_INV | SOFT_ROCE_WITH_INV)

/* Finds the parts of the `length` bytes at `data`, which end with the trailer. */
static inline bool parse_frame(const uint8_t *data, uint32_t length, struct trailer *trailer,
			       struct frame *frame)
{
	if (unlikely(length < sizeof(*trailer) || length % 8 != 0))
		return false;
	length -= sizeof(*trailer);
	memcpy(trailer, data + length, sizeof(*trailer));
	*frame = (struct frame){ .head = data, .head_len = length };
	if (likely(trailer->body_len == 0))
		return true;
	if (unlikely(trailer->body_len > length))
		return false;
	frame->body = data;
	frame->body_len = trailer->body_len;
	frame->head += align8(trailer->body_len);
	frame->head_len -= align8(trailer->body_len);
	return true;
}

/* Verifies the `length` bytes that have arrived on a checked link. If not intact, it has failed. */
static OUT_OF_LINE bool is_intact(struct link *link, const uint8_t *data, uint32_t length)
{
	const uint32_t check = sizeof(struct frame_check);
	struct trailer trailer;
	struct frame frame;

	if (length < check || !parse_frame(data, length - check, &trailer, &frame))
		return check_mismatch(link, "the trailer of a frame");
	frame.head_len += sizeof(trailer) + check;
	return check_and_strip(link, &frame);
}

/* Before a frame is delivered: opens one in the other direction, for the owner's answer. */
static inline void expect_answer(struct rdma_link *link)
{
	link->rq.was_busy = true;
	if (unlikely(!link->link.tx))
		send_open_ahead(link);
}

/* After a frame is delivered: a flush will post the receive, and send the answer and credits. */
static OUT_OF_LINE void leave_to_flush(struct rdma_link *link)
{
	receive_queue_recycle(&link->rq, link->link.reactor);
	link_schedule(&link->link);
}

/* Delivers a frame whose answer waits for the end of the turn, and does what its trailer asks. */
static OUT_OF_LINE void deliver_in_turn(struct rdma_link *link, const struct frame *frame,
					struct trailer trailer)
{
	if (unlikely(trailer.give_back))
		link->credits.to_give_back = trailer.give_back;
	if (likely(frame->head_len > 0)) {
		expect_answer(link);
		link->link.events->receive(&link->link, frame);
	} else {
		link_note_progress(&link->link);
	}
	leave_to_flush(link);
	if (unlikely(trailer.starved) && link_is_open(&link->link)) {
		receive_queue_grow(&link->rq, link->link.reactor);
		rdma_link_watch(link);
	}
}

static __attribute__((cold)) void reject_frame(struct link *link)
{
	link_fail(link, -EPROTO, "the peer sent a malformed frame, or one without a credit");
}

/* Whether a frame of that length must be sealed. A plain one can only grant credits. */
static inline bool must_be_sealed(const struct link *link, uint32_t length)
{
	return link->seal &&
	       (link->seal->in.frames > 0 || length != sizeof(struct trailer) + check_len(link));
}

static OUT_OF_LINE void take_sealed_frame(struct rdma_link *link, uint32_t length)
{
	struct link *base = &link->link;
	struct receive_queue *rq = &link->rq;
	uint8_t *data = rq->delivering->data;
	struct frame_seal seal = { 0 };
	struct trailer trailer;

	if (length >= sizeof(seal))
		memcpy(&seal, data + length - sizeof(seal), sizeof(seal));
	if (unlikely(align8(seal.body_len) + seal.head_len + sizeof(seal) != length)) {
		check_mismatch(base, "the end of a frame");
		return;
	}

	uint8_t *head = data + align8(seal.body_len);
	struct frame frame = { .head = head, .head_len = seal.head_len - sizeof(trailer) };

	if (!seal_check_lengths(base, &seal) || !seal_open_head(base, &seal, head) ||
	    !seal_open_body(base, &seal, data, &frame))
		return;
	memcpy(&trailer, head + frame.head_len, sizeof(trailer));
	if (unlikely(!credits_receive(&link->credits, trailer.grant, rq->posted - rq->arrived))) {
		reject_frame(base);
		return;
	}
	rq->arrived++;
	deliver_in_turn(link, &frame, trailer);
}

/*
 * Takes a successful receive. `alone` is a constant: it says that the completion has no other to
 * share a doorbell with, so that its answer need not wait for the end of the turn.
 */
static ALWAYS_INLINE void take_frame(struct rdma_link *link, uint32_t length, bool alone)
{
	struct link *base = &link->link;
	struct receive_queue *rq = &link->rq;
	struct trailer trailer;
	struct frame frame;

	rq->delivering = rq->buffers[rq->arrived % RECEIVE_RING];
	if (unlikely(link->guarded)) {
		if (must_be_sealed(base, length)) {
			take_sealed_frame(link, length);
			return;
		}
		if (base->checked && !is_intact(base, rq->delivering->data, length))
			return;
		length -= check_len(base);
	}
	if (unlikely(!parse_frame(rq->delivering->data, length, &trailer, &frame) ||
		     !credits_receive(&link->credits, trailer.grant, rq->posted - rq->arrived))) {
		reject_frame(base);
		return;
	}
	rq->arrived++;
	if (unlikely(!alone || trailer.give_back || trailer.starved || frame.head_len == 0)) {
		deliver_in_turn(link, &frame, trailer);
		return;
	}
	expect_answer(link);
	if (likely(link_deliver(base, &frame) && send_untracked(link))) {
		link->credits.ungranted++;
		rdma_link_check_post(link, "a receive", receive_queue_repost(rq, link->qp));
	} else {
		leave_to_flush(link);
	}
}

/* Takes a frame that has closed a window. It must hold the reply to that window's call. */
static OUT_OF_LINE void take_invalidating_frame(struct rdma_link *link, const struct ibv_wc *wc)
{
	link->remote.has_closed_key = (wc->wc_flags & IBV_WC_WITH_INV) ||
				      link->device->limits.vendor_id == SOFT_ROCE_VENDOR;
	link->remote.closed_key = wc->invalidated_rkey;
	take_frame(link, wc->byte_len, false);
	if (link->remote.has_closed_key)
		link_fail(&link->link, -EPROTO,
			  "the peer closed a memory window of a call that it did not answer");
}

/*
 * Takes a completion of a link that has ended. The link gets everything back when it is reclaimed,
 * and until then only counts its sends, for finish().
 */
static void discard(struct rdma_link *link, const struct ibv_wc *completion)
{
	if (completion->status != IBV_WC_SUCCESS)
		link->link.linger_ticks = 0;
	else if (completion->wr_id & WR_SEND)
		link->sq.signalled--;
}

/* Completions may have been lost, and a link that missed one would deliver the wrong buffer. */
static __attribute__((cold)) void fail_links(struct completion_queue *cq, const char *action)
{
	const struct cq_user *user;

	LIST_FOREACH(user, &cq->on_reactor.users, entry) {
		struct rdma_link *link = user->link;

		if (!link_is_open(&link->link))
			continue;
		link->suspects_cq = true;
		link_fail(&link->link, -EIO,
			  "%s cannot %s a completion queue; see the kernel's log",
			  link->device->name, action);
	}
}

static inline struct rdma_link *link_of(const struct ibv_wc *completion)
{
	return (void *)(uintptr_t)(completion->wr_id & ~WR_KIND);
}

static OUT_OF_LINE void take_batch(struct completion_queue *cq, const struct ibv_wc *wc, int count)
{
	if (unlikely(count < 0))
		fail_links(cq, "poll");
	for (; count > 0; count--, wc++) {
		struct rdma_link *link = link_of(wc);

		if (unlikely(wc->wr_id & WR_PIECE))
			conduit_qp_completed(link, wc);
		else if (!link_is_open(&link->link))
			discard(link, wc);
		else if (unlikely(wc->status != IBV_WC_SUCCESS))
			explain_completion(link, wc);
		else if (wc->wr_id & WR_SEND)
			send_completed(link);
		else if (unlikely(wc->wc_flags & ANY_WITH_INV))
			take_invalidating_frame(link, wc);
		else
			take_frame(link, wc->byte_len, false);
	}
}

static OUT_OF_LINE bool poll_once(struct source *source)
{
	struct completion_queue *cq = container_of(source, typeof(*cq), on_reactor.source);
	struct ibv_wc wc[POLL_BATCH];
	int count = ibv_poll_cq(cq->verbs, POLL_BATCH, wc);

	if (likely(count == 1 && !(wc->wr_id & WR_SEND) && wc->status == IBV_WC_SUCCESS &&
		   !(wc->wc_flags & ANY_WITH_INV) && link_is_open(&link_of(wc)->link))) {
		take_frame(link_of(wc), wc->byte_len, true);
		return true;
	}
	if (count != 0)
		take_batch(cq, wc, count);
	return count > 0;
}

/* The event is read only now, so that the work it announced has not had to wait for that. */
static bool arm(struct source *source)
{
	struct completion_queue *cq = container_of(source, typeof(*cq), on_reactor.source);
	struct ibv_cq *verbs;
	void *context;

	if (source->signalled && ibv_get_cq_event(cq->channel, &verbs, &context) == 0) {
		cq->on_reactor.armed = false;
		cq->on_reactor.unacked = (cq->on_reactor.unacked + 1) % ACK_BATCH;
		if (cq->on_reactor.unacked == 0)
			ibv_ack_cq_events(cq->verbs, ACK_BATCH);
	}
	source->signalled = false;
	/* If it is armed still, any completion since then has made the descriptor readable. */
	if (!cq->on_reactor.armed && ibv_req_notify_cq(cq->verbs, 0) != 0)
		fail_links(cq, "arm");
	cq->on_reactor.armed = true;
	return !poll_once(source); /* bnxt_re arms only in this poll */
}

int poll_add_user(struct completion_queue *cq, struct cq_user *user, struct rdma_link *link)
{
	static const struct source_ops ops = { .poll = poll_once, .arm = arm };
	struct source *source = &cq->on_reactor.source;

	source->ops = &ops;
	source->fd = cq->channel->fd;

	int error = LIST_EMPTY(&cq->on_reactor.users) ? source_add(cq->reactor, source) : 0;

	if (error)
		return error;
	user->link = link;
	LIST_INSERT_HEAD(&cq->on_reactor.users, user, entry);
	return 0;
}

/* Takes all the completions that the queue holds now. */
static void poll_all(struct completion_queue *cq)
{
	for (int left = cq->verbs->cqe; left > 0 && poll_once(&cq->on_reactor.source);)
		left -= POLL_BATCH;
}

void poll_link(struct rdma_link *link)
{
	if (!link_is_open(&link->link))
		return;
	poll_all(link->cq);
	if (link->conduit_qp.cq_user.link)
		poll_all(link->conduit_qp.cq);
}

/* Some drivers keep the completions of a destroyed queue pair, and those point to its link. */
void poll_remove_user(struct completion_queue *cq, struct cq_user *user)
{
	poll_all(cq);
	if (!user->link)
		return;
	LIST_REMOVE(user, entry);
	if (LIST_EMPTY(&cq->on_reactor.users))
		source_remove(cq->reactor, &cq->on_reactor.source);
}
