/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory, lists and tables that are all freed together. */
#ifndef FABRIC_ARENA_H
#define FABRIC_ARENA_H

#include <glib.h>
#include <stdbool.h>

struct arena {
	GPtrArray *blocks;
	GPtrArray *lists;
	GPtrArray *tables;
	GStringChunk *strings;
	char *next; /* in the latest block */
	size_t bytes_left;
};

struct table;

#define list_for_each(item, list)                                                                  \
	for (guint item##_at = 0;                                                                  \
	     item##_at < (list)->len && ((item) = (list)->pdata[item##_at], true); item##_at++)

void arena_init(struct arena *arena);
void arena_release(struct arena *arena);

/* Zeroed. */
void *arena_alloc(struct arena *arena, size_t size);
char *arena_copy(struct arena *arena, const char *text);
char *arena_format(struct arena *arena, const char *format, ...) G_GNUC_PRINTF(2, 3);
char *arena_vformat(struct arena *arena, const char *format, va_list args) G_GNUC_PRINTF(2, 0);
GPtrArray *arena_list(struct arena *arena);
struct table *arena_table(struct arena *arena);

/* Tables map a formatted key to a pointer. A cell is the place of that pointer, at first NULL. */
void **table_cell(struct table *table, const char *key, ...) G_GNUC_PRINTF(2, 3);
void *table_find(struct table *table, const char *key, ...) G_GNUC_PRINTF(2, 3);

/* Stores `value`, unless the cell has another: then it holds AMBIGUOUS for good. */
void cell_claim(void **cell, void *value);
extern char cell_ambiguous;
#define AMBIGUOUS ((void *)&cell_ambiguous)

/* Sorts items into lists by a key. `lists` has them in the order of their first items. */
struct groups {
	struct arena *arena;
	struct table *by_key;
	GPtrArray *lists;
};

struct groups groups_new(struct arena *arena);
void groups_add(struct groups *groups, void *item, const char *key, ...) G_GNUC_PRINTF(3, 4);

#endif
