/* SPDX-License-Identifier: BSD-3-Clause */

/* A floor: the least that a round trip between two pinned processes costs, with no framework. */
#ifndef BENCH_FLOOR_H
#define BENCH_FLOOR_H

#include <stddef.h>

enum side {
	CLIENT,
	SERVER
};

/* Each floor program links floor.c with one set of these. They exit if anything fails. */

/* Makes the path for messages of `size` bytes, before the two sides fork. */
void path_open(size_t size);
void path_send(enum side from, const void *message, size_t size);
/* Spins until a whole message has been copied out. */
void path_receive(enum side at, void *message, size_t size);

#endif
