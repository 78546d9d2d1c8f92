/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory, lists and tables that are all freed together. */
#include "arena.h"

#include <stddef.h>
#include <stdio.h>

#define BLOCK_BYTES (64U << 10)
#define KEY_MAX     4096 /* a key holds parts of two lines at most */

struct table {
	struct arena *arena;
	GHashTable *cells;
};

char cell_ambiguous;

void arena_init(struct arena *arena)
{
	arena->bytes_left = 0;
	arena->blocks = g_ptr_array_new_with_free_func(g_free);
	arena->lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
	arena->tables = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
	arena->strings = g_string_chunk_new(BLOCK_BYTES);
}

void arena_release(struct arena *arena)
{
	g_ptr_array_unref(arena->tables);
	g_ptr_array_unref(arena->lists);
	g_ptr_array_unref(arena->blocks);
	g_string_chunk_free(arena->strings);
}

static void *keep(GPtrArray *owner, void *object)
{
	g_ptr_array_add(owner, object);
	return object;
}

void *arena_alloc(struct arena *arena, size_t size)
{
	size += -size % _Alignof(max_align_t);
	if (size > arena->bytes_left) {
		arena->bytes_left = MAX(size, BLOCK_BYTES);
		arena->next = keep(arena->blocks, g_malloc0(arena->bytes_left));
	}
	arena->bytes_left -= size;
	arena->next += size;
	return arena->next - size;
}

char *arena_copy(struct arena *arena, const char *text)
{
	return g_string_chunk_insert(arena->strings, text);
}

char *arena_vformat(struct arena *arena, const char *format, va_list args)
{
	return keep(arena->blocks, g_strdup_vprintf(format, args));
}

char *arena_format(struct arena *arena, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	char *text = arena_vformat(arena, format, args);
	va_end(args);
	return text;
}

GPtrArray *arena_list(struct arena *arena)
{
	return keep(arena->lists, g_ptr_array_new());
}

struct table *arena_table(struct arena *arena)
{
	struct table *table = arena_alloc(arena, sizeof(*table));

	table->arena = arena;
	table->cells = keep(arena->tables, g_hash_table_new(g_str_hash, g_str_equal));
	return table;
}

G_GNUC_PRINTF(3, 0)
static void **look_up(struct table *table, bool create, const char *format, va_list args)
{
	char key[KEY_MAX];

	vsnprintf(key, sizeof(key), format, args);

	void **cell = g_hash_table_lookup(table->cells, key);

	if (!cell && create) {
		cell = arena_alloc(table->arena, sizeof(*cell));
		g_hash_table_insert(table->cells, arena_copy(table->arena, key), cell);
	}
	return cell;
}

void **table_cell(struct table *table, const char *key, ...)
{
	va_list args;

	va_start(args, key);
	void **cell = look_up(table, true, key, args);
	va_end(args);
	return cell;
}

void *table_find(struct table *table, const char *key, ...)
{
	va_list args;

	va_start(args, key);
	void **cell = look_up(table, false, key, args);
	va_end(args);
	return cell ? *cell : NULL;
}

void cell_claim(void **cell, void *value)
{
	*cell = !*cell || *cell == value ? value : AMBIGUOUS;
}

struct groups groups_new(struct arena *arena)
{
	return (struct groups){ arena, arena_table(arena), arena_list(arena) };
}

void groups_add(struct groups *groups, void *item, const char *key, ...)
{
	va_list args;

	va_start(args, key);
	void **cell = look_up(groups->by_key, true, key, args);
	va_end(args);
	if (!*cell)
		*cell = keep(groups->lists, arena_list(groups->arena));
	g_ptr_array_add(*cell, item);
}
