/* SPDX-License-Identifier: BSD-3-Clause */

/* Adding components to a reactor, and removing them. */
#include "reactor/reactor.h"

int component_reserve(struct gyre_reactor *reactor, struct component *component,
		      const struct component_type *type)
{
	if (reactor->shared.drain.stage >= type->stage)
		return fail(-ESHUTDOWN, "the reactor is being drained");
	*component = (struct component){ .type = type, .stage = type->stage };
	reactor->shared.drain.components[component->stage]++;
	return 0;
}

void component_add(struct gyre_reactor *reactor, struct component *component)
{
	LIST_INSERT_HEAD(&reactor->components, component, entry);
	if (reactor->shared.drain.stage >= component->stage)
		component->type->drain(component, reactor->drain.deadline);
}

void component_linger(struct gyre_reactor *reactor, struct component *component)
{
	reactor->shared.drain.components[component->stage]--;
	component->stage = DRAIN_ABANDON;
	reactor->shared.drain.components[component->stage]++;
	drain_recheck(reactor, -ETIMEDOUT);
}

void component_remove(struct gyre_reactor *reactor, struct component *component, int error)
{
	LIST_REMOVE(component, entry);
	reactor->shared.drain.components[component->stage]--;
	drain_recheck(reactor, error);
}
