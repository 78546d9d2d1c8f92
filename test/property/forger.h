/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sends what no sound peer would over a live TCP or shm link, between the frames of the link's own
 * side. It does nothing if there is no link, or if that is full.
 */
#pragma once

#include "choices.h"

struct link;

/* Either may return NULL. */
struct link *link_to_server(struct gyre_channel *channel);
struct link *link_to_client(struct gyre_session *session);

/* A message about one of the calls or streams, in a sound frame, with its check if one is due. */
void forge_message(struct choices *choices, struct link *link, struct gyre_channel *channel,
		   struct gyre_session *session);

/* Lengths and bytes that go straight into the stream or the ring. */
void forge_bytes(struct choices *choices, struct link *link);
