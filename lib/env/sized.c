/* SPDX-License-Identifier: BSD-3-Clause */

/* Public structs that may grow: a program's copy can be shorter or longer than the library's. */
#include "env/sized.h"

#include <inttypes.h>

#include "env/error.h"

void sized_export(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
	memset(theirs, 0, their_size);
	memcpy(theirs, ours, MIN(their_size, our_size));
}

void sized_init(void *theirs, size_t their_size, const void *defaults, size_t our_size)
{
	sized_export(theirs, their_size, defaults, our_size);
	if (their_size >= sizeof(size_t))
		*(size_t *)theirs = their_size;
}

int sized_check_unknown(const void *members, size_t size, const char *name)
{
	for (size_t i = 0; i < size; i++) {
		if (((const uint8_t *)members)[i] != 0)
			return fail(-EINVAL, "struct %s sets an option of a later Gyre", name);
	}
	return 0;
}

int sized_import(void *ours, size_t our_size, const void *theirs, const char *name)
{
	if (!theirs)
		return 0;

	size_t their_size = *(const size_t *)theirs;

	if (their_size < sizeof(size_t) || their_size > PAGE_BYTES)
		return fail(-EINVAL, "struct %s has size %zu; fill it with %s_init() first", name,
			    their_size, name);

	size_t known = MIN(their_size, our_size);

	memcpy(ours, theirs, known);
	return sized_check_unknown((const uint8_t *)theirs + known, their_size - known, name);
}

int sized_check_ranges(const struct option_range *ranges, size_t count)
{
	for (const struct option_range *range = ranges; range < ranges + count; range++) {
		if (range->value < range->min || range->value > range->max)
			return fail(-EINVAL,
				    "%s is %" PRIu64 "; it must be from %" PRIu64 " to %" PRIu64,
				    range->name, range->value, range->min, range->max);
	}
	return 0;
}
