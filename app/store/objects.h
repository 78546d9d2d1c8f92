/* SPDX-License-Identifier: BSD-3-Clause */

/* The objects of one node. They stand in for a storage engine, and make no call. */
#ifndef STORE_OBJECTS_H
#define STORE_OBJECTS_H

#include <glib.h>

#include "store.gyre.h"

/* It never changes once it is stored, and is counted by g_rc_box. */
struct object {
	Store__Entry entry;
	uint64_t change; /* its place in the order in which this node has stored its objects */
	struct iovec data;
	struct gyre_request *request; /* while the data is being fetched */
};

/* The latest version of each key, also of a deleted one, in two orders. */
extern GTree *objects_by_key, *objects_by_change;

void objects_init(void);

/* Copies the entry, and leaves room for `size` bytes of data. */
struct object *object_new(const Store__Entry *entry, size_t size);

struct object *objects_find(char *key);

/* Takes a reference of its own. Returns false, and does nothing, if the version is not the latest.
 */
bool objects_insert(struct object *object);

#endif
