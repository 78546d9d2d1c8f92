/* SPDX-License-Identifier: BSD-3-Clause */

/* Arenas: the mappings in which long messages are decoded. Any thread may take and return them. */
#pragma once

#include <pthread.h>

#include "util.h"

/* Those that are not in use. */
struct arenas {
	pthread_mutex_t lock;
	struct spare_arena *spares;
	unsigned count;
};

#define ARENAS_INIT                                                                                \
	{                                                                                          \
		.lock = PTHREAD_MUTEX_INITIALIZER                                                  \
	}

/* Returns NULL, with the last error set, if there is no memory. */
void *arena_map(size_t size);

/* Returns a spare arena of that size, or NULL. */
void *arenas_take(struct arenas *arenas, size_t size);

/* Makes an arena a spare. If there are more than `most` then, the oldest is unmapped. */
void arenas_put(struct arenas *arenas, void *arena, size_t size, unsigned most);

void arenas_unmap_spares(struct arenas *arenas);
