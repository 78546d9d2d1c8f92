/* SPDX-License-Identifier: BSD-3-Clause */

/* What only the peer on RDMA can do. */
#pragma once

#include "peer.h"

/* Registers memory for the library's READs and WRITEs, until the link ends. Returns its key. */
uint32_t rdma_peer_expose(struct peer *peer, struct bytes memory);

/* Exposes memory through the link's one window, whose key the library can invalidate. */
uint32_t rdma_peer_bind_window(struct peer *peer, struct bytes memory);

/* The feature bits that this peer will connect with, or that the library has connected with. */
uint32_t *rdma_peer_features(struct peer *peer);

/* Makes the peer's next frame a SEND_WITH_INV of that key. */
void rdma_peer_invalidate(struct peer *peer, uint32_t key);

/* The key that the library's latest frame has invalidated, or 0. */
uint32_t rdma_peer_invalidated_key(struct peer *peer);

/* READs the library's memory into `memory`, or WRITEs it from there. */
void rdma_peer_move(struct peer *peer, enum direction way, struct bytes memory, uint64_t address,
		    uint32_t key);

/* Says that it is starved, and waits for more credits than a link starts with. */
void rdma_peer_starve(struct peer *peer);

/* Waits until it is asked to give credits back. */
void rdma_peer_await_recall(struct peer *peer);

/* An end of a conduit, until the test ends. It has receives posted for 8 pieces of up to 8 KiB. */
struct peer *rdma_conduit_dial(const char *address, struct bytes request);
struct peer *rdma_conduit_accept(struct peer *link, uint8_t *request); /* of REQUEST_BYTES */

void rdma_conduit_send(struct peer *conduit, struct bytes piece);
struct bytes rdma_conduit_receive(struct peer *conduit);
