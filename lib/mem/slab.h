/* SPDX-License-Identifier: BSD-3-Clause */

/* The one mapping behind the pool. */
#pragma once

#include <gyre/runtime.h>

struct slab {
	uint8_t *base;
	size_t length;
	bool hugepages;
	bool lent; /* it is gyre_opts.pool_memory, which the host unmaps */
};

/* Maps at least `length` bytes. */
int slab_map(struct slab *slab, size_t length, enum gyre_hugepages policy);
void slab_unmap(struct slab *slab);
