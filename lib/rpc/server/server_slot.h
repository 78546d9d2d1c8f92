/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A session's place for one call. It remembers the call's sequence number and fate for as long as
 * the client may send it again, which is what makes a handler run at most once.
 */
#pragma once

#include "rpc/server/request.h"

enum server_slot_state {
	SERVER_SLOT_DONE,     /* Its call is over, and must not start again. */
	SERVER_SLOT_OPEN,     /* Its call may start when the REQUEST comes again. */
	SERVER_SLOT_WAITING,  /* Its call waits in a lane, for room. */
	SERVER_SLOT_BUSY,     /* Its call has a request. */
	SERVER_SLOT_ANSWERED, /* It has given its request up, and keeps the reply itself. */
};

#define SLOT_ARGS_MAX 32U

struct server_slot {
	struct request *request;
	uint32_t sequence;
	uint16_t index;
	uint8_t pending; /* WAIT, INVITE, LET_GO, REPLY or FAILURE, if that waits for the pump; or 0
			  */
	bool ran;        /* a handler has run for this sequence number */
	enum server_slot_state state;
	struct failure failure; /* all zeros, unless its call has failed or is about to */
	uint64_t expires;       /* when its call's deadline has certainly passed */
	uint64_t prompted_at;   /* the client cannot have sent its next REQUEST here before then */
	struct gyre_session *session;
	TAILQ_ENTRY(server_slot) pending_entry;

	/* Of the latest call that has had to wait for room. */
	uint32_t waited; /* its sequence number */
	uint16_t method;
	uint8_t lane_tier; /* of the lane in which it waited */
	uint64_t arrived;

	union {
		struct { /* in SERVER_SLOT_WAITING */
			TAILQ_ENTRY(server_slot) lane_entry;
			struct need need;
			uint32_t bytes[DIRECTIONS]; /* of its payload, and the most of its reply */
			uint64_t deadline;
			uint64_t trace_id;
		};
		struct { /* in SERVER_SLOT_ANSWERED: a reply that has no payload */
			int32_t status;
			uint16_t args_len;
			uint8_t args[SLOT_ARGS_MAX];
		} answer;
	};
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

/* After admission_defer(): notes what the REQUEST said. */
void server_slot_note_wait(struct server_slot *slot, const struct wire_header *header,
			   uint64_t deadline, uint64_t trace_id);

/* Before the call is failed: gives the figures that its FAILURE will carry. */
static inline void server_slot_explain(struct server_slot *slot, uint64_t measure, uint64_t limit)
{
	slot->failure.measure = (uint32_t)MIN(measure, UINT32_MAX);
	slot->failure.limit = (uint32_t)limit;
}

/* Ends the call of a slot that has no request. */
void server_slot_fail(struct server_slot *slot, int error);

/* Ends the slot's call, or has its request cancelled. */
void server_slot_cancel(struct server_slot *slot, int error);

/* Takes back a call that has not started, and any room that was set aside for it. */
void server_slot_reopen(struct server_slot *slot);
