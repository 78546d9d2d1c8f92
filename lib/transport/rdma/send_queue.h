/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The accounts of a queue pair's send queue. Work requests gather in a batch, which is posted under
 * one doorbell. As a rule only the last of a batch is signalled, and only if something waits for it
 * or the queue is filling. A completion stands for its own work request and for all before it.
 *
 * A work request is *tracked* by an entry in `pending`, which says what its completion releases. An
 * inline, unsignalled SEND releases nothing, so it may go *untracked*: it is only counted, and the
 * next entry takes over its slot.
 */
#pragma once

#include <infiniband/verbs.h>

#include "transport/transport.h"

/* A power of two. The queue's depth is one less, which is what drivers allocate for. */
#define SEND_RING 128U
#define SGE_MAX   8U

/* Slots that are kept free for the open frame and for one frame of credits. */
#define SEND_RESERVE 2U

/*
 * A work request's id is its link's address, with this bit set for the send queue. The opcode of a
 * completion cannot tell the queues apart, because it is not valid after an error.
 */
#define WR_SEND UINT64_C(1)
/* A piece of the link's conduit. Each has WR_SEND too, so the test for a frame needs no more. */
#define WR_PIECE_OUT UINT64_C(2)
#define WR_PIECE_IN  UINT64_C(4)
#define WR_PIECE     (WR_PIECE_OUT | WR_PIECE_IN)
#define WR_KIND      (WR_SEND | WR_PIECE)

static_assert(WR_KIND < _Alignof(max_align_t), "the address of a link leaves those bits free");

/* Work requests that wait for the doorbell. The links of one completion queue share one batch. */
struct batch {
	/* NULL if it is empty. A link that fails while it pumps leaves its batch unposted. */
	const struct send_queue *owner;
	unsigned count;
	struct ibv_send_wr wr[SEND_RING];
	struct ibv_sge sge[SEND_RING][SGE_MAX];
};

/* A tracked work request, and what is released when it has completed. */
struct pending {
	struct buffer *buffer; /* the staging buffer of a SEND */
	struct hold *hold;     /* on the local memory that it reads or writes */
	struct window *window; /* the memory window that it invalidates */
	uint32_t moved;        /* the bytes of a READ or a WRITE */
	uint8_t slots;         /* 1, and 1 for each untracked send just before it */
	bool signalled;
};

struct send_queue {
	uint32_t depth, inline_max, sge_max; /* as the queue pair was created */
	uint32_t added, retired;             /* the ends of `pending`; they count up and wrap */
	uint32_t slots;                      /* the sum of `slots` in `pending` */
	uint32_t moving;                     /* the sum of `moved` in `pending` */
	uint32_t signalled;                  /* completions that are due */
	uint32_t unsignalled;   /* the slots of the entries after the last signalled one */
	uint32_t untracked;     /* sends since the last entry */
	uint32_t untracked_max; /* the bound of `untracked` for the open frame; 0 turns it off */
	uint32_t invalidated;   /* what `added` was behind the latest SEND_WITH_INV */
	bool must_signal;       /* something waits for the completion of the batch */
	bool blocked;           /* the link's owner is to be pumped after the next completion */
	struct batch *batch;
	struct ibv_send_wr untracked_wr; /* filled in once, so that such a send costs little */
	struct ibv_sge untracked_sge;
	struct pending pending[SEND_RING];
};

static inline uint32_t send_queue_space(const struct send_queue *sq)
{
	return sq->depth - sq->slots - sq->untracked;
}

/*
 * After how many slots a work request is signalled, even if nothing waits for it. Some devices free
 * slots only when a later completion is polled. So the unsignalled tail must leave the reserve
 * free, and the half of the queue that the memory windows of one call may take.
 */
static inline uint32_t send_queue_signal_interval(const struct send_queue *sq)
{
	return MAX(sq->depth * 3 / 8, 1);
}

/* Adds a tracked work request to the batch. The caller has checked the space, and fills it in. */
static inline struct ibv_send_wr *send_queue_add(struct send_queue *sq, enum ibv_wr_opcode opcode,
						 struct pending pending)
{
	struct batch *batch = sq->batch;

	if (batch->owner != sq)
		batch->count = 0;
	batch->owner = sq;

	struct ibv_send_wr *wr = &batch->wr[batch->count];

	wr->wr_id = sq->untracked_wr.wr_id;
	wr->next = wr + 1;
	wr->sg_list = batch->sge[batch->count++];
	wr->num_sge = 0;
	wr->opcode = opcode;
	wr->send_flags = 0;
	wr->imm_data = 0; /* Soft-RoCE refuses a bind that has any */
	pending.slots = (uint8_t)(sq->untracked + 1);
	sq->slots += pending.slots;
	sq->unsignalled += pending.slots;
	sq->moving += pending.moved;
	sq->untracked = 0;
	sq->pending[sq->added++ % SEND_RING] = pending;
	if (pending.hold)
		pending.hold->count++;
	sq->must_signal |= pending.hold || pending.window;
	return wr;
}

static inline void send_queue_signal_last(struct send_queue *sq)
{
	sq->batch->wr[sq->batch->count - 1].send_flags |= IBV_SEND_SIGNALED;
	sq->pending[(sq->added - 1) % SEND_RING].signalled = true;
	sq->unsignalled = 0;
	sq->must_signal = false;
	sq->signalled++;
}

/* Ends the batch for posting. Returns whether that has signalled its last work request. */
static inline bool send_queue_end_batch(struct send_queue *sq)
{
	bool signal = sq->must_signal || sq->unsignalled >= send_queue_signal_interval(sq);

	sq->batch->wr[sq->batch->count - 1].next = NULL;
	sq->batch->owner = NULL;
	if (signal)
		send_queue_signal_last(sq);
	return signal;
}

/* Whether a SEND_WITH_INV has been added that is not known to have completed. */
static inline bool send_queue_is_invalidating(const struct send_queue *sq)
{
	return sq->invalidated - sq->retired - 1 < sq->added - sq->retired;
}

/* Removes the oldest entry. The caller releases what it names. */
static inline struct pending send_queue_retire(struct send_queue *sq)
{
	struct pending pending = sq->pending[sq->retired++ % SEND_RING];

	sq->slots -= pending.slots;
	sq->moving -= pending.moved;
	return pending;
}
