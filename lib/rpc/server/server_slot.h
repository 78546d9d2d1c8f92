/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A session's place for one call. It remembers the call's sequence number and fate for as long as
 * the client may send it again, which is what makes a handler run at most once.
 */
#pragma once

#include "rpc/server/request.h"

enum server_slot_state {
	SERVER_SLOT_DONE,    /* Its call is over, and must not start again. */
	SERVER_SLOT_OPEN,    /* Its call may start when the REQUEST comes again. */
	SERVER_SLOT_WAITING, /* Its call waits in a lane, for room. */
	SERVER_SLOT_BUSY,    /* Its call has a request. */
};

struct server_slot {
	struct request *request;
	uint32_t sequence;
	uint16_t index;
	uint8_t pending; /* WAIT, INVITE, LET_GO or FAILURE, if that waits for the pump; or 0 */
	bool ran;        /* a handler has run for this sequence number */
	enum server_slot_state state;
	int32_t error;        /* with which the call has failed, or 0 */
	uint64_t expires;     /* when its call's deadline has certainly passed */
	uint64_t prompted_at; /* the client cannot have sent its next REQUEST here before then */
	struct gyre_session *session;
	TAILQ_ENTRY(server_slot) pending_entry;

	/* Of a call that has had to wait for room. */
	TAILQ_ENTRY(server_slot) lane_entry;
	struct need need;
	uint16_t method;
	uint64_t arrived;
};

TAILQ_HEAD(server_slot_queue, server_slot);

static inline struct wire_header server_slot_header(const struct server_slot *slot,
						    enum message_type type)
{
	return (struct wire_header){ .type = (uint8_t)type,
				     .slot = slot->index,
				     .sequence = slot->sequence };
}

/* A later message replaces an earlier one. Without a link the client will have to ask again. */
void server_slot_send_later(struct server_slot *slot, enum message_type type);
void server_slot_drop_pending(struct server_slot *slot);

/* In the pump: sends the queue's pending messages. False if the link is full. */
bool server_slot_send_pending(struct server_slot_queue *queue, struct link *link);

/* Ends the call of a slot that has no request. */
void server_slot_fail(struct server_slot *slot, int error);

/* Ends the slot's call, or has its request cancelled. */
void server_slot_cancel(struct server_slot *slot, int error);

/* Takes back a call that has not started, and any room that was set aside for it. */
void server_slot_reopen(struct server_slot *slot);
