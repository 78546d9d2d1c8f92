/* SPDX-License-Identifier: BSD-3-Clause */

/* The messages of version 1: where they end, and when two say the same. */
#pragma once

#include "peer.h"

#define HEADER_BYTES    32U
#define EXTENSION_BYTES 16U
#define SEGMENT_BYTES   16U

#define FLAGS_AT       1U
#define PAYLOAD_LEN_AT 12U
#define OFFSET_AT      20U /* in the header of DATA */
#define COUNTS_AT      (HEADER_BYTES + 8)

#define GRAIN_MIN 12U
#define GRAIN_MAX 20U

/* The tags of a handshake message's fields. */
#define TAG_TERMS       1U
#define TAG_INCARNATION 9U
#define TAG_ERROR       12U
#define TAG_TEXT        13U
#define TAG_PLACE       14U
#define TAG_LAST        18U

/* The name of a message's type, as in doc/protocol.md. */
const char *message_name(struct frame message);

/*
 * Whether the library sends it only when a transfer takes long: the unasked PONG with which a
 * receiver reports progress, or the PING with which a server times its link.
 */
bool message_depends_on_timing(struct frame message, enum direction way);

/* Takes the first message off a frame. */
struct frame message_take(struct frame *frame);

/* A field's value, within the head of a handshake message. Its data is NULL if it is absent. */
struct bytes field_of(struct bytes head, unsigned tag);

/* Takes out what differs from run to run, but leaves a message that a server can take. */
void message_settle(struct frame message);

/* Fails unless the library's message says all that the recorded one does. */
void message_check(struct frame recorded, struct frame message);
