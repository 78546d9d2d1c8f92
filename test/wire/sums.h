/* SPDX-License-Identifier: BSD-3-Clause */

/* The CRC32C sums of a checked link, worked out bit by bit. */
#pragma once

#include "peer.h"

#define CHECK_BYTES 16U

/* Continues a sum, which starts at 0. */
uint32_t crc32c(uint32_t sum, const void *data, size_t length);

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
void frame_check(struct peer *peer, struct frame frame, uint8_t *check);
void frame_verify(struct peer *peer, struct frame frame, const uint8_t *check);
