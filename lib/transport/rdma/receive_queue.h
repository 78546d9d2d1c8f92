/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The buffers of a queue pair's receive queue. Their number is the queue's depth. A link keeps
 * RECEIVES_MIN for life. It borrows more from its reactor's budget (gyre_opts.receive_budget) when
 * the peer says that it is starved of credits, and returns them when it is idle.
 */
#pragma once

#include <infiniband/verbs.h>

#include "reactor/reactor.h"

/* A power of two. The greatest depth is one less, which is what drivers allocate for. */
#define RECEIVE_RING 64U
#define RECEIVES_MIN 4U

struct receive_queue {
	/*
	 * Positions in `buffers`, which count up and wrap. The buffers from `arrived` to `posted`
	 * are the device's, and those from there to `filled` wait to be posted.
	 */
	uint32_t arrived, posted, filled;
	uint32_t depth;            /* buffers in all, with one whose frame is being delivered */
	uint32_t depth_goal;       /* while `depth` is above it, used buffers return to the pool */
	uint32_t depth_max;        /* as the queue pair was created */
	bool was_busy;             /* a message has arrived since the link's last tick */
	struct buffer *delivering; /* to be reused once the frame has been delivered */
	struct ibv_recv_wr wr;     /* filled in once, but for the address in `sge` */
	struct ibv_sge sge;
	struct receive_budget *budget; /* its reactor's */
	struct buffer *buffers[RECEIVE_RING];
	LIST_ENTRY(receive_queue) borrower; /* in the budget, while `depth` is above RECEIVES_MIN */
};

/* On the reactor, before the depth may change: finds the reactor's budget, or allocates it. */
int receive_queue_start(struct receive_queue *rq, struct gyre_reactor *reactor);

/* Adds a buffer to those that wait to be posted. */
static inline void receive_queue_fill(struct receive_queue *rq, struct buffer *buffer)
{
	rq->buffers[rq->filled++ % RECEIVE_RING] = buffer;
}

/* Posts the buffers that wait, of which there is at least one. Returns verbs' result. */
int receive_queue_post(struct receive_queue *rq, struct ibv_qp *qp);

/* The same, more quickly, for `delivering` alone. No other may be waiting. */
static inline int receive_queue_repost(struct receive_queue *rq, struct ibv_qp *qp)
{
	struct ibv_recv_wr *bad;

	receive_queue_fill(rq, rq->delivering);
	rq->posted++;
	rq->sge.addr = (uintptr_t)rq->delivering->data;
	return ibv_post_recv(qp, &rq->wr, &bad);
}

/* Sets the depth, and charges or credits the reactor's budget with the difference. */
void receive_queue_set_depth(struct receive_queue *rq, struct gyre_reactor *reactor,
			     uint32_t depth);

/* Doubles the depth, as far as the queue pair, the budget and the pool allow. */
void receive_queue_grow(struct receive_queue *rq, struct gyre_reactor *reactor);

/* Has `delivering` posted again by the next flush, unless the queue is shrinking. */
static inline void receive_queue_recycle(struct receive_queue *rq, struct gyre_reactor *reactor)
{
	if (likely(rq->depth <= rq->depth_goal)) {
		receive_queue_fill(rq, rq->delivering);
	} else {
		receive_queue_set_depth(rq, reactor, rq->depth - 1);
		reactor_put(reactor, rq->delivering);
	}
}

void receive_queue_verify(const struct receive_queue *rq, struct gyre_reactor *reactor);
