/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading and writing lists of cores. */
#include "core_list.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* Reads a number and moves past it, or returns -1. */
static long read_number(char **at)
{
	unsigned long number = isdigit((unsigned char)**at) ? strtoul(*at, at, 10) : ULONG_MAX;

	return number <= INT_MAX ? (long)number : -1;
}

int core_list_parse(struct core_list *list, const char *text)
{
	list->count = 0;
	for (char *at = (char *)text; *at;) {
		long first = at == text || *at++ == ',' ? read_number(&at) : -1;
		long last = first;

		if (first >= 0 && *at == '-') {
			at++;
			last = read_number(&at);
		}
		if (first < 0 || last < first)
			return -EINVAL;
		for (long core = first; core <= last; core++) {
			if (list->count == CPU_SETSIZE)
				return -E2BIG;
			list->core[list->count++] = (unsigned)core;
		}
	}
	return 0;
}

struct core_list_text core_list_format(const struct core_list *list, bool ranges)
{
	struct core_list_text result = { "" };
	char *end = result.text;

	for (unsigned i = 0; i < list->count; i++) {
		unsigned first = list->core[i];

		while (ranges && i + 1 < list->count && list->core[i + 1] == list->core[i] + 1)
			i++;
		end += sprintf(end, "%s%u", end > result.text ? "," : "", first);
		if (list->core[i] > first)
			end += sprintf(end, "-%u", list->core[i]);
	}
	return result;
}
