/* SPDX-License-Identifier: BSD-3-Clause */

/* A link's queue pair, from its making to its end. */
#include <stdlib.h>

#include "transport/rdma/internal.h"

#define INLINE_ABSURD 65536U
#define INLINE_WANTED 256
#define INLINE_STEP   16
#define TICK_NS       (250 * GYRE_MSEC)
#define STUCK_MIN_NS  (2 * GYRE_SEC)
#define BYTE_MAX_NS   (4 * GYRE_USEC) /* a link may have a small share of a crowded path */

static bool try_qp(struct rdma_link *link, uint32_t inline_max)
{
	struct ibv_qp_init_attr attributes = {
		.send_cq = link->queue->cq,
		.recv_cq = link->queue->cq,
		.qp_type = IBV_QPT_RC,
		.cap = {
			.max_send_wr = link->send_depth,
			.max_recv_wr = link->window_max,
			.max_send_sge = link->sge_max,
			.max_recv_sge = 1,
			.max_inline_data = inline_max,
		},
	};

	if (rdma_create_qp(link->id, link->device->pd, &attributes) != 0)
		return false;
	link->qp = link->id->qp;
	link->inline_max = attributes.cap.max_inline_data;
	return true;
}

/*
 * No attribute gives the inline limit, and asking for too much fails, so try less and less.
 *
 * A driver that grants more than any work request can hold has not looked at the number. Such a
 * one (MANA) ignores IBV_SEND_INLINE too, and reads the buffer after the post has returned.
 */
static int create_qp(struct rdma_link *link)
{
	if (!link->device->checks_inline && try_qp(link, INLINE_ABSURD)) {
		if (link->inline_max >= INLINE_ABSURD)
			link->inline_max = 0;
		return 0;
	}
	/* A failure for want of memory says nothing about the driver, so it earns no trust. */
	link->device->checks_inline |= errno != ENOMEM;
	for (int inline_max = link->device->checks_inline ? INLINE_WANTED : 0; inline_max >= 0;
	     inline_max -= INLINE_STEP) {
		if (try_qp(link, (uint32_t)inline_max))
			return 0;
	}
	return errno == ENOMEM ? explain_registration(link->device->name, 0)
			       : fail_errno("cannot create a queue pair on %s", link->device->name);
}

/* Each work request can leave an entry in the completion queue, if the queue pair fails. */
static void size_queues(struct rdma_link *link)
{
	const struct ibv_device_attr *limits = &link->device->limits;
	uint32_t entries = (uint32_t)limits->max_cqe;

	link->window_max = MIN(MIN(RECEIVE_RING - 1, (uint32_t)limits->max_qp_wr),
			       MAX(entries / 3, RECEIVES_MIN));
	link->send_depth =
		MIN(MIN(SEND_RING - 1, (uint32_t)limits->max_qp_wr), entries - link->window_max);
	link->sge_max = MIN(SGE_MAX, (uint32_t)limits->max_sge);
	link->reads_max = (uint8_t)MIN(link->reads_max, limits->max_qp_init_rd_atom);
}

static int take_buffers(struct rdma_link *link)
{
	link->spare = device_take_buffer(link->device);
	for (; link->spare && link->window < RECEIVES_MIN; link->window++) {
		link->receives[link->filled] = device_take_buffer(link->device);
		if (!link->receives[link->filled])
			break;
		link->filled++;
	}
	if (link->window < RECEIVES_MIN)
		return fail(-ENOBUFS,
			    "the pool has no %u small buffers for another link; raise "
			    "pool_bytes or small_percent",
			    LINK_BUFFERS);
	link->window_goal = RECEIVES_MIN;

	int error = receive_post(link);

	/* Both sides know of the first receives without being told. */
	link->ungranted = 0;
	link->link.credits = RECEIVES_MIN;
	return error;
}

/* On iWARP a READ would need its local buffer open to the peer. */
static bool can_move_in_place(const struct rdma_link *link)
{
	if (link->passive)
		return !link->device->iwarp && link->reads_max > 0;
	return link->device->has_windows && !link->device->binds_fail;
}

int rdma_link_build(struct rdma_link *link, struct rdma_service *service)
{
	int error = device_get(service, link->id, &link->device);

	if (error)
		return error;
	LIST_INSERT_HEAD(&link->device->links, link, entry);
	link->port = link->id->port_num;
	size_queues(link);
	send_init(link);
	receive_init(link);
	windows_init(link);
	counters_read(link, &link->counters);
	if (can_move_in_place(link))
		link->link.remote = &rdma_remote_ops;

	error = queue_promise(link, link->send_depth + link->window_max);
	if (!error)
		error = create_qp(link);
	return error ? error : take_buffers(link);
}

