/* SPDX-License-Identifier: BSD-3-Clause */

/* The one mapping behind the pool. */
#pragma once

#include <sys/uio.h>

#include <gyre/runtime.h>

#include "mem/layout.h"

struct slab {
	uint8_t *base;
	size_t length;
	struct layout layout;
	/* The whole pages around `base` and `length`. Both are 0 if the host lent the memory. */
	struct iovec mapping;
	size_t page_bytes;
};

/* Maps the layout's length. The slab's own layout says where its parts have come to lie. */
int slab_map(struct slab *slab, struct layout wanted, enum gyre_hugepages policy);

/* Makes a slab of gyre_opts.pool_memory, whose pages stay where they are. */
void slab_borrow(struct slab *slab, void *base, size_t length);

void slab_unmap(struct slab *slab);
