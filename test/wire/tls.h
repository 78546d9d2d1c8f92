/* SPDX-License-Identifier: BSD-3-Clause */

/* The TLS handshake of a link with a key. Its bytes are random, so no tape holds them. */
#pragma once

#include "stage.h"

#define SCENE_KEY "the thirty-two bytes of this key"

/* As shakes_hands(), under SCENE_KEY with that name. `sealed`: neither side has waived seals. */
void shakes_hands_with_key(struct stage *stage, const char *name, bool sealed);
