/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One-sided access to a call's memory. The client binds a type 2 memory window over each segment,
 * which works on this queue pair alone, and the server moves the bytes with READ and WRITE.
 *
 * A bind and a local invalidation each fence the work request behind them. So the reply closes one
 * window of its call, by going as a SEND_WITH_INV. The client invalidates whatever that leaves.
 */
#pragma once

#include "transport/rdma/send_queue.h"

struct rdma_link;

/* A window is in the free list, or in its hold's list, or revoked, or being invalidated. */
struct window {
	struct ibv_mw *mw;
	uint32_t key;                /* of its last bind */
	struct hold *hold;           /* NULL while it is free */
	_Atomic(struct ibv_mr *) mr; /* what it is bound to, or NULL; any thread may read this */
	struct window *next;
};

/* A link's memory windows. The reactor has the control thread allocate more when it needs them. */
struct remote {
	struct window *free;
	struct window *revoked; /* whose invalidation waits for space in the send queue */
	/* The key that the frame in delivery has closed, until that key's call is revoked. */
	uint32_t closed_key;
	bool has_closed_key;
	uint32_t free_count;
	uint32_t count;   /* the windows that the reactor has taken over */
	bool growing;     /* `allocate` or `adopt` is on its way */
	bool cannot_grow; /* the device or the array has no more */
	struct job allocate, adopt;

	/* The reactor may read this when it runs `adopt`, and then use the windows. */
	struct {
		struct window *windows;
		uint32_t count;
	} on_control;
};

extern const struct remote_ops remote_ops;

/* What the device is to do with some memory. */
enum memory_need {
	NEED_READING,
	NEED_WRITING, /* or binding a window */
};

/*
 * Describes up to `*length` bytes of a vector, from `at`, in at most `max` entries. It stops at
 * memory that is not registered for `need`. Returns the number of entries, and sets `*length` to
 * their bytes.
 */
unsigned remote_map(struct rdma_link *link, struct vector *vector, uint32_t at, uint32_t *length,
		    struct ibv_sge *sge, unsigned max, enum memory_need need);

/*
 * Adds the invalidations of revoked windows to the batch, as far as the send queue has space. Call
 * it before adding anything else: their completion must not wait for the peer to acknowledge sends.
 */
void remote_invalidate(struct remote *remote);

/* Frees a window whose invalidation has completed, and drops its hold. */
void remote_invalidated(struct remote *remote, struct window *window);

/* On the control thread: whether a window is bound to `mr`; and deallocating all windows. */
bool remote_exposes(const struct remote *remote, const struct ibv_mr *mr);
void remote_destroy(struct remote *remote);

/* After remote_destroy(): drops the holds of the windows that were bound. */
void remote_abandon(struct remote *remote);

void remote_verify(const struct remote *remote);
