/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Child calls, which is where a server's side meets a client's. A child knows its parent only by
 * the handle, so the two may be on different threads, and either may end first. A cancel leaves a
 * mark on the handle, and each reactor that has children looks for marks: at the end of the turn
 * if the cancel was its own, and else every few milliseconds.
 */
#pragma once

#include <gyre/channel.h>

#include "reactor/reactor.h"

/* The bits of GYRE_CALL_CONTEXT: whether `parent` and `trace_id` are set, and the least class. */
#define CONTEXT_GIVEN       (1U << 2)
#define CONTEXT_CLASS_SHIFT 3
#define CONTEXT_ORPHAN      7U /* in place of a class: its parent had been answered */

static_assert((CONTEXT_GIVEN | CONTEXT_ORPHAN << CONTEXT_CLASS_SHIFT) == GYRE_CALL_CONTEXT,
	      "the public mask covers them");

static inline unsigned context_class(uint32_t flags)
{
	return flags >> CONTEXT_CLASS_SHIFT & CONTEXT_ORPHAN;
}

static inline uint32_t context_with_class(uint32_t flags, unsigned class_id)
{
	return (flags & ~(CONTEXT_ORPHAN << CONTEXT_CLASS_SHIFT)) | class_id << CONTEXT_CLASS_SHIFT;
}

#define CHILD_POLL_NS (4 * GYRE_MSEC)

/* One channel's part. */
struct children {
	struct child_watch *watch; /* its reactor's; NULL if that could not be allocated */
	bool listed;               /* the channel may have calls that are children */
	LIST_ENTRY(children) entry;
};

/* These three are for a channel, on its reactor. The second is for each child that starts. */
void children_init(struct children *children);
void children_watch(struct children *children);
void children_unwatch(struct children *children);

/* A request of this reactor has been cancelled. */
void children_review_soon(struct gyre_reactor *reactor);

#define TRACE_TEXT_BYTES sizeof(" (trace 0123456789abcdef)")

/* What a line about a call says of its trace id: nothing, if that is 0. */
const char *trace_text(char text[TRACE_TEXT_BYTES], uint64_t trace_id);
