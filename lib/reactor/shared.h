/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * `struct gyre`: what the reactors of one runtime share. lib/runtime builds and frees it, and the
 * layers between reach it through their reactor.
 */
#pragma once

#include <gyre/runtime.h>

#include "env/attachment.h"
#include "env/control.h"
#include "mem/pool.h"
#include "mem/regions.h"

#define REACTORS_MAX REGION_READERS
#define EAGER_MIN    4096U /* the bounds of gyre_opts.eager_bytes */
#define EAGER_MAX    (64U << 10)

struct service;

/* One constant for each type of service. Its address is how to tell a service's type. */
struct service_type {
	/* Optional: gyre_stop() is about to drain the reactors, so take on no new work. */
	void (*quiesce)(struct service *service);
	/* Optional: whether threads of its own run the application's code, for which a stop waits.
	 */
	bool (*is_busy)(struct service *service);
	/* The runtime's reactors are gone, and the service has been unlisted: free it. */
	void (*destroy)(struct service *service);
	/* Optional: a reactor has run its last turn, so jobs that it still has will never run. */
	void (*forget_reactor)(struct service *service, struct gyre_reactor *reactor);
};

/* Embedded in an upper layer's object that lives on the control thread, such as a server. */
struct service {
	const struct service_type *type;
	LIST_ENTRY(service) entry;
};

/* The part of a runtime that belongs to its control thread. */
struct gyre_on_control {
	struct gyre_reactor *reactors[REACTORS_MAX]; /* the host's too, by index; NULL in gaps */
	LIST_HEAD(, service) services;
	struct attachment_list attachments; /* upper layers' state, freed with the runtime */
};

/* Every member but the last is set by gyre_start(), and then any thread may use it. */
struct gyre {
	struct gyre_opts opts;
	cpu_set_t spare_cores; /* for threads that are not reactors */
	struct control *control;
	struct pool pool;
	struct regions regions;
	unsigned own_reactor_count; /* those that run on the runtime's threads */
	struct gyre_reactor *own_reactors[REACTORS_MAX];

	struct gyre_on_control on_control;
};

/* On the control thread. LIST_REMOVE() takes a service off again. */
static inline void service_add(struct gyre *gyre, struct service *service,
			       const struct service_type *type)
{
	service->type = type;
	LIST_INSERT_HEAD(&gyre->on_control.services, service, entry);
}

/* On the control thread: the newest service of a type, or NULL. */
static inline struct service *service_find(struct gyre *gyre, const struct service_type *type)
{
	struct service *service = LIST_FIRST(&gyre->on_control.services);

	while (service && service->type != type)
		service = LIST_NEXT(service, entry);
	return service;
}
