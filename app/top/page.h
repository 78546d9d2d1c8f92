/* SPDX-License-Identifier: BSD-3-Clause */

/* What the screen and --once show beside a view's sections, as lines of a given width. */
#pragma once

#include "sections.h"

/* The process: its name, its version and its load. */
void page_title(GPtrArray *lines, const json_t *view, int width);

/* One of the view's warnings, whole. */
void page_warning(GPtrArray *lines, const json_t *warning, int width);

/* Every member of a record, whole. */
void page_record(GPtrArray *lines, const json_t *record, int width);

/* A table of a listing's "processes". */
void page_processes(GPtrArray *lines, const json_t *listing, struct excerpt excerpt);

/* help.c: the keys, and what the columns mean. */
void page_help(GPtrArray *lines, int width);
