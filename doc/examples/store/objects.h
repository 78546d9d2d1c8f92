/* SPDX-License-Identifier: BSD-3-Clause */

/* objects.h: a list of objects in memory. Only one reactor uses it, so it needs no lock. */
#pragma once

#include "store.h"

struct object {
	struct object *next;
	char name[GYRE_ARGS_MAX];
	struct iovec data;
};

static struct object *objects;

static inline struct object *find(const char *name)
{
	struct object *object = objects;

	while (object && strcmp(object->name, name) != 0)
		object = object->next;
	return object;
}

/* Adds an object to the list, unless its name is taken. */
static inline bool add(struct object *object, const char *name)
{
	if (find(name))
		return false;
	snprintf(object->name, sizeof(object->name), "%s", name);
	object->next = objects;
	objects = object;
	return true;
}
