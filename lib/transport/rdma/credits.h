/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Flow control. A credit is the right to send one frame, and stands for a receive that the peer has
 * posted. The trailer of each frame grants the receives that its sender has posted since the last.
 *
 * The last credit is spent only on a frame that grants credits, so neither side can be left unable
 * to tell the other that it may go on. A posted receive cannot be withdrawn, so a side that wants
 * fewer asks its peer to give credits back, by spending them on empty frames.
 */
#pragma once

#include "env/util.h"

struct trailer {
	uint32_t body_len;
	uint8_t grant;     /* new credits for the receiver of this frame */
	uint8_t give_back; /* credits that the receiver should spend on empty frames */
	uint8_t starved;   /* the sender has more to send than it has credits for */
	uint8_t unused;
};

static_assert(sizeof(struct trailer) == 8, "the trailer is part of the protocol");

struct credits {
	uint32_t available; /* frames that this side may send; at most UINT8_MAX */
	uint32_t ungranted; /* receives that are posted, and that the peer has not been told of */
	uint32_t to_give_back; /* empty frames that the peer has asked for, and not yet got */
	uint32_t asking_back;  /* `give_back` for the next trailer */
	bool starved;          /* `starved` for the next trailer */
};

/* Spends a credit on a frame, and returns the frame's trailer. */
static inline struct trailer credits_spend(struct credits *credits, uint32_t body_len)
{
	struct trailer trailer = {
		.body_len = body_len,
		.grant = (uint8_t)credits->ungranted,
		.give_back = (uint8_t)credits->asking_back,
		.starved = credits->starved,
	};

	*credits =
		(struct credits){ credits->available - 1, .to_give_back = credits->to_give_back };
	return trailer;
}

/*
 * Takes the grant of a frame that has arrived in one of `posted` receives. False if the peer had
 * no credit for the frame, or grants more than any link can.
 */
static inline bool credits_receive(struct credits *credits, uint8_t grant, uint32_t posted)
{
	if (unlikely(credits->available + grant > UINT8_MAX || credits->ungranted >= posted))
		return false;
	credits->available += grant;
	return true;
}

/*
 * Whether to send a frame for its trailer alone, with `posted` of `depth` receives posted. A grant
 * cannot wait for a message once the peer is down to its last credit, or is owed half of `depth`.
 */
static inline bool credits_need_empty_frame(struct credits *credits, uint32_t posted,
					    uint32_t depth)
{
	if (credits->ungranted > 0 &&
	    (posted - credits->ungranted <= 1 || credits->ungranted >= MAX(depth / 2, 3)))
		return credits->available > 0;
	if (credits->available <= 2)
		credits->to_give_back = 0;
	return credits->to_give_back > 0 || (credits->asking_back > 0 && credits->available > 1);
}
