/* SPDX-License-Identifier: BSD-3-Clause */

/* A slot's call without a request: failing it, turning it back, and telling the client so. */
#include "rpc/server/server.h"

void server_slot_send_later(struct server_slot *slot, enum message_type type)
{
	struct gyre_session *session = slot->session;

	if (!session->link)
		return;
	if (!slot->pending)
		TAILQ_INSERT_TAIL(&session->pending_slots, slot, pending_entry);
	slot->pending = (uint8_t)type;
	if (type == MSG_INVITE)
		slot->prompted_at = session->reactor->now;
	link_schedule(session->link);
}

void server_slot_drop_pending(struct server_slot *slot)
{
	if (slot->pending)
		TAILQ_REMOVE(&slot->session->pending_slots, slot, pending_entry);
	slot->pending = 0;
}

bool server_slot_send_pending(struct server_slot_queue *queue, struct link *link)
{
	struct server_slot *slot;

	while ((slot = TAILQ_FIRST(queue))) {
		struct wire_header header = server_slot_header(slot, slot->pending);

		if (slot->pending == MSG_REPLY) {
			header.flags = WIRE_INLINE;
			header.status = slot->answer.status;
			header.args_len = slot->answer.args_len;
		} else {
			header.flags = slot->ran ? WIRE_RAN : 0;
			header.error = slot->failure.error;
		}
		if (slot->pending == MSG_FAILURE) {
			header.measure = slot->failure.measure;
			header.limit = slot->failure.limit;
		}
		if (!wire_send(link, header, slot->answer.args))
			return false;
		server_slot_drop_pending(slot);
	}
	return true;
}

void server_slot_note_wait(struct server_slot *slot, const struct wire_header *header,
			   uint64_t deadline, uint64_t trace_id)
{
	if (slot->waited != slot->sequence)
		slot->arrived = slot->session->reactor->now;
	slot->waited = slot->sequence;
	slot->method = header->method;
	slot->bytes[TO_SERVER] = header->payload_len;
	slot->bytes[TO_CLIENT] = header->reply_max;
	slot->deadline = deadline;
	slot->trace_id = trace_id;
}

static void stop_waiting(struct server_slot *slot)
{
	if (slot->state == SERVER_SLOT_WAITING)
		admission_withdraw(&slot->session->shard->admission, slot);
}

void server_slot_fail(struct server_slot *slot, int error)
{
	stop_waiting(slot);
	slot->state = SERVER_SLOT_DONE;
	slot->failure.error = error;
	server_slot_send_later(slot, MSG_FAILURE);
}

void server_slot_cancel(struct server_slot *slot, int error)
{
	if (slot->request)
		request_cancel(slot->request, error);
	else
		server_slot_fail(slot, error);
}

void server_slot_reopen(struct server_slot *slot)
{
	stop_waiting(slot);
	if (slot->request && slot->request->state == REQUEST_RESERVED)
		request_forget(slot->request);
}