/* Twice what the device needs to give up on a peer by itself, and time for the bytes under way. */
static uint64_t stuck_limit(const struct rdma_link *link)
{
	uint64_t retries = 7 * (UINT64_C(4096) << link->link.opts.ack_timeout);

	return MAX(STUCK_MIN_NS, 2 * retries) + link->moving * BYTE_MAX_NS;
}

static void tick(struct timer *timer)
{
	struct rdma_link *link = container_of(timer, struct rdma_link, tick);
	bool stuck = link->signalled > 0 && link->retired == link->retired_at_tick;

	link->retired_at_tick = link->retired;
	link->stuck_ticks = stuck ? link->stuck_ticks + 1 : 0;
	if (link->stuck_ticks * TICK_NS >= stuck_limit(link)) {
		link->suspects_queue = true;
		link_fail(&link->link, -ETIMEDOUT,
			  "%s port %u has completed no send for %lu ms; check the peer, the cable "
			  "and the kernel's log",
			  link->device->name, link->port,
			  (unsigned long)(stuck_limit(link) / GYRE_MSEC));
	}
	if (!link->was_busy)
		receive_shrink(link);
	link->was_busy = false;
	if (link->signalled > 0 || link->window > RECEIVES_MIN)
		rdma_link_watch(link);
}

void rdma_link_watch(struct rdma_link *link)
{
	if (link->tick.due == NEVER && link->link.state == LINK_OPEN)
		reactor_timer(link->link.reactor, &link->tick, link->link.reactor->now + TICK_NS);
}

static int start(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);
	int error = queue_start_link(link);

	timer_init(&link->tick, tick);
	if (!error && link->passive)
		control_post(rdma_control(link), &link->accept);
	return error;
}

/*
 * A completion proves that the peer has acknowledged its work request and all before it. Sends that
 * asked for none are followed by an empty WRITE that does: it needs neither a credit nor a key.
 */
static bool finish(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);
	struct ibv_send_wr *bad;
	struct ibv_send_wr marker = {
		.wr_id = (uintptr_t)link | WR_SEND,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
	};

	/* Until those that are due have come, the send queue may be full. */
	if (link->signalled == 0 && link->unsignalled + link->bare > 0) {
		link->unsignalled = link->bare = 0;
		link->signalled = ibv_post_send(link->qp, &marker, &bad) == 0;
	}
	return link->signalled == 0;
}

/* The one slow call that a reactor makes: from here on the peer reaches nothing. */
static void stop(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);

	ibv_modify_qp(link->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
	reactor_timer(base->reactor, &link->tick, NEVER);
	base->reactor->counters.extra_receives -= link->window - RECEIVES_MIN;
	if (link->queue->batch.link == link)
		link->queue->batch.link = NULL;
}

static void destroy(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);

	if (link->suspects_queue)
		link->queue->broken = true;
	if (link->connected)
		rdma_disconnect(link->id);
	windows_destroy(link); /* a bound one can keep its queue pair from being destroyed */
	if (link->qp)
		rdma_destroy_qp(link->id);
	if (link->id && !link->device) {
		rdma_destroy_id(link->id);
		link->id = NULL;
	}
	link->qp = NULL;
}

static void reclaim(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);

	if (link->queue)
		queue_forget_link(link);
	send_abandon(link);
	windows_abandon(link);
}

static void release(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);
	struct rdma_device *device = link->device;

	if (!device)
		return;
	if (link->spare)
		device_return_buffer(device, link->spare);
	for (uint32_t i = link->arrived; i != link->filled; i++)
		device_return_buffer(device, link->receives[i % RECEIVE_RING]);
	if (link->queue)
		queue_release(link->queue, link->send_depth + link->window_max);
	free(link->windows);
	LIST_REMOVE(link, entry);
	device_close_if_unused(device);
	rdma_destroy_id(link->id); /* last, because it keeps the device's context open */
}

const struct transport rdma_transport = {
	.scheme = "rdma",
	.has_ports = true,
	.link_size = sizeof(struct rdma_link),
	.listen = cm_listen,
	.unlisten = cm_unlisten,
	.connect = cm_connect,
	.start = start,
	.open = send_open,
	.attach = send_attach,
	.flush = send_flush,
	.send_at_once = send_at_once,
	.exchange = receive_exchange,
	.finish = finish,
	.stop = stop,
	.destroy = destroy,
	.reclaim = reclaim,
	.release = release,
};
