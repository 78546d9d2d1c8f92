/* SPDX-License-Identifier: BSD-3-Clause */

#include "objects.h"

struct iterator {
	GTree *order;
	char *prefix;
	struct object *last;
};

static GTree *objects_by_key, *objects_by_change;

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

void object_release(int error, void *object)
{
	g_rc_box_release(object);
}

/* The clock keeps a node that has restarted from using a version again. */
uint64_t version_above(uint64_t version, uint8_t node)
{
	static uint64_t tick;

	tick = MAX(tick, version >> 8) + 1;
	tick = MAX(tick, (uint64_t)g_get_real_time());
	return tick << 8 | node;
}

struct object *objects_find(char *key)
{
	return g_tree_lookup(objects_by_key, &(struct object){ .entry.key = key });
}

void objects_insert(struct object *object)
{
	static uint64_t changes;
	struct object *old = objects_find(object->entry.key);

	if (old && old->entry.version >= object->entry.version)
		return;
	if (old)
		g_tree_remove(objects_by_change, old);
	object->change = ++changes;
	g_tree_replace(objects_by_key, g_rc_box_acquire(object), object);
	g_tree_insert(objects_by_change, object, object);
}

void objects_init(void)
{
	objects_by_key = g_tree_new_full(compare_keys, NULL, g_rc_box_release, NULL);
	objects_by_change = g_tree_new(compare_changes);
}

static struct iterator *iterator_new(GTree *order, const char *prefix, char *after)
{
	struct iterator *iterator = g_new(struct iterator, 1);

	iterator->order = order;
	iterator->prefix = g_strdup(prefix);
	iterator->last = object_new(&(Store__Entry){ .key = after }, 0);
	return iterator;
}

struct iterator *iterator_by_key(const char *prefix, char *after)
{
	return iterator_new(objects_by_key, prefix, after);
}

struct iterator *iterator_by_change(const char *prefix)
{
	return iterator_new(objects_by_change, prefix, (char[]){ "" });
}

struct object *iterator_peek(struct iterator *iterator)
{
	for (GTreeNode *next = g_tree_upper_bound(iterator->order, iterator->last); next;
	     next = g_tree_node_next(next)) {
		struct object *object = g_tree_node_key(next);

		if (g_str_has_prefix(object->entry.key, iterator->prefix) &&
		    !(iterator->order == objects_by_key && object->entry.deleted))
			return object;
		iterator_pass(iterator, object);
	}
	return NULL;
}

void iterator_pass(struct iterator *iterator, struct object *object)
{
	g_rc_box_release(iterator->last);
	iterator->last = g_rc_box_acquire(object);
}

void iterator_free(struct iterator *iterator)
{
	g_rc_box_release(iterator->last);
	g_free(iterator->prefix);
	g_free(iterator);
}
