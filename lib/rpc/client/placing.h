/* SPDX-License-Identifier: BSD-3-Clause */

/* The client's part in moving payloads through the link's conduit, as the server directs. */
#pragma once

#include "rpc/client/call.h"

/* Each takes a message of that type. `call` is NULL if the message's call is over. */
void placing_take_conduit(struct link *link, const struct message *message);
void placing_take_pull(struct link *link, struct call *call, const struct wire_header *header);
void placing_take_push(struct link *link, struct call *call, const struct wire_header *header);

/* Counts a piece of a reply that has arrived. `call` is NULL if the piece is void. */
void placing_note_landed(struct link *link, struct call *call, uint32_t length);

/* In the pump: tells the server which receives are posted. False if the link is full. */
bool placing_send_ready(struct link *link);
