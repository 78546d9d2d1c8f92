/* SPDX-License-Identifier: BSD-3-Clause */

/* Lists of cores as people write them: "0,2-3". The order counts, and a core may be repeated. */
#pragma once

#include <sched.h>
#include <stdbool.h>

struct core_list {
	unsigned count;
	unsigned core[CPU_SETSIZE];
};

struct core_list_text {
	char text[CPU_SETSIZE * sizeof("4294967295")];
};

/*
 * Reads a list, which may be empty, without asking whether its cores exist. After an error the list
 * has the cores that came before it. -EINVAL: bad syntax. -E2BIG: more than CPU_SETSIZE cores.
 */
int core_list_parse(struct core_list *list, const char *text);

/* Gives "0,2-3" with `ranges`, and "0,2,3" without. */
struct core_list_text core_list_format(const struct core_list *list, bool ranges);
