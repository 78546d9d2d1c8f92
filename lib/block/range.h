/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading a range of the disk for its sum, as a primary and a mirror both do. */
#pragma once

#include "block/order.h"
#include "block/target.h"

/*
 * Gives a command pool memory for its length, or returns -EBUSY. `reactor` is the caller's own, or
 * NULL if it has none.
 */
int range_alloc(struct gyre *gyre, struct gyre_reactor *reactor, struct block_command *command);
void range_free(struct gyre *gyre, struct gyre_reactor *reactor, struct block_command *command);

struct block_sum range_sum(const struct block_command *command);

static inline bool range_sum_is_blank(const struct block_sum *sum)
{
	return memcmp(sum, &(struct block_sum){ 0 }, sizeof(*sum)) == 0;
}

/* Sets the claim's range to the command's, rounded out to multiples of `unit`. */
void range_cover(struct claim *claim, const struct block_command *command, uint64_t unit);
