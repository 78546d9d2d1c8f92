/* SPDX-License-Identifier: BSD-3-Clause */

/* Public structs that may grow: a program's copy can be shorter or longer than the library's. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Fills the program's struct from the library's; members that the library lacks become zero. */
void sized_export(void *theirs, size_t their_size, const void *ours, size_t our_size);

/* The same for an option struct, whose first member is its size. */
void sized_init(void *theirs, size_t their_size, const void *defaults, size_t our_size);

/* Fails unless members that this library does not know, or only reserves, are all zero. */
int sized_check_unknown(const void *members, size_t size, const char *name);

/* Lays the program's options, which may be NULL, over the defaults in `ours`. */
int sized_import(void *ours, size_t our_size, const void *theirs, const char *name);

struct option_range {
	const char *name;
	uint64_t value, min, max;
};

#define OPTION_RANGE(opts, member, min, max)                                                       \
	((struct option_range){ #member, (opts)->member, min, max })

/* Fails on the first option that is out of its range. */
int sized_check_ranges(const struct option_range *ranges, size_t count);
