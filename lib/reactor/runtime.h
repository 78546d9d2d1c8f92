/* SPDX-License-Identifier: BSD-3-Clause */

/* The runtime: what its reactors share. */
#pragma once

#include <gyre/runtime.h>

#include "env/control.h"
#include "mem/pool.h"
#include "mem/regions.h"

#define REACTORS_MAX REGION_READERS
#define EAGER_MIN    4096U
#define EAGER_MAX    (64U << 10)

/* What an upper layer keeps on the control thread until the runtime stops. */
struct service {
	const void *kind;                      /* by which to find it; NULL for a server */
	void (*quiesce)(struct service *self); /* before the reactors drain; may be NULL */
	void (*destroy)(struct service *self); /* after they are gone */
	/* A reactor has run its last turn, and drops the jobs that it still has. May be NULL. */
	void (*forget)(struct service *self, struct gyre_reactor *reactor);
	LIST_ENTRY(service) entry;
};

struct gyre {
	struct gyre_opts opts;
	struct control *control;
	struct pool pool;
	struct regions regions;
	unsigned own_reactors; /* the first of the table; they stay until the runtime stops */
	/* The control thread's. */
	struct gyre_reactor *reactors[REACTORS_MAX];
	LIST_HEAD(, service) services;
	uint32_t servers_made;
};

/* gyre_start() without the monitor, which lies in a higher layer. */
int runtime_start(const struct gyre_opts *opts, struct gyre **gyre);

/* On the control thread. */
struct service *runtime_find_service(struct gyre *gyre, const void *kind);
void runtime_remove_reactor(struct gyre_reactor *reactor);

/* Whether the calling thread is the control thread or that of one of the runtime's own reactors. */
bool runtime_owns_thread(const struct gyre *gyre);
