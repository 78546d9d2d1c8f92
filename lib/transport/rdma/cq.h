/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Completion queues. Each belongs to one reactor, whose links share it. An overrun would end them
 * all, so a link reserves an entry for every work request that it could have outstanding.
 */
#pragma once

#include "transport/rdma/device.h"
#include "transport/rdma/send_queue.h"

/* A queue pair that completes on a queue: a link's own, or its conduit's. */
struct cq_user {
	struct rdma_link *link; /* NULL unless it has been added */
	LIST_ENTRY(cq_user) entry;
};

struct completion_queue {
	/* Set at creation. Any thread may read them. */
	struct ibv_cq *verbs;
	struct ibv_comp_channel *channel;
	struct gyre_reactor *reactor;

	struct {
		struct source source;
		LIST_HEAD(, cq_user) users; /* that have started, and are not yet reclaimed */
		bool armed;
		unsigned unacked; /* events that have been read from `channel` */
		struct batch batch;
	} on_reactor;

	struct {
		unsigned reserved; /* entries, by all of its links */
		bool broken;       /* it may have failed, so it gets no new links */
		LIST_ENTRY(completion_queue) entry;
	} on_control;
};

/* cq.c, on the control thread. The first reservation creates a queue; the last release frees it. */
int cq_reserve(struct rdma_device *device, struct gyre_reactor *reactor, unsigned entries,
	       struct completion_queue **result);
void cq_release(struct completion_queue *cq, unsigned entries);

/* poll.c, on the reactor. A queue is polled while it has users. */
int poll_add_user(struct completion_queue *cq, struct cq_user *user, struct rdma_link *link);
void poll_remove_user(struct completion_queue *cq, struct cq_user *user);
/* Takes all that has completed for an open link, whose conduit may have a queue of its own. */
void poll_link(struct rdma_link *link);
