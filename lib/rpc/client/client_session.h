/* SPDX-License-Identifier: BSD-3-Clause */

/* What a channel knows of its session, and what becomes of its calls when that is lost. */
#pragma once

#include "rpc/handshake.h"

struct client_session {
	bool exists;
	bool has_orphans; /* handlers of an earlier session may still run on its shard */
	/* The rest outlasts the session, until the next begins. */
	int shard; /* to go back to, or -1 */
	struct terms terms;
	uint32_t unplaced_max; /* the longest reply to a call that gives no memory for it */
	struct server_run run;
	uint64_t timeout_ns;   /* for which the server keeps it without a link */
	bool knows_extensions; /* the server knows INQUIRY and WIRE_ONCE */
	struct secret token;
	struct method_set idempotent;
	bool has_classes; /* the server has named classes, and so has spare slots */
	struct method_classes classes;
	struct method_set chained;
	uint8_t greeting[GYRE_GREETING_MAX];
	size_t greeting_len;
};

/* Takes the new session of a WELCOME, in place of any that exists. */
void client_session_begin(struct client_session *session, const struct terms *terms,
			  const struct handshake *welcome);

/*
 * Gives the session up, while the channel has no link. `successor` has the methods that will be
 * idempotent in the next one.
 */
void client_session_forget(struct client_session *session, const struct method_set *successor);
