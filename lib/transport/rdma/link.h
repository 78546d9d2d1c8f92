/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * rdma://host:port: a link is a reliable connection, made through rdma_cm.
 *
 * A frame is one SEND: the body, padding to 8 bytes, the head, and a trailer (credits.h). The body
 * goes first so that it lands at the start of a receive buffer, where it is aligned. On a checked
 * link a struct frame_check follows, and on a sealed one a struct frame_seal. For both, the trailer
 * is the end of the head.
 *
 * The two ends get their keys at different times, and grant credits meanwhile. So an end seals its
 * frames from the first that has a message on, and takes empty plain ones until a sealed one comes.
 *
 * Each part of a link has its own header. Three files join the parts: link.c builds and ends a
 * link, send.c sends its frames, and poll.c takes its completions and delivers its frames.
 */
#pragma once

#include "transport/check.h"
#include "transport/rdma/conduit_qp.h"
#include "transport/rdma/domain.h"
#include "transport/rdma/explain.h"
#include "transport/rdma/remote.h"
#include "transport/rdma/staging.h"
#include "transport/secure/seal.h"

/* A slow timer, which notices sends that never complete and receives that are not needed. */
struct watchdog {
	struct timer timer;
	uint32_t retired;     /* the send queue's `retired` at the last tick */
	uint32_t stuck_ticks; /* ticks in a row with a completion due, and none taken */
	bool overdue; /* they have lasted long enough to cast doubt on the completion queue */
};

struct rdma_link {
	struct link link;

	/* Set by the control thread before link_connected(). Any thread may read them. */
	struct ibv_qp *qp;
	struct completion_queue *cq;
	struct rdma_device *device;
	struct thread_domain *domain; /* its reactor's; NULL if it has to do without */
	struct ibv_pd *pd;            /* for its queue pairs: the domain's, or else the device's */
	uint8_t port;
	bool passive; /* this is the server's end */
	bool relaxed; /* the device's memory is registered with relaxed ordering */

	/* The reactor's, from link_connected() until reclaim(). */
	bool guarded;     /* it is checked or sealed */
	bool suspects_cq; /* the link failed in a way that a dead completion queue would explain */
	struct credits credits;
	struct staging staging;
	struct remote remote;
	struct flight flight;
	struct receive_queue rq;
	struct send_queue sq;
	struct watchdog watchdog;
	struct explanation explanation;
	struct cq_user cq_user;

	struct conduit_qp conduit_qp;

	struct {
		struct cm_connection cm;
		uint64_t port_counters[PORT_COUNTERS]; /* when the link was built */
		LIST_ENTRY(rdma_link) entry;           /* in its device */
	} on_control;
};

static inline struct rdma_link *rdma_link_of(const struct link *link)
{
	return container_of(link, struct rdma_link, link);
}

/* On the reactor: takes the result of posting `what`, and fails the link if that was refused. */
static inline void rdma_link_check_post(struct rdma_link *link, const char *what, int result)
{
	if (unlikely(result))
		link_fail(&link->link, explain_post(link->device, what, result), "%s",
			  gyre_last_error());
}

/* Whether `count` more work requests fit. If not, the owner is pumped after a completion. */
static inline bool rdma_link_can_post(struct rdma_link *link, unsigned count)
{
	bool fits =
		send_queue_space(&link->sq) >= count + SEND_RESERVE && link_is_open(&link->link);

	link->sq.blocked |= !fits;
	return fits;
}

/* On the reactor: starts the watchdog, unless it is running. */
void rdma_link_watch(struct rdma_link *link);

/* On the control thread: creates the queue pair on the link's id, and finds its first buffers. */
int rdma_link_build(struct rdma_link *link);
