/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory windows on the client, and READ and WRITE on the server. */
#include <stdlib.h>

#include "transport/rdma/send.h"

#define WINDOWS_MAX 1024U /* of one link */
#define GROW_BY     64U

static_assert(GROW_BY >= SEGMENTS_MAX, "one step is enough for any call");

/* The registration that `piece` starts in, or NULL. It shortens the piece to that one's end. */
static inline const struct registration *region_of(struct rdma_link *link, struct iovec *piece)
{
	struct gyre_reactor *reactor = link->link.reactor;

	return regions_find(&reactor->gyre->regions, reactor->fixed.index, &link->device->memory,
			    piece);
}

unsigned remote_map(struct rdma_link *link, struct vector *vector, uint32_t at, uint32_t *length,
		    struct ibv_sge *sge, unsigned max, enum memory_need need)
{
	unsigned count = 0;
	uint32_t done = 0;

	while (done < *length) {
		struct iovec piece = vector_piece(vector, at + done, *length - done);
		const struct registration *region = region_of(link, &piece);
		struct ibv_sge *last = count > 0 ? &sge[count - 1] : NULL;

		if (!region || (need == NEED_WRITING && !region->writable))
			break;
		if (last && last->lkey == region->lkey &&
		    last->addr + last->length == (uintptr_t)piece.iov_base)
			last->length += (uint32_t)piece.iov_len;
		else if (count < max)
			sge[count++] = (struct ibv_sge){ (uintptr_t)piece.iov_base,
							 (uint32_t)piece.iov_len, region->lkey };
		else
			break;
		done += (uint32_t)piece.iov_len;
	}
	*length = done;
	return count;
}

/* The longest run of one registration's memory from `at`. `mr` is NULL if there is none. */
static struct ibv_mw_bind_info next_segment(struct link *base, struct vector *vector, uint32_t at,
					    enum memory_need need)
{
	uint32_t length = vector->length - at;
	struct ibv_sge sge;

	if (remote_map(rdma_link_of(base), vector, at, &length, &sge, 1, need) == 0)
		return (struct ibv_mw_bind_info){ 0 };

	struct iovec run = { (void *)(uintptr_t)sge.addr, length };
	const struct registration *region = region_of(rdma_link_of(base), &run);

	return (struct ibv_mw_bind_info){ region ? region->mr : NULL, sge.addr, length, 0 };
}

static unsigned count_segments(struct link *base, struct vector *vector, enum direction direction,
			       unsigned max)
{
	bool only_read = rdma_link_of(base)->passive && direction == TO_CLIENT;
	unsigned count = 0;

	for (uint32_t at = 0; at < vector->length; count++) {
		struct ibv_mw_bind_info segment =
			next_segment(base, vector, at, only_read ? NEED_READING : NEED_WRITING);

		if (count == max || !segment.mr)
			return 0;
		at += (uint32_t)segment.length;
	}
	return count;
}

static void make_free(struct remote *remote, struct window *window)
{
	window->next = remote->free;
	remote->free = window;
	remote->free_count++;
}

static void adopt_windows(struct job *job)
{
	struct rdma_link *link = container_of(job, struct rdma_link, remote.adopt);
	struct remote *remote = &link->remote;
	uint32_t allocated = remote->on_control.count;

	remote->growing = false;
	remote->cannot_grow = allocated - remote->count < GROW_BY || allocated == WINDOWS_MAX;
	while (remote->count < allocated)
		make_free(remote, &remote->on_control.windows[remote->count++]);
	link_schedule(&link->link);
}

