/* SPDX-License-Identifier: BSD-3-Clause */

/* The objects of one node. They stand in for a storage engine, and make no call. */
#ifndef STORE_OBJECTS_H
#define STORE_OBJECTS_H

#include <glib.h>

#include "store.gyre.h"

/* One version of a key, with its data. Counted by g_rc_box, and never changed once stored. */
struct object {
	Store__Entry entry;
	uint64_t change; /* its place in the order in which this node has stored its objects */
	struct iovec data;
	struct gyre_request *request; /* while the data is being fetched */
};

void objects_init(void);

/* Copies the entry, and leaves room for `size` bytes of data. */
struct object *object_new(const Store__Entry *entry, size_t size);

/* A gyre_done_fn that gives up a reference. */
void object_release(int error, void *object);

/* Higher than `version`, and given to no other write by any node. */
uint64_t version_above(uint64_t version, uint8_t node);

/* The latest version of a key, also of a deleted one. */
struct object *objects_find(char *key);

/* Takes a reference of its own. It does nothing if the version is not the latest. */
void objects_insert(struct object *object);

/* A place among the objects whose keys have a prefix. It stays valid while they change. */
struct iterator;

/* An iterator by key begins behind the key `after`, and leaves out what is deleted. */
struct iterator *iterator_by_key(const char *prefix, char *after);
struct iterator *iterator_by_change(const char *prefix);

/* The next object, or NULL. It is given again until it has been passed. */
struct object *iterator_peek(struct iterator *iterator);
void iterator_pass(struct iterator *iterator, struct object *object);
void iterator_free(struct iterator *iterator);

#endif
