/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Moving a request's bulk payload in, or its reply out, across however many links that takes. The
 * request's state gives the direction.
 */
#pragma once

#include "rpc/wire.h"

struct request;

enum transfer_state {
	TRANSFER_IDLE,      /* Nothing is to be moved. */
	TRANSFER_PARKED,    /* The payload waits for REQUEST on this link, and an empty hold. */
	TRANSFER_MOVING,    /* The payload takes turns with the session's others, in the pump. */
	TRANSFER_WANTED,    /* WANT is out, and the payload comes as DATA. */
	TRANSFER_READING,   /* All bytes are being read or pulled; the hold will report the end. */
	TRANSFER_REPLY_DUE, /* Only the REPLY, or SIZE, is to be sent, which waits for the pump. */
	TRANSFER_STATES,
};

enum transfer_path {
	PATH_FRAMES,
	PATH_WINDOWS, /* READ or WRITE */
	PATH_CONDUIT,
};

struct transfer {
	enum transfer_state state;
	struct hold hold; /* its `moved` counts the bytes that are known to have arrived */
	uint32_t issued;  /* the bytes that have been handed to the link in use */
	uint8_t path;     /* an enum transfer_path: how it moves on that link */
	uint8_t grain;    /* on PATH_CONDUIT: the largest that suits both ends' memory */
	bool one_sided;   /* some went in place, on any link, which no frame's check covers */
	bool summed;      /* the client has given `checksum`, of the call's payload */
	bool garbled;     /* what came in place failed that checksum, so DATA must be used */
	bool once;        /* the client cannot send the payload again, so the reply must be kept */
	bool size_sent;   /* SIZE is out, so the REQUEST that comes again is no duplicate */
	uint32_t checksum;
	uint32_t key; /* of the first exposed segment; the bulk page may be gone by the reply */
	uint8_t segments[DIRECTIONS]; /* that the client has exposed; the bulk page has them */
	uint8_t grains[DIRECTIONS];   /* that the client has offered for the conduit, or 0 */
	TAILQ_ENTRY(request) entry;
};

TAILQ_HEAD(transfer_queue, request);

/* A session's transfers: those that wait for its pump, and those whose payload is on its way in. */
struct transfer_queues {
	struct transfer_queue moving;
	struct transfer_queue replying;
	struct transfer_queue arriving;
	bool passed_over; /* replies have gone out, and no chunk since */
};

/* Notes what a bulk call's REQUEST says of its memory, which is good for one link. */
void transfer_note_exposure(struct request *request, const struct message *message);

/* Starts to move a payload from its first byte, now or when the client is back. */
void transfer_start(struct request *request);

/* Takes from a repeated REQUEST how much of the reply the client has. */
void transfer_note_progress(struct request *request, const struct message *message);

/* Goes on with a parked transfer, if it can. */
void transfer_resume(struct request *request);

/* Changes the state, and puts the request at the back of the new state's queue if that has one. */
void transfer_set_state(struct request *request, enum transfer_state to);

/* The direction of a transfer that is not idle, and the bytes that it has yet to move. */
enum direction transfer_direction(const struct request *request);
uint32_t transfer_bytes_left(const struct request *request);

/* Whether a payload that has arrived is as the client sent it. If not, it will move again. */
bool transfer_check_payload(struct request *request);

/* The link's `landed` event. */
void transfer_note_landed(struct link *link, struct hold *hold, uint32_t at, uint32_t length);

/* In the pump: sends replies and chunks, until the link is full or the turn's budget spent. */
void transfer_pump(struct transfer_queues *queues, struct link *link);

/* Returns how many are in the queues. */
uint32_t transfer_verify_queues(const struct transfer_queues *queues);