/* On the control thread. */
static void allocate_windows(struct job *job)
{
	struct rdma_link *link = container_of(job, struct rdma_link, remote.allocate);
	typeof(link->remote.on_control) *all = &link->remote.on_control;

	if (!all->windows)
		all->windows = calloc(WINDOWS_MAX, sizeof(*all->windows));
	for (unsigned n = 0; n < GROW_BY && all->windows && !link->device->on_control.removed;
	     n++) {
		struct ibv_mw *mw = ibv_alloc_mw(link->device->pd, IBV_MW_TYPE_2);

		if (!mw)
			break;
		all->windows[all->count++].mw = mw;
	}
	link->remote.adopt.run = adopt_windows;
	reactor_post(link->link.reactor, &link->remote.adopt);
}

static int prepare(struct link *base, unsigned count)
{
	struct rdma_link *link = rdma_link_of(base);
	struct remote *remote = &link->remote;

	if (remote->revoked)
		remote_invalidate(remote);
	/* Half of the send queue, so that the unsignalled tail can never be in the way. */
	if (count > (link->sq.depth + 1) / 2 || (remote->cannot_grow && count > remote->count))
		return -ENOTSUP;
	if (count <= remote->free_count)
		return rdma_link_can_post(link, count) ? 0 : -EAGAIN;
	if (!remote->growing && !remote->cannot_grow) {
		remote->growing = true;
		remote->allocate.run = allocate_windows;
		control_post(link_control(base), &remote->allocate);
	}
	link->sq.blocked = true;
	return remote->cannot_grow ? -ENOBUFS : -EAGAIN;
}

/* Binds a free window. Its key changes with each bind, so that the last call's key is useless. */
static uint32_t bind_window(struct rdma_link *link, struct ibv_mw_bind_info to, struct hold *hold)
{
	struct ibv_send_wr *wr = send_queue_add(&link->sq, IBV_WR_BIND_MW, (struct pending){ 0 });
	struct window *window = link->remote.free;

	link->remote.free = window->next;
	link->remote.free_count--;
	window->hold = hold;
	window->next = hold->windows;
	hold->windows = window;
	hold->count++;
	atomic_store_explicit(&window->mr, to.mr, memory_order_relaxed);
	link->link.reactor->counters.windows_bound++;
	wr->bind_mw.mw = window->mw;
	wr->bind_mw.rkey = window->key = ibv_inc_rkey(window->mw->rkey);
	wr->bind_mw.bind_info = to;
	return window->key;
}

static void expose(struct link *base, struct vector *vector, enum direction direction,
		   struct remote_segment *segments, struct hold *hold)
{
	for (uint32_t at = 0; at < vector->length; at += segments++->length) {
		struct ibv_mw_bind_info to = next_segment(base, vector, at, NEED_WRITING);

		if (!to.mr) {
			link_fail(base, -EFAULT,
				  "memory was unregistered while a call was using it");
			return;
		}
		to.mw_access_flags =
			direction == TO_SERVER ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
		*segments =
			(struct remote_segment){ to.addr, bind_window(rdma_link_of(base), to, hold),
						 (uint32_t)to.length };
	}
}

static void revoke_windows(struct link *base, struct hold *hold)
{
	struct remote *remote = &rdma_link_of(base)->remote;
	struct window *window, *closed = NULL;

	while ((window = hold->windows)) {
		hold->windows = window->next;
		if (remote->has_closed_key && remote->closed_key == window->key) {
			remote->has_closed_key = false;
			closed = window;
		} else {
			window->next = remote->revoked;
			remote->revoked = window;
		}
	}
	link_schedule(base); /* to invalidate the others, or for a call that waits for a window */
	if (closed) {
		base->reactor->counters.remote_invalidations++;
		remote_invalidated(remote, closed);
	}
}

void remote_invalidate(struct remote *remote)
{
	struct rdma_link *link = container_of(remote, struct rdma_link, remote);
	struct gyre_reactor_stats *counters = &link->link.reactor->counters;
	struct window *window;
	unsigned count = 0;

	for (; (window = remote->revoked) && rdma_link_can_post(link, 1); count++) {
		remote->revoked = window->next;
		send_queue_add(&link->sq, IBV_WR_LOCAL_INV, (struct pending){ .window = window })
			->invalidate_rkey = window->key;
	}
	if (count == 0)
		return;
	send_queue_signal_last(&link->sq);
	counters->signalled++;
	counters->local_invalidations += count;
}

