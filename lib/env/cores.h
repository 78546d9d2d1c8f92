/* SPDX-License-Identifier: BSD-3-Clause */

/* Which cores the process may use. */
#pragma once

#include "support/core_list.h"

/*
 * The cores that the process may use: those it has now, and those it was started with, since a
 * host's EAL pins the main thread to one.
 */
void cores_allowed(cpu_set_t *allowed);

/* The cores that the process has now, or all the allowed ones if the host's EAL has pinned it. */
void cores_default(bool pinned_by_eal, cpu_set_t *cores);

/*
 * Reads a list such as "0,2-3", and checks that each core is allowed. NULL stands for the default
 * cores. GYRE_CORES_UNPINNED gives a list of one, GYRE_CORE_ANY.
 */
int cores_parse(const char *text, bool pinned_by_eal, struct core_list *list);

/* The cores for other threads: those without a reactor, or all if fewer than two are left. */
void cores_spare(const struct core_list *reactors, cpu_set_t *spare);
