/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The client's copy of a session's slots. A request travels on a slot, under the slot's next
 * sequence number, and the server knows a repeated request by those two.
 *
 * Behind the regular slots there may be a spare one for each class but the first. Those are on no
 * stack, and a call takes its class's only when it finds no other.
 */
#pragma once

#include "rpc/handshake.h"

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
	uint32_t regular; /* of the session; 0 without one */
	uint32_t count;   /* with the spare ones */
	struct slot_stack unacknowledged;
	struct slot_stack vacant;
	uint32_t cancelling; /* how many are in SLOT_CANCELLING */
	bool acks_urgent;    /* acknowledgements must not wait for other traffic */
	bool spare_owes_ack; /* a spare slot may be in SLOT_UNACKNOWLEDGED */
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

static inline struct slot *slot_take(struct slot *slot, struct call *call)
{
	slot->state = SLOT_TAKEN;
	slot->sequence++;
	slot->call = call;
	return slot;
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
	return slot_take(slot, call);
}

/* The spare slot of a class, if it has one and that is free. */
static inline struct slot *slots_spare(const struct slots *slots, unsigned class_id)
{
	uint32_t index = slots->regular + class_id - 1;

	return class_id > 0 && index < slots->count && !slot_is_taken(&slots->all[index])
		       ? &slots->all[index]
		       : NULL;
}

/* The slot among the first `count` that a message is about, or NULL if that call is long over. */
static inline struct slot *slots_find_among(struct slots *slots, uint32_t count,
					    const struct wire_header *header)
{
	if (unlikely(header->slot >= count))
		return NULL;

	struct slot *slot = &slots->all[header->slot];

	return likely(slot->sequence == header->sequence &&
		      (slot->state == SLOT_TAKEN || slot_is_cancelled(slot)))
		       ? slot
		       : NULL;
}

static inline struct slot *slots_find(struct slots *slots, const struct wire_header *header)
{
	return slots_find_among(slots, slots->count, header);
}

/* Frees a slot on the server's final message, which has these flags. */
void slots_release(struct slots *slots, struct slot *slot, uint8_t flags);

/* slots_release() for a slot that is known to be no spare one. */
static inline void slots_release_regular(struct slots *slots, struct slot *slot, uint8_t flags)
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

/* For a new session. */
void slots_reset(struct slots *slots, uint32_t regular, uint32_t spare);

/* For a new link: has the cancels and acknowledgements repeated, which the last may have lost. */
void slots_resume(struct slots *slots);

/* In the link's pump. The first returns false if the link is full. */
bool slots_send_cancels(struct slots *slots, struct link *link);
void slots_send_acks(struct slots *slots, struct link *link);

void slots_verify(const struct slots *slots);
