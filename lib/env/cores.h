/* SPDX-License-Identifier: BSD-3-Clause */

/* Which cores the process may use, and lists of them. */
#pragma once

#include <sched.h>

#include "env/util.h"

struct core_list {
	unsigned count;
	uint16_t core[CPU_SETSIZE];
};

/*
 * The cores that the process may use: those it has now, and those it was started with, since a
 * host's EAL pins the main thread to one.
 */
void cores_allowed(cpu_set_t *allowed);

/* Reads a list such as "0,2-3", and checks it. NULL stands for all the allowed cores. */
int cores_parse(const char *text, struct core_list *list);

/* Where threads that are not reactors run: beside the reactors if there is a core left. */
void cores_spare(const struct core_list *reactors, cpu_set_t *spare);
