/* SPDX-License-Identifier: BSD-3-Clause */

/* Copying whole chunks of a long payload into a ring, in the way that has lately been faster. */
#pragma once

#include "mem/vector.h"

enum bulk_way {
	BULK_CACHED,
	BULK_STREAMED,
};

/* All zeros is a valid start. */
struct bulk {
	uint64_t ns[2]; /* the time that a chunk has lately taken, by enum bulk_way */
	uint32_t chunks;
};

/* Each call must be for the same length. Stores that follow it are ordered after the copy. */
void bulk_copy(struct bulk *bulk, struct vector *vector, uint32_t at, uint8_t *to, uint32_t length);
