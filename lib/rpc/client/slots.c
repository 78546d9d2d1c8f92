/* SPDX-License-Identifier: BSD-3-Clause */

/* The client's slots: across links and sessions, and the CANCEL and ACK that they send. */
#include "rpc/client/slots.h"

void slots_cancel(struct slots *slots, struct slot *slot)
{
	slot->state = SLOT_CANCELLING;
	slots->cancelling++;
}

void slots_release(struct slots *slots, struct slot *slot, uint8_t flags)
{
	if (slot->index < slots->regular) {
		slots_release_regular(slots, slot, flags);
		return;
	}
	slots->cancelling -= slot->state == SLOT_CANCELLING;
	slots->spare_owes_ack |= flags & WIRE_KEPT;
	slot->call = NULL;
	slot->state = flags & WIRE_KEPT ? SLOT_UNACKNOWLEDGED : SLOT_VACANT;
}

void slots_reset(struct slots *slots, uint32_t regular, uint32_t spare)
{
	slots->regular = regular;
	slots->count = regular + spare;
	for (uint32_t i = 0; i < slots->count; i++)
		slots->all[i] = (struct slot){ .index = (uint16_t)i };
	slots_resume(slots);
}

/* It goes backwards, so that the lowest slot ends on top of its stack. */
void slots_resume(struct slots *slots)
{
	*slots = (struct slots){ .all = slots->all,
				 .regular = slots->regular,
				 .count = slots->count,
				 .acks_urgent = true };
	for (uint32_t i = slots->count; i > 0; i--) {
		struct slot *slot = &slots->all[i - 1];

		if (slot_is_cancelled(slot))
			slots_cancel(slots, slot);
		else if (!slot_is_taken(slot))
			slots_release(slots, slot, slot->sequence ? WIRE_KEPT : 0);
	}
}

static bool send_on_slot(struct link *link, uint8_t type, const struct slot *slot)
{
	struct wire_header header = { .type = type,
				      .slot = slot->index,
				      .sequence = slot->sequence };

	return wire_send(link, header, NULL);
}

bool slots_send_cancels(struct slots *slots, struct link *link)
{
	for (struct slot *slot = slots->all; slots->cancelling > 0; slot++) {
		if (slot->state != SLOT_CANCELLING)
			continue;
		if (!send_on_slot(link, MSG_CANCEL, slot))
			return false;
		slot->state = SLOT_CANCELLED;
		slots->cancelling--;
	}
	return true;
}

void slots_send_acks(struct slots *slots, struct link *link)
{
	struct slot *slot;

	while ((slot = SLIST_FIRST(&slots->unacknowledged))) {
		if (!send_on_slot(link, MSG_ACK, slot))
			return;
		SLIST_REMOVE_HEAD(&slots->unacknowledged, entry);
		slots_release(slots, slot, 0);
	}
	for (slot = slots->all + slots->regular; slot < slots->all + slots->count; slot++) {
		if (slot->state != SLOT_UNACKNOWLEDGED)
			continue;
		if (!send_on_slot(link, MSG_ACK, slot))
			return;
		slot->state = SLOT_VACANT;
	}
	slots->acks_urgent = slots->spare_owes_ack = false;
}

static uint32_t verify_stack(const struct slot_stack *stack, enum slot_state state)
{
	const struct slot *slot;
	uint32_t count = 0;

	SLIST_FOREACH(slot, stack, entry) {
		assert(slot->state == state && !slot->call);
		count++;
	}
	return count;
}

void slots_verify(const struct slots *slots)
{
	uint32_t taken = 0, cancelling = 0;
	uint32_t stacked = verify_stack(&slots->vacant, SLOT_VACANT) +
			   verify_stack(&slots->unacknowledged, SLOT_UNACKNOWLEDGED);

	for_each_slot(slot, slots) {
		assert(slot->call || slot->state != SLOT_TAKEN);
		assert(slot->index < slots->regular || slot->state != SLOT_UNACKNOWLEDGED ||
		       slots->spare_owes_ack);
		taken += slot->index < slots->regular && slot_is_taken(slot);
		cancelling += slot->state == SLOT_CANCELLING;
	}
	assert(taken + stacked == slots->regular && cancelling == slots->cancelling);
}
