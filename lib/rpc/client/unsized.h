/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Calls whose reply has no known size. A short reply comes as any other. For a bulk one the server
 * says SIZE, and the call is sent again with memory, as it would be after the loss of a link.
 */
#pragma once

#include <gyre/channel.h>

#include "mem/bundle.h"

struct call;
struct call_table;

/* What a GYRE_CALL_ANY_REPLY call has besides. */
struct unsized {
	gyre_memory_fn memory_for;
	struct bundle *bundle; /* its memory for a bulk reply, unless the caller gives that */
	uint32_t length;       /* of the latest SIZE */
};

/* The `on_result` of such a call, whose `arg` is the call itself. */
void unsized_complete(const struct gyre_result *result, void *arg);

/* In the channel's review: finds memory for the calls in CALL_NEEDS_MEMORY. */
void unsized_review(struct call_table *table);
