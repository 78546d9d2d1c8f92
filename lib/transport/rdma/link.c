/* SPDX-License-Identifier: BSD-3-Clause */

/* An RDMA link from its building to its end, and the transport's table of operations. */
#include <stdlib.h>

#include "env/random.h"
#include "transport/rdma/send.h"

#define INLINE_ABSURD 65536U
#define INLINE_WANTED 256
#define INLINE_STEP   16
#define TICK_NS       (250 * GYRE_MSEC)
#define BYTE_MAX_NS   (4 * GYRE_USEC) /* a link may have a small share of a crowded path */

/* After this long without a completion that is due, the completion queue may be dead. */
#define SUSPECT_NS (2 * GYRE_SEC)
/* ConnectX firmware raises a shorter ack_timeout to this one. */
#define ACK_TIMEOUT_FLOOR 16

static bool try_qp(struct rdma_link *link, uint32_t inline_max)
{
	struct ibv_qp_init_attr attributes = {
		.send_cq = link->cq->verbs,
		.recv_cq = link->cq->verbs,
		.qp_type = IBV_QPT_RC,
		.cap = {
			.max_send_wr = link->sq.depth,
			.max_recv_wr = link->rq.depth_max,
			.max_send_sge = link->sq.sge_max,
			.max_recv_sge = 1,
			.max_inline_data = inline_max,
		},
	};

	if (rdma_create_qp(link->on_control.cm.id, link->pd, &attributes) != 0)
		return false;
	link->qp = link->on_control.cm.id->qp;
	link->sq.inline_max = attributes.cap.max_inline_data;
	return true;
}

/*
 * No attribute gives the inline limit, and asking for too much fails, so try less and less.
 *
 * A driver that grants more than any work request can hold has not looked at the number. Such a
 * one (MANA) ignores IBV_SEND_INLINE too, and reads the buffer after the post has returned.
 */
static bool try_inline_sizes(struct rdma_link *link, bool *checks_inline)
{
	if (!*checks_inline && try_qp(link, INLINE_ABSURD)) {
		if (link->sq.inline_max >= INLINE_ABSURD)
			link->sq.inline_max = 0;
		return true;
	}
	/* A failure for want of memory does not show that the driver checks the size. */
	*checks_inline |= errno != ENOMEM;
	for (int size = *checks_inline ? INLINE_WANTED : 0; size >= 0; size -= INLINE_STEP) {
		if (try_qp(link, (uint32_t)size))
			return true;
	}
	return false;
}

/* In the reactor's thread domain if the device allows that, and else outside. */
static int create_qp(struct rdma_link *link)
{
	struct rdma_device *device = link->device;
	bool checks_inline = device->on_control.checks_inline;

	link->domain = domain_get(device, link->link.reactor);
	if (link->domain) {
		link->pd = link->domain->pd;
		if (try_inline_sizes(link, &checks_inline)) {
			device->on_control.checks_inline = checks_inline;
			return 0;
		}
		domain_put(link->domain);
		link->domain = NULL;
	}
	link->pd = device->pd;
	return try_inline_sizes(link, &device->on_control.checks_inline)
		       ? 0
		       : explain_creation(device, "a queue pair");
}

/* Both queues must fit one completion queue: if the queue pair fails, every request completes. */
static void init_queues(struct rdma_link *link, struct send_queue *sq, struct receive_queue *rq)
{
	const struct ibv_device_attr *limits = &link->device->limits;
	uint32_t entries = (uint32_t)limits->max_cqe, wr_max = (uint32_t)limits->max_qp_wr;

	rq->depth_max = MIN(MIN(RECEIVE_RING - 1, wr_max), MAX(entries / 3, RECEIVES_MIN));
	rq->depth = rq->depth_goal = RECEIVES_MIN;
	rq->wr =
		(struct ibv_recv_wr){ .wr_id = (uintptr_t)link, .sg_list = &rq->sge, .num_sge = 1 };
	rq->sge.length = link->link.reactor->gyre->pool.classes[BUFFER_SMALL].bytes;
	rq->sge.lkey = sq->untracked_sge.lkey = link->device->pool_key;
	sq->depth = MIN(MIN(SEND_RING - 1, wr_max), entries - rq->depth_max);
	sq->sge_max = MIN(SGE_MAX, (uint32_t)limits->max_sge);
	sq->untracked_wr = (struct ibv_send_wr){
		.wr_id = (uintptr_t)link | WR_SEND,
		.sg_list = &sq->untracked_sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_INLINE,
	};
}

