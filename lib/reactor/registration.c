/* SPDX-License-Identifier: BSD-3-Clause */

/* Registering the application's memory, which is the control thread's work. */
#include <gyre/memory.h>

#include "reactor/runtime.h"

struct registration {
	struct regions *regions;
	void *address;
	size_t length;
};

static int add_region(void *arg)
{
	struct registration *r = arg;

	return regions_add(r->regions, r->address, r->length);
}

static int remove_region(void *arg)
{
	struct registration *r = arg;

	return regions_remove(r->regions, r->address);
}

int gyre_memory_register(struct gyre *gyre, void *address, size_t length)
{
	return control_call(gyre->control, add_region,
			    &(struct registration){ &gyre->regions, address, length });
}

int gyre_memory_unregister(struct gyre *gyre, void *address)
{
	return control_call(gyre->control, remove_region,
			    &(struct registration){ &gyre->regions, address, 0 });
}
