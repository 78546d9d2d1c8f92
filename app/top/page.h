/* SPDX-License-Identifier: BSD-3-Clause */

/* A view as lines of text, for the screen and for --once. */
#pragma once

#include "table.h"
#include "view.h"

enum section {
	SECTION_REACTORS,
	SECTION_POOLS,
	SECTION_SERVERS,
	SECTION_METHODS,
	SECTION_LINKS,
	SECTION_CALLS,
	SECTIONS
};

/* The process in one line, and then up to `max` lines of warnings. */
void page_summary(GPtrArray *lines, const json_t *view, size_t max);

size_t page_section_size(const json_t *view, enum section section);

/* Adds a line of heads, and up to `count` rows from `first` on. */
void page_section(GPtrArray *lines, const json_t *view, enum section section, size_t first,
		  size_t count);

/* The same for what process_find_all() returns. */
void page_processes(GPtrArray *lines, const json_t *processes, size_t first, size_t count);
