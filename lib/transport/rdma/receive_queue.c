/* SPDX-License-Identifier: BSD-3-Clause */

/* Posting receives, and each reactor's budget for them. */
#include "transport/rdma/receive_queue.h"

struct receive_budget {
	uint32_t used; /* the buffers that the reactor's links have beyond RECEIVES_MIN each */
	LIST_HEAD(, receive_queue) borrowers;
};

int receive_queue_start(struct receive_queue *rq, struct gyre_reactor *reactor)
{
	static const struct attachment_key key = { sizeof(struct receive_budget) };

	rq->budget = attachment_get(&reactor->attachments, &key);
	return rq->budget ? 0 : fail(-ENOMEM, "cannot allocate a reactor's receive budget");
}

int receive_queue_post(struct receive_queue *rq, struct ibv_qp *qp)
{
	struct ibv_recv_wr wr[RECEIVE_RING], *bad;
	struct ibv_sge sge[RECEIVE_RING];

	for (unsigned i = 0; rq->posted != rq->filled; i++) {
		sge[i] = rq->sge;
		sge[i].addr = (uintptr_t)rq->buffers[rq->posted++ % RECEIVE_RING]->data;
		wr[i] = rq->wr;
		wr[i].sg_list = &sge[i];
		wr[i].next = rq->posted != rq->filled ? &wr[i + 1] : NULL;
	}
	return ibv_post_recv(qp, wr, &bad);
}

void receive_queue_set_depth(struct receive_queue *rq, struct gyre_reactor *reactor, uint32_t depth)
{
	if (rq->depth == RECEIVES_MIN && depth > RECEIVES_MIN)
		LIST_INSERT_HEAD(&rq->budget->borrowers, rq, borrower);
	else if (rq->depth > RECEIVES_MIN && depth == RECEIVES_MIN)
		LIST_REMOVE(rq, borrower);
	rq->budget->used += depth - rq->depth;
	reactor->counters.extra_receives = rq->budget->used;
	rq->depth = depth;
}

void receive_queue_grow(struct receive_queue *rq, struct gyre_reactor *reactor)
{
	uint32_t wanted = MIN(rq->depth * 2, rq->depth_max);
	struct buffer *buffer;

	while (rq->depth < wanted && rq->budget->used < reactor->gyre->opts.receive_budget &&
	       (buffer = reactor_get_small(reactor))) {
		receive_queue_fill(rq, buffer);
		receive_queue_set_depth(rq, reactor, rq->depth + 1);
	}
	rq->depth_goal = rq->depth;
}

void receive_queue_verify(const struct receive_queue *rq, struct gyre_reactor *reactor)
{
	assert(rq->filled - rq->arrived == rq->depth && rq->posted - rq->arrived <= rq->depth);
	assert(RECEIVES_MIN <= rq->depth_goal && rq->depth_goal <= rq->depth);
	assert(rq->depth <= rq->depth_max);

	const struct receive_queue *other;
	uint32_t used = 0;

	LIST_FOREACH(other, &rq->budget->borrowers, borrower)
		used += other->depth - RECEIVES_MIN;
	assert(rq->budget->used == used && used <= reactor->gyre->opts.receive_budget);
}
