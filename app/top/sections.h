/* SPDX-License-Identifier: BSD-3-Clause */

/* The tables that a view is shown as, which are called its sections. */
#pragma once

#include "lines.h"
#include "view.h"

/* In the order of their keys on the screen, from 1. */
enum section {
	SECTION_REACTORS,
	SECTION_POOLS,
	SECTION_SERVERS,
	SECTION_METHODS,
	SECTION_LINKS,
	SECTION_CALLS,
	SECTION_STREAMS,
	SECTION_GROUPS,
	SECTION_IDENTITIES,
	SECTIONS
};

/* The part of a section that is to be shown, and how. */
struct excerpt {
	size_t first, count; /* of its rows */
	int width;
	bool has_errors; /* each row's error stands below it, whole */
};

const char *section_title(enum section section);

/* An array with the record of each row, for the caller to release. */
json_t *section_rows(const json_t *view, enum section section);
size_t section_size(const json_t *view, enum section section);

/* Adds a line of heads, and the rows. */
void section_add(GPtrArray *lines, const json_t *view, enum section section,
		 struct excerpt excerpt);
