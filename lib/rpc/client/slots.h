/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The client's copy of a session's slots. A request travels on a slot, under the slot's next
 * sequence number, and the server knows a repeated request by those two.
 */
#pragma once

#include "rpc/wire.h"

enum slot_state {
	SLOT_VACANT,         /* It is free, and the server keeps nothing for it. */
	SLOT_UNACKNOWLEDGED, /* It is free, and the server keeps its reply until it is told so. */
	SLOT_TAKEN,          /* A call has it, until the server's final message on that call. */
	SLOT_CANCELLING,     /* Its call has been given up, and CANCEL is yet to be sent. */
	SLOT_CANCELLED, /* CANCEL is out. It stays taken, although its call may have completed. */
};

struct slot {
	struct call *call; /* NULL while it is free, and once its call has completed */
	uint64_t order;    /* of its call, once that has been cancelled */
	SLIST_ENTRY(slot) entry;
	uint32_t sequence;
	uint16_t index;
	uint8_t state; /* an enum slot_state */
};

SLIST_HEAD(slot_stack, slot);

struct slots {
	struct slot *all;
	uint32_t count; /* of the session; 0 without one */
	struct slot_stack unacknowledged;
	struct slot_stack vacant;
	uint32_t cancelling; /* how many are in SLOT_CANCELLING */
	bool acks_urgent;    /* acknowledgements must not wait for other traffic */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_slot(each, slots)                                                                 \
	for (struct slot *each = (slots)->all; each < (slots)->all + (slots)->count; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool slot_is_taken(const struct slot *slot)
{
	return !state_in(slot->state, SLOT_VACANT, SLOT_UNACKNOWLEDGED);
}

static inline bool slot_is_cancelled(const struct slot *slot)
{
	return slot->state == SLOT_CANCELLING || slot->state == SLOT_CANCELLED;
}

static inline bool slots_owe_acks(const struct slots *slots)
{
	return !SLIST_EMPTY(&slots->unacknowledged);
}

static inline bool slots_have_free(const struct slots *slots)
{
	return slots_owe_acks(slots) || !SLIST_EMPTY(&slots->vacant);
}

/* Prefers an unacknowledged slot, since a request acknowledges the reply before it. */
static inline struct slot *slots_take(struct slots *slots, struct call *call)
{
	struct slot *slot = SLIST_FIRST(&slots->unacknowledged);

	if (slot) {
		SLIST_REMOVE_HEAD(&slots->unacknowledged, entry);
	} else {
		slot = SLIST_FIRST(&slots->vacant);
		SLIST_REMOVE_HEAD(&slots->vacant, entry);
	}
	slot->state = SLOT_TAKEN;
	slot->sequence++;
	slot->call = call;
	return slot;
}

/* The slot that a message is about, or NULL if that call is long over. */
static inline struct slot *slots_find(struct slots *slots, const struct wire_header *header)
{
	if (unlikely(header->slot >= slots->count))
		return NULL;

	struct slot *slot = &slots->all[header->slot];

	return likely(slot->sequence == header->sequence &&
		      (slot->state == SLOT_TAKEN || slot_is_cancelled(slot)))
		       ? slot
		       : NULL;
}

/* Frees a slot on the server's final message, which has these flags. */
static inline void slots_release(struct slots *slots, struct slot *slot, uint8_t flags)
{
	if (unlikely(slot->state == SLOT_CANCELLING))
		slots->cancelling--;
	if (unlikely(flags & WIRE_URGENT))
		slots->acks_urgent = true;
	slot->call = NULL;
	if (flags & WIRE_KEPT) {
		slot->state = SLOT_UNACKNOWLEDGED;
		SLIST_INSERT_HEAD(&slots->unacknowledged, slot, entry);
	} else {
		slot->state = SLOT_VACANT;
		SLIST_INSERT_HEAD(&slots->vacant, slot, entry);
	}
}

void slots_cancel(struct slots *slots, struct slot *slot);

/* For a new session, of `count` slots. */
void slots_reset(struct slots *slots, uint32_t count);

/* For a new link: has the cancels and acknowledgements repeated, which the last may have lost. */
void slots_resume(struct slots *slots);

/* In the link's pump. The first returns false if the link is full. */
bool slots_send_cancels(struct slots *slots, struct link *link);
void slots_send_acks(struct slots *slots, struct link *link);

void slots_verify(const struct slots *slots);
