/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Scratch is the memory of one outgoing call or reply: its record, its arrays and its packed
 * message. It is taken piece by piece and freed as a whole. It comes from the pool, or from the
 * heap while that is exhausted, so that sending does not fail under load.
 */
#pragma once

#include <gyre/gyre.h>

#include "util.h"

struct scratch {
	struct gyre *gyre;            /* NULL: use only the heap */
	struct gyre_reactor *reactor; /* whose cache its own thread uses; may be NULL */
	struct block *blocks;
	struct bump rest; /* of the newest block */
};

/* Both return NULL or -ENOMEM, with the last error set, if there is no memory. */
void *scratch_take(struct scratch *scratch, size_t size);

/* Takes `length` bytes in scratch_segments(length) pieces. */
int scratch_spread(struct scratch *scratch, size_t length, struct iovec *iov);
size_t scratch_segments(size_t length);

/* The struct may lie in its own memory. */
void scratch_free(const struct scratch *scratch);
