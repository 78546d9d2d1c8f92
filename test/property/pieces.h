/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory for a payload, cut into random pieces with guard bytes between and around them. */
#pragma once

#include "dice.h"

struct pieces {
	struct iovec *iov;
	size_t count;
	size_t length;      /* of all pieces together */
	struct iovec arena; /* holds the pieces and the guard bytes */
};

/* Every byte starts as GUARD_BYTE. All, half or none of it is registered with `gyre`, if any. */
struct pieces pieces_new(uint64_t *dice, struct gyre *gyre, size_t length);

/* Sets every byte to GUARD_BYTE again. */
void pieces_clear(const struct pieces *pieces);

/*
 * Whether every byte of the arena is still GUARD_BYTE, apart from the first `used` bytes of the
 * pieces. It overwrites those.
 */
bool pieces_guards_hold(const struct pieces *pieces, size_t used);