static int take_first_buffers(struct rdma_link *link)
{
	const struct gyre_opts *opts = &link->link.reactor->gyre->opts;
	int node = link->link.reactor->cache.node;
	struct buffer *buffer = link->staging.spare = device_take_buffer(link->device, node);

	while (buffer && link->rq.filled < RECEIVES_MIN &&
	       (buffer = device_take_buffer(link->device, node)))
		receive_queue_fill(&link->rq, buffer);
	if (!buffer)
		return fail(-ENOBUFS,
			    "the pool has no %u small buffers for another link; raise "
			    "pool_bytes above %zu, or small_percent above %u",
			    LINK_BUFFERS, opts->pool_bytes, opts->small_percent);
	return 0;
}

/*
 * The first RECEIVES_MIN receives need no grant. A server posts them before it accepts, and a
 * client before it sends its first frame, which no frame of the server's precedes.
 */
static int post_first_receives(struct rdma_link *link)
{
	int result = receive_queue_post(&link->rq, link->qp);

	link->credits.available = RECEIVES_MIN;
	return result ? explain_post(link->device, "a receive", result) : 0;
}

int rdma_link_build(struct rdma_link *link)
{
	struct cm_connection *cm = &link->on_control.cm;
	int error = device_get(cm->service, cm->id, &link->device);
	struct rdma_device *device = link->device;

	if (error)
		return error;
	LIST_INSERT_HEAD(&device->on_control.links, link, on_control.entry);
	link->port = cm->id->port_num;
	link->relaxed = device->on_control.relaxed;
	cm->reads_max = (uint8_t)MIN(cm->reads_max, device->limits.max_qp_init_rd_atom);
	init_queues(link, &link->sq, &link->rq);
	explain_read_counters(link, link->on_control.port_counters);
	/* A server must READ, which on iWARP would open its buffer to the peer. A client binds. */
	if (link->passive ? !device->iwarp && cm->reads_max > 0
			  : device->has_windows && !device->binds_fail)
		link->link.remote = &remote_ops;
	link->link.conduit.ops = &conduit_qp_ops;
	if (link->passive)
		random_fill(&link->link.conduit.token, sizeof(link->link.conduit.token));

	error = cq_reserve(device, link->link.reactor, link->sq.depth + link->rq.depth_max,
			   &link->cq);
	if (error)
		return error;
	link->sq.batch = &link->cq->on_reactor.batch;
	return create_qp(link) ?: take_first_buffers(link);
}

/*
 * How long a completion may be overdue. The device's own verdict on a lost peer, status 12, must
 * come first: that takes seven tries, and a device may stretch each to four times its timeout.
 */
static uint64_t patience(const struct rdma_link *link)
{
	uint64_t timeout = UINT64_C(4096) << MAX(link->link.opts.ack_timeout, ACK_TIMEOUT_FLOOR);

	return timeout * 4 * 7 + TICK_NS;
}

/* A piece is sent only when its receive is posted, so its completion needs no reactor either. */
static void watch_conduit(struct rdma_link *link)
{
	struct conduit_qp *conduit = &link->conduit_qp;
	uint64_t limit = patience(link) + conduit->queues[CONDUIT_OUT].moving * BYTE_MAX_NS;

	if (conduit->stuck_ticks++ * TICK_NS >= limit)
		link_fail(&link->link, -ETIMEDOUT,
			  "%s port %u has completed no piece of a payload for %lu ms; check the "
			  "peer, the cable and the kernel's log",
			  link->device->name, link->port, (unsigned long)(limit / GYRE_MSEC));
	rdma_link_watch(link);
}

