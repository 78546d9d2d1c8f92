/* SPDX-License-Identifier: BSD-3-Clause */

/* Tables that become lines of a given width. */
#pragma once

#include "lines.h"

struct table;

/*
 * `heads` names the columns, with '|' between. A name may start with these signs:
 *   <   the column is set flush left
 *   ~   it is set flush left, and its cells lose their middles if the table is too wide
 *   !   it is left out if the table is too wide
 *   ?   it is left out if all of its cells are "-"
 */
struct table *table_new(const char *heads);

/* Starts a row, and adds a cell to it. */
void table_row(struct table *table, enum style style);
G_GNUC_PRINTF(2, 3) void table_cell(struct table *table, const char *format, ...);

/* Gives the latest row a text that is shown whole, in lines of its own below the row. */
G_GNUC_PRINTF(2, 3) void table_note(struct table *table, const char *format, ...);

/* Adds the table to `lines`, and frees it. Without enough to cut or leave out, it stays too wide.
 */
void table_finish(struct table *table, GPtrArray *lines, int width);
