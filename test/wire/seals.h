/* SPDX-License-Identifier: BSD-3-Clause */

/* The seals of a link's frames, under the first key of each direction. */
#pragma once

#include "peer.h"

#define SEAL_BYTES      48U
#define SEALED_BODY_MAX (64U << 10)

/* Both work in place on the next frame. The body's padding must follow the body in memory. */
void frame_seal(struct peer *peer, struct frame frame, uint8_t *seal);
void frame_unseal(struct peer *peer, struct frame frame, const uint8_t *seal);
