/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Room for a reply whose size the handler has found out only now. Such a request waits for memory
 * while it holds some, so each class has a reserve for these replies alone. Whoever has that waits
 * for nothing but the client, and so every waiter gets its turn.
 */
#pragma once

#include <gyre/request.h>

#include "rpc/server/buffers.h"

struct admission;
struct request;

struct room {
	struct buffers buffers;
	struct need wanted;
	bool queued; /* it is in its class's queue */
	bool granted;
	bool charged; /* it has the pool's buffers for `wanted`; only its home uses this */
	TAILQ_ENTRY(request) entry;
	gyre_room_fn on_room;
	void *arg;
	_Alignas(8) uint8_t bytes[BODY_MIN]; /* its memory, in the inline tier */
};

TAILQ_HEAD(room_queue, request);

/* Makes the request's own struct its room. */
void room_take_inline(struct request *request, uint32_t bytes);

/* Gives room to those who wait. Returns a bit for each class of buffers that is still lacking. */
unsigned room_serve_all(struct admission *admission);

/* Takes a request out of the queue, if it is in that. */
void room_withdraw(struct request *request);

/* For a request in REQUEST_AWAITING_ROOM that is no longer queued: has its callback run. */
void room_finish(struct request *request);
