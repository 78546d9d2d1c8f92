/* SPDX-License-Identifier: BSD-3-Clause */

#include "objects.h"

GTree *objects_by_key, *objects_by_change;

static int compare_keys(const void *a, const void *b, void *unused)
{
	return strcmp(((const struct object *)a)->entry.key, ((const struct object *)b)->entry.key);
}

static int compare_changes(const void *a, const void *b)
{
	uint64_t first = ((const struct object *)a)->change;
	uint64_t second = ((const struct object *)b)->change;

	return (first > second) - (first < second);
}

struct object *object_new(const Store__Entry *entry, size_t size)
{
	size_t key_size = strlen(entry->key) + 1;
	struct object *object = g_rc_box_alloc(sizeof(*object) + key_size + size);

	*object = (struct object){ .entry = STORE__ENTRY__INIT };
	object->entry.key = memcpy(object + 1, entry->key, key_size);
	object->entry.version = entry->version;
	object->entry.deleted = entry->deleted;
	object->entry.size = size;
	object->data = (struct iovec){ object->entry.key + key_size, size };
	return object;
}

struct object *objects_find(char *key)
{
	return g_tree_lookup(objects_by_key, &(struct object){ .entry.key = key });
}

bool objects_insert(struct object *object)
{
	static uint64_t changes;
	struct object *old = objects_find(object->entry.key);

	if (old && old->entry.version >= object->entry.version)
		return false;
	if (old)
		g_tree_remove(objects_by_change, old);
	object->change = ++changes;
	g_tree_replace(objects_by_key, g_rc_box_acquire(object), object);
	g_tree_insert(objects_by_change, object, object);
	return true;
}

void objects_init(void)
{
	objects_by_key = g_tree_new_full(compare_keys, NULL, g_rc_box_release, NULL);
	objects_by_change = g_tree_new(compare_changes);
}
