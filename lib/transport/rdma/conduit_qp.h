/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The queue pair of a link's conduit (transport/conduit.h). It has an rdma_cm connection of its
 * own, to the address that the link's has, and a piece is one SEND.
 */
#pragma once

#include "transport/rdma/cq.h"

struct conduit_qp {
	/* Set by the control thread before it posts `adopt`. */
	struct ibv_qp *qp;
	struct completion_queue *cq;
	struct piece_queue *queues;
	uint32_t depth;

	/* The reactor's. */
	struct cq_user cq_user;
	uint32_t signalled;   /* completions of sends that are due */
	uint32_t stuck_ticks; /* of the link's watchdog, for which one has been due and none came */

	struct job dial, accept; /* for the control thread */
	struct job adopt, fail;  /* for the reactor */

	struct {
		struct rdma_cm_id *id;
		struct cm_handler handler;
		bool connected; /* so closing must disconnect */
		/* The first failure, which the reactor reads when it runs `fail`. */
		int error;
		char cause[160];
	} on_control;
};

/* The most entries of a piece. Larger work requests would cost more memory than they save time. */
#define PIECE_ENTRIES_MAX 16U

static inline unsigned conduit_qp_entries(const struct rdma_device *device)
{
	return MIN(PIECE_ENTRIES_MAX, (unsigned)device->limits.max_sge);
}

/* conduit_qp.c, on the reactor. */
extern const struct conduit_ops conduit_qp_ops;
void conduit_qp_completed(struct rdma_link *link, const struct ibv_wc *completion);

/* conduit_cm.c, on the reactor: has the control thread connect. */
void conduit_cm_dial(struct link *link);

/* On the control thread: takes a connect request that is for a conduit. False for any other. */
bool conduit_cm_take_request(struct cm_service *service, const struct rdma_cm_event *event);

/* On the control thread: a conduit's share of the transport's destroy() and release(). */
void conduit_cm_destroy(struct conduit_qp *conduit);
void conduit_cm_release(struct conduit_qp *conduit);
