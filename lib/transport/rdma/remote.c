/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The peer's access to a call's memory. The client binds a type 2 window over each segment, which
 * works on this queue pair alone, and the server moves the bytes with READ and WRITE.
 */
#include <stdlib.h>

#include "transport/rdma/internal.h"

#define GROW_BY 64U
/* More than this in the send queue would only make small calls wait behind it. */
#define MOVING_MAX (2U << 20)

static_assert(GROW_BY >= SEGMENTS_MAX, "one step is enough for any call");

/* Describes up to `*length` bytes, as far as they are registered. Returns the entries' count. */
unsigned remote_map(struct rdma_link *link, struct vector *vector, uint32_t at, uint32_t *length,
		    struct ibv_sge *sge, unsigned max)
{
	unsigned count = 0;
	uint32_t done = 0;

	while (done < *length) {
		struct iovec piece = vector_piece(vector, at + done, *length - done);
		const struct ibv_mr *mr = region_of(link, &piece);
		struct ibv_sge *last = count > 0 ? &sge[count - 1] : NULL;

		if (mr && last && last->lkey == mr->lkey &&
		    last->addr + last->length == (uintptr_t)piece.iov_base)
			last->length += (uint32_t)piece.iov_len;
		else if (mr && count < max)
			sge[count++] = (struct ibv_sge){ (uintptr_t)piece.iov_base,
							 (uint32_t)piece.iov_len, mr->lkey };
		else
			break;
		done += (uint32_t)piece.iov_len;
	}
	*length = done;
	return count;
}

/* The longest run of one registration's memory from `at`; NULL if there is none. */
static struct ibv_mr *next_segment(struct rdma_link *link, struct vector *vector, uint32_t at,
				   struct iovec *segment)
{
	uint32_t length = vector->length - at;
	struct ibv_sge sge;

	if (remote_map(link, vector, at, &length, &sge, 1) == 0)
		return NULL;
	*segment = (struct iovec){ (void *)(uintptr_t)sge.addr, length };
	return region_of(link, segment);
}

static unsigned count_segments(struct link *base, struct vector *vector, unsigned max)
{
	struct iovec segment;
	unsigned count = 0;

	for (uint32_t at = 0; at < vector->length; at += (uint32_t)segment.iov_len) {
		if (count++ == max || !next_segment(rdma_link_of(base), vector, at, &segment))
			return 0;
	}
	return count;
}

/* On the control thread. */
static void allocate_windows(struct job *job)
{
	struct rdma_link *link = container_of(job, struct rdma_link, grow);

	if (!link->windows)
		link->windows = calloc(WINDOWS_MAX, sizeof(*link->windows));
	for (unsigned n = 0; n < GROW_BY && link->windows && !link->device->gone; n++) {
		struct ibv_mw *mw = ibv_alloc_mw(link->device->pd, IBV_MW_TYPE_2);

		if (!mw)
			break;
		link->windows[link->allocated++].mw = mw;
	}
	reactor_post(link->link.reactor, &link->grown);
}

static void make_free(struct rdma_link *link, struct window *window)
{
	window->next = link->free_windows;
	link->free_windows = window;
	link->free_count++;
}

static void adopt_windows(struct job *job)
{
	struct rdma_link *link = container_of(job, struct rdma_link, grown);

	link->growing = false;
	link->cannot_grow =
		link->allocated - link->window_count < GROW_BY || link->allocated == WINDOWS_MAX;
	while (link->window_count < link->allocated)
		make_free(link, &link->windows[link->window_count++]);
	link_schedule(&link->link);
}

void windows_init(struct rdma_link *link)
{
	link->grow.run = allocate_windows;
	link->grown.run = adopt_windows;
}

static int prepare(struct link *base, unsigned count)
{
	struct rdma_link *link = rdma_link_of(base);

	/* Half of the send queue, so that the unsignalled tail can never be in the way. */
	if (count > (link->send_depth + 1) / 2 || (link->cannot_grow && count > link->window_count))
		return -ENOTSUP;
	if (count <= link->free_count)
		return send_has_room(link, count) ? 0 : -EAGAIN;
	if (!link->growing && !link->cannot_grow) {
		link->growing = true;
		control_post(rdma_control(link), &link->grow);
	}
	link->blocked = true;
	return -EAGAIN;
}

/* The key changes with each bind, so that the last call's key is useless. */
static void bind_window(struct rdma_link *link, struct window *window, struct ibv_mr *mr,
			struct iovec segment, enum direction direction)
{
	struct ibv_send_wr *wr = send_add(link, IBV_WR_BIND_MW, (struct pending){ 0 });

