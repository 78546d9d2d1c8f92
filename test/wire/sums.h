/* SPDX-License-Identifier: BSD-3-Clause */

/* The CRC32C sums of a checked link, worked out bit by bit. */
#pragma once

#include "peer.h"

#define CHECK_BYTES 16U

/* What a check adds to each frame of the peer's link. */
static inline uint32_t check_bytes_of(const struct peer *peer)
{
	return peer->checked ? CHECK_BYTES : 0;
}

/* Both say whether it is marked as checked, and fail if its sum does not go with that. */
bool request_is_checked(const uint8_t *request);
bool verdict_is_checked(const uint8_t *verdict);

/* Write the check of the peer's next frame, or verify the library's. Neither, if it is unchecked.
 */
void frame_seal(struct peer *peer, struct frame frame, uint8_t *check);
void frame_verify(struct peer *peer, struct frame frame, const uint8_t *check);
