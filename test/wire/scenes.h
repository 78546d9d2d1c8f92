/* SPDX-License-Identifier: BSD-3-Clause */

/* What the scenes share with the tests that play their tapes in other ways. */
#pragma once

#include "stage.h"

/* More than a ring in shared memory holds, and no multiple of 8. */
#define BULK_BYTES 600001U

/* The library's random bytes count up from this. A server made under another is another run. */
#define FIRST_RANDOM_BYTE 0xa0U
extern uint8_t first_random_byte;

/* The scene with a bulk call, as far as the WELCOME. */
struct stage *bulk_stage(enum cast cast);

/* The rest of that scene. */
void makes_bulk_call(struct stage *stage);