static void tick(struct timer *timer)
{
	struct rdma_link *link = container_of(timer, struct rdma_link, watchdog.timer);
	struct watchdog *watchdog = &link->watchdog;
	struct receive_queue *rq = &link->rq;
	bool stuck = link->sq.signalled > 0 && link->sq.retired == watchdog->retired;
	uint64_t moving_ns = link->sq.moving * BYTE_MAX_NS;
	uint64_t limit = patience(link) + moving_ns;

	watchdog->retired = link->sq.retired;
	watchdog->stuck_ticks = stuck ? watchdog->stuck_ticks + 1 : 0;
	/* This is noted well before the limit, since the owner's heartbeat may end the link. */
	watchdog->overdue = watchdog->stuck_ticks * TICK_NS >= SUSPECT_NS + moving_ns;
	if (watchdog->stuck_ticks * TICK_NS >= limit) {
		link_fail(&link->link, -ETIMEDOUT,
			  "%s port %u has completed no send for %lu ms; check the peer, the cable "
			  "and the kernel's log",
			  link->device->name, link->port, (unsigned long)(limit / GYRE_MSEC));
	}
	if (!rq->was_busy && rq->depth > RECEIVES_MIN) {
		rq->depth_goal = RECEIVES_MIN;
		link->credits.asking_back = rq->depth - RECEIVES_MIN;
		link_schedule(&link->link);
	}
	rq->was_busy = false;
	if (link->conduit_qp.signalled > 0)
		watch_conduit(link);
	if (link->sq.signalled > 0 || rq->depth > RECEIVES_MIN)
		rdma_link_watch(link);
}

void rdma_link_watch(struct rdma_link *link)
{
	struct gyre_reactor *reactor = link->link.reactor;

	if (link->watchdog.timer.due == NEVER && link_is_open(&link->link))
		reactor_timer(reactor, &link->watchdog.timer, reactor->now + TICK_NS);
}

static int start(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);
	struct gyre_reactor_stats *counters = &base->reactor->counters;
	int error = receive_queue_start(&link->rq, base->reactor)
			    ?: post_first_receives(link)
			    ?: poll_add_user(link->cq, &link->cq_user, link);

	if (error)
		return error;
	timer_init(&link->watchdog.timer, tick);
	link->flight = FLIGHT_FIRST;
	link->guarded = base->checked;
	counters->rdma_links++;
	counters->relaxed_links += link->relaxed;
	counters->thread_domain_links += link->domain != NULL;
	if (link->passive)
		control_post(link_control(base), &link->on_control.cm.accept);
	return 0;
}

static void locate(struct link *base, bool is_server, struct sockaddr_storage *address)
{
	const struct rdma_addr *ends = &rdma_link_of(base)->on_control.cm.id->route.addr;

	*address = is_server ? ends->src_storage : ends->dst_storage;
}

static struct buffer *exchange(struct link *base, struct buffer *buffer)
{
	struct buffer *full = rdma_link_of(base)->rq.delivering;

	rdma_link_of(base)->rq.delivering = buffer;
	return full;
}

static uint32_t credits(const struct link *base)
{
	return rdma_link_of(base)->credits.available;
}

static void verify_send_queue(const struct send_queue *sq, const struct staging *staging)
{
	uint32_t slots = 0, moving = 0, signalled = 0, unsignalled = 0;
	bool has_staging_buffer = staging->open || staging->spare;

	for (uint32_t i = sq->retired; i != sq->added; i++) {
		const struct pending *pending = &sq->pending[i % SEND_RING];

		slots += pending->slots;
		moving += pending->moved;
		signalled += pending->signalled;
		unsignalled = pending->signalled ? 0 : unsignalled + pending->slots;
		has_staging_buffer |= pending->buffer != NULL;
		assert(!pending->hold || pending->hold->count > 0);
	}
	assert(sq->slots == slots && sq->moving == moving);
	assert(sq->signalled == signalled && sq->unsignalled == unsignalled);
	assert(slots + sq->untracked <= sq->depth);
	assert(sq->batch->owner != sq && !sq->must_signal && !staging->last_trailer);
	assert(has_staging_buffer && !(staging->open && staging->spare));
}

static void verify(const struct link *base)
{
	const struct rdma_link *link = rdma_link_of(base);
	const struct receive_queue *rq = &link->rq;

	verify_send_queue(&link->sq, &link->staging);
	receive_queue_verify(rq, base->reactor);
	remote_verify(&link->remote);
	conduit_verify(&base->conduit);
	assert(!base->tx == !link->staging.open);
	assert(link->guarded == (base->checked || base->seal));
	assert(link->credits.available <= UINT8_MAX);
	assert(link->credits.ungranted <= rq->posted - rq->arrived);
	assert(rq->posted == rq->filled || base->task.queued);
	assert(link->watchdog.timer.due != NEVER ||
	       (link->sq.signalled == 0 && rq->depth == RECEIVES_MIN));
}

