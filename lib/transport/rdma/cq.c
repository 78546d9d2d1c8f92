/* SPDX-License-Identifier: BSD-3-Clause */

/* Creating and freeing completion queues, on the control thread. */
#include "transport/rdma/cq.h"

#include <fcntl.h>
#include <stdlib.h>

#include "transport/rdma/explain.h"

#define ENTRIES_MAX 16383

static void destroy(struct completion_queue *cq)
{
	if (cq->verbs) {
		/* The reactor has let go of the queue. Unacknowledged events would hang this. */
		ibv_ack_cq_events(cq->verbs, cq->on_reactor.unacked);
		ibv_destroy_cq(cq->verbs);
	}
	if (cq->channel)
		ibv_destroy_comp_channel(cq->channel);
	free(cq);
}

static int create(struct completion_queue *cq, struct rdma_device *device, int entries)
{
	unsigned vectors = (unsigned)MAX(device->context->num_comp_vectors, 1);

	cq->channel = ibv_create_comp_channel(device->context);
	if (!cq->channel)
		return fail_errno("cannot create a completion channel on %s", device->name);
	fcntl(cq->channel->fd, F_SETFL, O_NONBLOCK);
	entries = MIN(entries, MIN(ENTRIES_MAX, device->limits.max_cqe));
	cq->verbs = ibv_create_cq(device->context, entries, NULL, cq->channel,
				  (int)(device->on_control.next_vector++ % vectors));
	return cq->verbs ? 0 : explain_creation(device, "a completion queue");
}

int cq_reserve(struct rdma_device *device, struct gyre_reactor *reactor, unsigned entries,
	       struct completion_queue **result)
{
	/* Most reactors have a few links, so the first queue is small, and each next one larger. */
	int size = (int)entries * 8;
	struct completion_queue *cq;

	LIST_FOREACH(cq, &device->on_control.cqs, on_control.entry) {
		if (cq->reactor != reactor)
			continue;
		if (!cq->on_control.broken &&
		    cq->on_control.reserved + entries <= (unsigned)cq->verbs->cqe)
			break;
		size = MAX(size, cq->verbs->cqe * 4);
	}
	if (!cq) {
		cq = calloc(1, sizeof(*cq));
		if (!cq)
			return fail_errno("cannot allocate a completion queue");

		int error = create(cq, device, size);

		if (error) {
			destroy(cq);
			return error;
		}
		cq->reactor = reactor;
		LIST_INSERT_HEAD(&device->on_control.cqs, cq, on_control.entry);
	}
	cq->on_control.reserved += entries;
	*result = cq;
	return 0;
}

void cq_release(struct completion_queue *cq, unsigned entries)
{
	cq->on_control.reserved -= entries;
	if (cq->on_control.reserved > 0)
		return;
	LIST_REMOVE(cq, on_control.entry);
	destroy(cq);
}
