/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending frames over RDMA. All of it runs on the link's reactor. */
#pragma once

#include "transport/rdma/link.h"

/* The transport's open(), attach() and flush(). */
bool send_open(struct link *link, uint32_t head_len, uint32_t body_len);
uint32_t send_attach(struct link *link, struct vector *vector, uint32_t at, uint32_t length,
		     struct hold *hold);
void send_flush(struct link *link);

/* remote_ops.invalidate(). */
void send_with_invalidation(struct link *link, uint32_t key);

/* The first two for a sealed link. */
bool send_open_sealed(struct link *link, uint32_t head_len, uint32_t body_len);
uint32_t send_attach_sealed(struct link *link, struct vector *vector, uint32_t at, uint32_t length,
			    struct hold *hold);

/* Opens a frame that the owner may append to, unless it would pass messages that are waiting. */
void send_open_ahead(struct rdma_link *link);

/* Takes a successful completion of the send queue. */
void send_completed(struct rdma_link *link);

/* Once the queue pair is destroyed: releases all that its work requests have held. */
void send_abandon(struct rdma_link *link);

/*
 * The fast path for a frame of send_open_ahead(): posts it as an untracked send (send_queue.h),
 * which leaves the next frame open in the same buffer. Returns false, and does nothing, if the
 * frame is empty or too long to go inline, or if no other frame could follow it.
 */
static ALWAYS_INLINE bool send_untracked(struct rdma_link *link)
{
	struct link *base = &link->link;
	struct send_queue *sq = &link->sq;
	uint8_t *head = link->staging.head;
	size_t length = (uintptr_t)base->tx - (uintptr_t)head + sizeof(struct trailer);
	struct ibv_send_wr *bad;

	if (unlikely((uintptr_t)base->tx <= (uintptr_t)head || length > sq->inline_max ||
		     sq->untracked >= sq->untracked_max || link->credits.available <= 2))
		return false;
	*(struct trailer *)base->tx = (struct trailer){ .grant = (uint8_t)link->credits.ungranted };
	link->credits.ungranted = 0;
	link->credits.available--;
	base->tx = head;
	base->reactor->counters.doorbells++;
	sq->untracked++;
	sq->untracked_sge.length = (uint32_t)length;
	rdma_link_check_post(link, "a send", ibv_post_send(link->qp, &sq->untracked_wr, &bad));
	return true;
}