/*
 * A completion proves that the peer has acknowledged its work request and all before it. So
 * unsignalled sends are followed by a signalled, empty WRITE, which needs no credit and no key.
 */
static bool finish(struct link *base)
{
	struct send_queue *sq = &rdma_link_of(base)->sq;
	struct ibv_send_wr *bad;
	struct ibv_send_wr marker = {
		.wr_id = sq->untracked_wr.wr_id,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
	};

	/* Until the completions that are due have come, the send queue may be full. */
	if (sq->signalled == 0 && sq->unsignalled + sq->untracked > 0) {
		sq->unsignalled = sq->untracked = 0;
		sq->signalled = ibv_post_send(rdma_link_of(base)->qp, &marker, &bad) == 0;
	}
	return sq->signalled == 0 && rdma_link_of(base)->conduit_qp.signalled == 0;
}

/*
 * This is the one slow verbs call that a reactor makes. After it the peer reaches no window. The
 * conduit's pieces may go on moving until destroy(), and their holds last until reclaim().
 */
static void stop(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);

	ibv_modify_qp(link->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
	reactor_timer(base->reactor, &link->watchdog.timer, NEVER);
	receive_queue_set_depth(&link->rq, base->reactor, RECEIVES_MIN);
	if (link->sq.batch->owner == &link->sq)
		link->sq.batch->owner = NULL;
}

static void destroy(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);
	struct cm_connection *cm = &link->on_control.cm;

	if (link->suspects_cq || link->watchdog.overdue)
		link->cq->on_control.broken = true;
	if (base->started && (base->silent || base->error == -ETIMEDOUT))
		explain_silence(link);
	cm_close(cm);
	/* A bound window can keep a queue pair from being destroyed. */
	remote_destroy(&link->remote);
	if (link->qp)
		rdma_destroy_qp(cm->id);
	conduit_cm_destroy(&link->conduit_qp);
	if (cm->id && !link->device)
		rdma_destroy_id(cm->id);
	link->qp = NULL;
}

static void reclaim(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);

	if (link->cq)
		poll_remove_user(link->cq, &link->cq_user);
	if (link->conduit_qp.cq)
		poll_remove_user(link->conduit_qp.cq, &link->conduit_qp.cq_user);
	send_abandon(link);
	conduit_abandon(base);
	remote_abandon(&link->remote);
}

static void release(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);

	if (!link->device)
		return;
	if (link->staging.spare)
		device_return_buffer(link->device, link->staging.spare);
	for (uint32_t i = link->rq.arrived; i != link->rq.filled; i++)
		device_return_buffer(link->device, link->rq.buffers[i % RECEIVE_RING]);
	if (link->cq)
		cq_release(link->cq, link->sq.depth + link->rq.depth_max);
	conduit_cm_release(&link->conduit_qp);
	domain_put(link->domain);
	free(link->remote.on_control.windows);
	LIST_REMOVE(link, on_control.entry);
	device_close_if_unused(link->device);
	rdma_destroy_id(link->on_control.cm.id); /* last: it keeps the device's context open */
}

static void seal(struct link *base);

/* A sealed link has a table of its own, so that a plain one pays nothing for sealing. */
#define RDMA_TRANSPORT(...)                                                                        \
	{                                                                                          \
		.scheme = "rdma", .has_ports = true, .opens_only_in_pump = true,                   \
		.link_size = sizeof(struct rdma_link), .listen = listen_start,                     \
		.unlisten = listen_stop, .connect = cm_connect, .locate = locate, .start = start,  \
		.flush = send_flush, .exchange = exchange, .seal = seal, .credits = credits,       \
		.verify = verify, .finish = finish, .stop = stop, .destroy = destroy,              \
		.reclaim = reclaim, .release = release, __VA_ARGS__                                \
	}

const struct transport rdma_transport = RDMA_TRANSPORT(.open = send_open, .attach = send_attach);
static const struct transport sealed_transport =
	RDMA_TRANSPORT(.open = send_open_sealed, .attach = send_attach_sealed);

static void seal(struct link *base)
{
	struct rdma_link *link = rdma_link_of(base);

	base->transport = &sealed_transport;
	base->remote = NULL;
	base->conduit.ops = NULL;
	link->guarded = true;
	link->sq.untracked_max = 0;
}
