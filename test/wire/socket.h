/* SPDX-License-Identifier: BSD-3-Clause */

/* What the peers on TCP and on shared memory have in common: a socket. */
#pragma once

#include <sys/socket.h>

#include "peer.h"

struct socket_peer {
	struct peer peer;
	int listener;
	int socket; /* 0 without a link */
	int parcel; /* the latest descriptor that came over it */
};

static inline struct socket_peer *socket_peer_of(struct peer *peer)
{
	return (struct socket_peer *)peer;
}

void socket_listen(struct peer *peer, const void *name, socklen_t length);
void socket_take_request(struct peer *peer, uint8_t *request);
void socket_ask(struct peer *peer, const void *name, socklen_t length, const uint8_t *request);
void socket_hang_up(struct peer *peer);

void socket_read(struct peer *peer, void *data, size_t length);
void socket_write(struct peer *peer, const void *data, size_t length);
