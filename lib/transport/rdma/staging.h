/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Staging buffers: the pool buffers in which a link's frames are written, and from which they are
 * sent. A link always has at least one, which is spare, open, or waiting for a send's completion.
 */
#pragma once

#include "transport/rdma/credits.h"
#include "transport/transport.h"

struct staging {
	struct buffer *open;  /* holds the open frame; NULL if there is none */
	uint8_t *head;        /* where the head of the open frame starts */
	struct buffer *spare; /* for the next frame; set only while no frame is open */
	/* The trailer of the newest frame that is not yet posted; NULL if it is summed or sealed.
	 */
	struct trailer *last_trailer;
	bool exhausted; /* since the last flush, a frame has found the pool empty */
};

/* Takes back a buffer that the device no longer reads. */
static inline void staging_return(struct staging *staging, struct link *link, struct buffer *buffer)
{
	if (likely(!staging->spare && !staging->open))
		staging->spare = buffer;
	else
		reactor_put(link->reactor, buffer);
}

/* Opens a frame whose head starts `head_at` bytes into a buffer. False if there is no buffer. */
static inline bool staging_open(struct staging *staging, struct link *link, uint32_t head_at,
				uint32_t head_max)
{
	staging->open = staging->spare ? staging->spare : reactor_get_small(link->reactor);
	staging->spare = NULL;
	if (unlikely(!staging->open)) {
		staging->exhausted = true;
		return false;
	}
	staging->head = link->tx = staging->open->data + head_at;
	link->tx_end = link->tx + head_max;
	return true;
}

/* Ends the open frame, and hands its buffer to the caller. */
static inline struct buffer *staging_close(struct staging *staging, struct link *link)
{
	struct buffer *buffer = staging->open;

	staging->open = NULL;
	link->tx = link->tx_end = NULL;
	return buffer;
}