void remote_invalidated(struct remote *remote, struct window *window)
{
	struct hold *hold = window->hold;

	window->hold = NULL;
	window->mw->rkey = window->key; /* the provider reads it when it posts the next bind */
	atomic_store_explicit(&window->mr, NULL, memory_order_relaxed);
	make_free(remote, window);
	hold_drop(hold);
}

bool remote_exposes(const struct remote *remote, const struct ibv_mr *mr)
{
	for (uint32_t i = 0; i < remote->on_control.count; i++) {
		if (remote->on_control.windows[i].mr == mr)
			return true;
	}
	return false;
}

void remote_destroy(struct remote *remote)
{
	for (uint32_t i = 0; i < remote->on_control.count; i++) {
		ibv_dealloc_mw(remote->on_control.windows[i].mw);
		remote->on_control.windows[i].mr = NULL;
	}
}

void remote_abandon(struct remote *remote)
{
	for (uint32_t i = 0; i < remote->count; i++) {
		struct hold *hold = remote->on_control.windows[i].hold;

		if (hold) {
			hold->windows = NULL;
			hold_drop(hold);
		}
	}
}

void remote_verify(const struct remote *remote)
{
	uint32_t free = 0, bound = 0;

	for (const struct window *window = remote->free; window; window = window->next, free++)
		assert(!window->hold);
	for (const struct window *window = remote->revoked; window; window = window->next)
		assert(window->hold);
	for (uint32_t i = 0; i < remote->count; i++) {
		const struct window *window = &remote->on_control.windows[i];

		assert(window->hold ? window->mr && window->hold->count > 0 : !window->mr);
		bound += window->hold != NULL;
	}
	assert(remote->free_count == free && remote->count == free + bound);
}

static uint32_t move(struct link *base, enum direction direction, struct vector *vector,
		     uint32_t at, struct remote_segment remote, struct hold *hold)
{
	struct rdma_link *link = rdma_link_of(base);
	bool reading = direction == TO_SERVER;
	unsigned max = reading ? (unsigned)MAX(link->device->limits.max_sge_rd, 1) : SGE_MAX;
	struct ibv_sge sge[SGE_MAX];
	uint32_t half = link->flight.limit / 2, length = MIN(remote.length, half);
	bool full = link->sq.moving >= link->flight.limit;

	link->flight.limited |= full || remote.length >= half;
	if (full || !rdma_link_can_post(link, 1)) {
		link->sq.blocked = true;
		return 0;
	}

	unsigned count = remote_map(link, vector, at, &length, sge, MIN(max, link->sq.sge_max),
				    reading ? NEED_WRITING : NEED_READING);

	if (count == 0) {
		link_fail(base, -EFAULT, "memory was unregistered while a request was using it");
		return 0;
	}

	struct ibv_send_wr *wr =
		send_queue_add(&link->sq, reading ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
			       (struct pending){ .hold = hold, .moved = length });

	memcpy(wr->sg_list, sge, count * sizeof(*sge));
	wr->num_sge = (int)count;
	wr->wr.rdma.remote_addr = remote.address;
	wr->wr.rdma.rkey = remote.key;
	/* A completion in the middle lets the link be refilled before it has run empty. */
	if (link->sq.moving >= half && link->sq.moving - length < half) {
		send_queue_signal_last(&link->sq);
		base->reactor->counters.signalled++;
	}
	flight_note_post(&link->flight, link->sq.added, base->reactor->now);
	base->reactor->counters.direct_bytes += length;
	return length;
}

const struct remote_ops remote_ops = {
	.segments = count_segments,
	.prepare = prepare,
	.expose = expose,
	.revoke = revoke_windows,
	.move = move,
	.invalidate = send_with_invalidation,
};
