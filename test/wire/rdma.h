/* SPDX-License-Identifier: BSD-3-Clause */

/* What only the peer on RDMA can do. */
#pragma once

#include "peer.h"

/* Registers memory for the library's READs and WRITEs, until the link ends. Returns its key. */
uint32_t rdma_peer_expose(struct peer *peer, struct bytes memory);

/* READs the library's memory into `memory`, or WRITEs it from there. */
void rdma_peer_move(struct peer *peer, enum direction way, struct bytes memory, uint64_t address,
		    uint32_t key);

/* Says that it is starved, and waits for more credits than a link starts with. */
void rdma_peer_starve(struct peer *peer);

/* Waits until it is asked to give credits back. */
void rdma_peer_await_recall(struct peer *peer);