	atomic_store_explicit(&window->mr, mr, memory_order_relaxed);
	window->key = ibv_inc_rkey(window->mw->rkey);
	wr->bind_mw.mw = window->mw;
	wr->bind_mw.rkey = window->key;
	wr->bind_mw.bind_info = (struct ibv_mw_bind_info){
		.mr = mr,
		.addr = (uintptr_t)segment.iov_base,
		.length = segment.iov_len,
		.mw_access_flags =
			direction == TO_SERVER ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE,
	};
}

static void expose(struct link *base, struct vector *vector, enum direction direction,
		   struct remote_segment *segments, struct hold *hold)
{
	struct rdma_link *link = rdma_link_of(base);
	struct iovec segment;

	for (uint32_t at = 0; at < vector->length; at += (uint32_t)segment.iov_len) {
		struct ibv_mr *mr = next_segment(link, vector, at, &segment);
		struct window *window = link->free_windows;

		if (!mr) {
			link_fail(base, -EFAULT,
				  "memory was unregistered while a call was using it");
			return;
		}
		link->free_windows = window->next;
		link->free_count--;
		window->hold = hold;
		window->next = hold->windows;
		hold->windows = window;
		hold->count++;
		bind_window(link, window, mr, segment, direction);
		*segments++ = (struct remote_segment){ (uintptr_t)segment.iov_base, window->key,
						       (uint32_t)segment.iov_len };
	}
}

static void revoke_windows(struct link *base, struct hold *hold)
{
	struct rdma_link *link = rdma_link_of(base);
	struct window *window;

	while ((window = hold->windows)) {
		hold->windows = window->next;
		window->next = link->revoked;
		link->revoked = window;
	}
	link_schedule(base);
}

void windows_post_revoked(struct rdma_link *link)
{
	struct window *window;

	while ((window = link->revoked) && send_has_room(link, 1)) {
		link->revoked = window->next;
		/* Verbs wants the key there only once the bind is posted. */
		window->mw->rkey = window->key;
		send_add(link, IBV_WR_LOCAL_INV, (struct pending){ .window = window })
			->invalidate_rkey = window->key;
	}
}

void window_invalidated(struct rdma_link *link, struct window *window)
{
	struct hold *hold = window->hold;

	window->hold = NULL;
	atomic_store_explicit(&window->mr, NULL, memory_order_relaxed);
	make_free(link, window);
	hold_drop(hold);
}

bool windows_expose(const struct rdma_link *link, const struct ibv_mr *mr)
{
	for (uint32_t i = 0; i < link->allocated; i++) {
		if (link->windows[i].mr == mr)
			return true;
	}
	return false;
}

void windows_destroy(struct rdma_link *link)
{
	for (uint32_t i = 0; i < link->allocated; i++) {
		ibv_dealloc_mw(link->windows[i].mw);
		link->windows[i].mr = NULL;
	}
}

void windows_abandon(struct rdma_link *link)
{
	for (uint32_t i = 0; i < link->window_count; i++) {
		struct hold *hold = link->windows[i].hold;

		if (hold) {
			hold->windows = NULL;
			hold_drop(hold);
		}
	}
}

static uint32_t move(struct link *base, enum direction direction, struct vector *vector,
		     uint32_t at, struct remote_segment remote, struct hold *hold)
{
	struct rdma_link *link = rdma_link_of(base);
	bool reading = direction == TO_SERVER;
	unsigned sge_max =
		reading ? MIN(link->sge_max, (unsigned)MAX(link->device->limits.max_sge_rd, 1))
			: link->sge_max;
	struct ibv_sge sge[SGE_MAX];
	uint32_t length = remote.length;

	if (link->moving >= MOVING_MAX) {
		link->blocked = true;
		return 0;
	}
	if (!send_has_room(link, 1))
		return 0;

	unsigned count = remote_map(link, vector, at, &length, sge, sge_max);

	if (count == 0) {
		link_fail(base, -EFAULT, "memory was unregistered while a request was using it");
		return 0;
	}

	struct ibv_send_wr *wr = send_add(link, reading ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
					  (struct pending){ .hold = hold, .moved = length });

	memcpy(wr->sg_list, sge, count * sizeof(*sge));
	wr->num_sge = (int)count;
	wr->wr.rdma.remote_addr = remote.address;
	wr->wr.rdma.rkey = remote.key;
	link->moving += length;
	base->reactor->counters.direct_bytes += length;
	return length;
}

const struct remote_ops rdma_remote_ops = {
	.segments = count_segments,
	.prepare = prepare,
	.expose = expose,
	.revoke = revoke_windows,
	.move = move,
};
