/* SPDX-License-Identifier: BSD-3-Clause */

/* Components: the objects that live on a reactor, and that a drain must shut down. */
#pragma once

#include "reactor/drain.h"

struct component;
struct group_access;

/* One constant for each type of component. Its address is how to tell a component's type. */
struct component_type {
	enum drain_stage stage; /* the stage that drains such a component, and waits for it */
	/* Starts to shut down. It must not call component_remove() or component_linger() itself. */
	void (*drain)(struct component *component, uint64_t deadline);
	/* The same at DRAIN_ABANDON. Needed only by a type that calls component_linger(). */
	void (*abandon)(struct component *component);
	/* Optional: asserts the component's invariants, for reactor_verify(). */
	void (*verify)(struct component *component);
	/* Set only in the type of groups: how the monitor reads one. */
	const struct group_access *group_access;
};

/* Embedded in an object that lives on a reactor, such as a shard or a channel. */
struct component {
	const struct component_type *type;
	enum drain_stage stage; /* the type's, or DRAIN_ABANDON after component_linger() */
	LIST_ENTRY(component) entry;
};

/*
 * Any thread: initialises a component, and makes the drain wait for it. component_add() must
 * follow. Returns -ESHUTDOWN if the type's stage has begun.
 */
int component_reserve(struct gyre_reactor *reactor, struct component *component,
		      const struct component_type *type);

/* Lists a reserved component on its reactor, and drains it at once if its stage has begun. */
void component_add(struct gyre_reactor *reactor, struct component *component);

/* The component has missed its deadline: the drain goes on without it until DRAIN_ABANDON. */
void component_linger(struct gyre_reactor *reactor, struct component *component);

/* `error` is not 0 if the component had to cut work short, and becomes the drain's result. */
void component_remove(struct gyre_reactor *reactor, struct component *component, int error);
