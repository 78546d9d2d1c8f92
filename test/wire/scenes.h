/* SPDX-License-Identifier: BSD-3-Clause */

/* What the scenes share, also with the tests that play their tapes in other ways. */
#pragma once

#include "stage.h"

/* More than a ring in shared memory holds, and no multiple of 8. */
#define BULK_BYTES 600001U

/* The library's random bytes count up from this. A server made under another is another run. */
#define FIRST_RANDOM_BYTE 0xa0U
extern uint8_t first_random_byte;

/* While this is set, the library gets the kernel's random bytes. */
extern bool truly_random;

/* Plays a scene against the real server, and then against the real client. */
void play(const char *name, void (*scene)(const char *name, enum cast cast));

#define SCENE(id)                                                                                  \
	static void scene_##id(const char *name, enum cast cast);                                  \
	TEST(id)                                                                                   \
	{                                                                                          \
		play(#id, scene_##id);                                                             \
	}                                                                                          \
	static void scene_##id(const char *name, enum cast cast)

/* A stage whose link is up. NULL stands for setting_new(). */
struct stage *welcomed(const char *name, enum cast cast, const struct setting *setting);

/* A call without a bulk payload, as far as its handler; and the two ways in which it can end. */
struct exchange *held(struct stage *stage, uint32_t method, uint32_t write_bytes,
		      uint32_t read_bytes);
void finishes(struct exchange *exchange);
void fails(struct exchange *exchange, int error, enum gyre_outcome outcome);

/* A whole call whose payload and reply are both bulk, and move in frames. */
void goes_as_data(struct exchange *exchange);

/* The scene with a bulk call, as far as the WELCOME. */
struct stage *bulk_stage(enum cast cast);

/* The rest of that scene. */
void makes_bulk_call(struct stage *stage);
