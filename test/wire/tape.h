/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A recorded conversation. A line is one message: "> NAME HEAD | BODY" from the client, and "<"
 * from the server. Bytes are in hex, and "00*24" stands for 24 zeros.
 */
#pragma once

#include "peer.h"

bool tape_exists(const char *scene);

/* Opens that scene's tape until the test ends. */
FILE *tape_open(const char *scene, bool recording);

void tape_write(FILE *tape, enum direction way, const char *name, struct frame message);

/* The next message, which must have this direction and name. */
struct frame tape_read(FILE *tape, enum direction way, const char *name);

/* A message as it would stand on a tape. */
const char *tape_spell(struct frame message);
