/* SPDX-License-Identifier: BSD-3-Clause */

/* Completion queues. Each belongs to one reactor, and holds all that its links could ever post. */
#include <fcntl.h>
#include <stdlib.h>

#include "transport/rdma/internal.h"

#define ENTRIES_WANTED 16383
#define POLL_BATCH     32
#define ACK_BATCH      256U /* acknowledging events takes a mutex */

/*
 * A link that has ended gets everything back when it is reclaimed, so one that lingers only counts
 * its completions. One that has yet to start would lose count of its receives, but the client
 * speaks first, so it is owed no frame.
 */
static void discard(struct rdma_link *link, const struct ibv_wc *completion)
{
	if (completion->status != IBV_WC_SUCCESS)
		link->link.linger_ticks = 0;
	else if (completion->wr_id & WR_SEND)
		link->signalled--;
	else if (link->link.state == LINK_CONNECTING)
		link_fail(&link->link, -EPROTO,
			  "what listens there is not a Gyre server; check the address");
}

/* Completions may have been lost, and a link that missed one would deliver the wrong buffer. */
static __attribute__((cold)) void fail_links(struct rdma_queue *queue, const char *action)
{
	struct rdma_link *link;

	LIST_FOREACH(link, &queue->started, on_queue) {
		if (link->link.state != LINK_OPEN)
			continue;
		link->suspects_queue = true;
		link_fail(&link->link, -EIO,
			  "%s cannot %s a completion queue; see the kernel's log",
			  link->device->name, action);
	}
}

static inline struct rdma_link *link_of(const struct ibv_wc *completion)
{
	return (void *)(uintptr_t)(completion->wr_id & ~WR_SEND);
}

static OUT_OF_LINE void take_batch(struct rdma_queue *queue, const struct ibv_wc *completions,
				   int count)
{
	if (unlikely(count < 0))
		fail_links(queue, "poll");
	for (int i = 0; i < count; i++) {
		const struct ibv_wc *completion = &completions[i];
		struct rdma_link *link = link_of(completion);

		if (unlikely(link->link.state != LINK_OPEN))
			discard(link, completion);
		else if (unlikely(completion->status != IBV_WC_SUCCESS))
			explain_failure(link, completion);
		else if (completion->wr_id & WR_SEND)
			send_completed(link);
		else
			receive_completed(link, completion->byte_len, false);
	}
}

static inline bool is_good_receive(const struct ibv_wc *completion)
{
	return !(completion->wr_id & WR_SEND) && completion->status == IBV_WC_SUCCESS &&
	       link_of(completion)->link.state == LINK_OPEN;
}

static OUT_OF_LINE bool poll_queue(struct source *source)
{
	struct rdma_queue *queue = container_of(source, struct rdma_queue, source);
	struct ibv_wc completions[POLL_BATCH];
	int count = ibv_poll_cq(queue->cq, POLL_BATCH, completions);

	if (likely(count == 1 && is_good_receive(completions))) {
		receive_completed_alone(link_of(completions), completions->byte_len);
		return true;
	}
	if (count != 0)
		take_batch(queue, completions, count);
	return count > 0;
}

static void acknowledge_events(struct rdma_queue *queue)
{
	ibv_ack_cq_events(queue->cq, queue->unacked);
	queue->unacked = 0;
}

/* The event is read only now, so that the work it announced has not had to wait for that. */
static bool arm(struct source *source)
{
	struct rdma_queue *queue = container_of(source, struct rdma_queue, source);
	struct ibv_cq *cq;
	void *context;

	if (source->signalled && ibv_get_cq_event(queue->channel, &cq, &context) == 0) {
		queue->armed = false;
		if (++queue->unacked == ACK_BATCH)
			acknowledge_events(queue);
	}
	source->signalled = false;
	/* If it is armed still, any completion since then has made the descriptor readable. */
	if (!queue->armed && ibv_req_notify_cq(queue->cq, 0) != 0)
		fail_links(queue, "arm");
	queue->armed = true;
	return !poll_queue(source); /* bnxt_re arms only in this poll */
}

int queue_start_link(struct rdma_link *link)
{
	struct rdma_queue *queue = link->queue;
	int error = LIST_EMPTY(&queue->started) ? source_add(queue->reactor, &queue->source) : 0;

	if (!error)
		LIST_INSERT_HEAD(&queue->started, link, on_queue);
	return error;
}

void queue_catch_up(struct rdma_queue *queue)
{
	for (int left = queue->cq->cqe; left > 0 && poll_queue(&queue->source);)
		left -= POLL_BATCH;
}

/* Some drivers keep the completions of a queue pair that is gone, and those point to its link. */
void queue_forget_link(struct rdma_link *link)
{
	struct rdma_queue *queue = link->queue;

	queue_catch_up(queue);
	if (!link->link.started)
		return;
	LIST_REMOVE(link, on_queue);
	if (LIST_EMPTY(&queue->started))
		source_remove(queue->reactor, &queue->source);
}

static void queue_free(struct rdma_queue *queue)
{
	if (queue->cq) {
		acknowledge_events(queue);
		ibv_destroy_cq(queue->cq);
	}
	if (queue->channel)
		ibv_destroy_comp_channel(queue->channel);
	free(queue);
}

static int queue_open(struct rdma_queue *queue, struct rdma_device *device, unsigned needed)
{
	static const struct source_ops ops = { .poll = poll_queue, .arm = arm };
	int vector =
		(int)(device->next_vector++ % (unsigned)MAX(device->context->num_comp_vectors, 1));

	queue->channel = ibv_create_comp_channel(device->context);
	if (!queue->channel)
		return fail_errno("cannot create a completion channel on %s", device->name);
	fcntl(queue->channel->fd, F_SETFL, O_NONBLOCK);
	queue->source = (struct source){ .ops = &ops, .fd = queue->channel->fd };

	/* Most reactors have a few links, so the first queue is small, and each next one larger. */
	int entries = (int)needed * 8;
	const struct rdma_queue *other;

	LIST_FOREACH(other, &device->queues, entry) {
		if (other->reactor == queue->reactor)
			entries = MAX(entries, other->cq->cqe * 4);
	}
	entries = MIN(entries, MIN(ENTRIES_WANTED, device->limits.max_cqe));
	queue->cq = ibv_create_cq(device->context, entries, NULL, queue->channel, vector);
	if (!queue->cq)
		return errno == ENOMEM
			       ? explain_registration(device->name, 0)
			       : fail_errno("cannot create a completion queue on %s", device->name);
	return 0;
}

int queue_promise(struct rdma_link *link, unsigned entries)
{
	struct rdma_queue *queue;

	LIST_FOREACH(queue, &link->device->queues, entry) {
		if (queue->reactor == link->link.reactor && !queue->broken &&
		    queue->promised + entries <= (unsigned)queue->cq->cqe)
			break;
	}
	if (!queue) {
		queue = calloc(1, sizeof(*queue));
		if (!queue)
			return fail_errno("cannot allocate a completion queue");
		queue->reactor = link->link.reactor;

		int error = queue_open(queue, link->device, entries);

		if (error) {
			queue_free(queue);
			return error;
		}
		LIST_INSERT_HEAD(&link->device->queues, queue, entry);
	}
	queue->promised += entries;
	link->queue = queue;
	return 0;
}

void queue_release(struct rdma_queue *queue, unsigned entries)
{
	queue->promised -= entries;
	if (queue->promised > 0)
		return;
	LIST_REMOVE(queue, entry);
	queue_free(queue);
}
