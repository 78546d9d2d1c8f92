/* SPDX-License-Identifier: BSD-3-Clause */

/* Which cores the process may use. */
#include "env/cores.h"

#include <string.h>
#include <unistd.h>

#include <gyre/runtime.h>
#include <gyre/stats.h>

#include "env/error.h"

static cpu_set_t at_load;

__attribute__((constructor)) static void note_cores_at_load(void)
{
	sched_getaffinity(0, sizeof(at_load), &at_load);
}

static void cores_now(cpu_set_t *now)
{
	if (sched_getaffinity(getpid(), sizeof(*now), now) != 0)
		*now = at_load;
}

void cores_allowed(cpu_set_t *allowed)
{
	cores_now(allowed);
	CPU_OR(allowed, allowed, &at_load);
}

void cores_default(bool pinned_by_eal, cpu_set_t *cores)
{
	if (pinned_by_eal)
		cores_allowed(cores);
	else
		cores_now(cores);
}

static void list_set(const cpu_set_t *set, struct core_list *list)
{
	list->count = 0;
	for (unsigned core = 0; core < CPU_SETSIZE; core++) {
		if (CPU_ISSET(core, set))
			list->core[list->count++] = core;
	}
}

int cores_parse(const char *text, bool pinned_by_eal, struct core_list *list)
{
	cpu_set_t allowed;

	if (text && strcmp(text, GYRE_CORES_UNPINNED) == 0) {
		list->count = 1;
		list->core[0] = (unsigned)GYRE_CORE_ANY;
		return 0;
	}
	if (text)
		cores_allowed(&allowed);
	else
		cores_default(pinned_by_eal, &allowed);
	list_set(&allowed, list);

	int error = text ? core_list_parse(list, text) : 0;

	for (unsigned i = 0; i < list->count; i++) {
		unsigned core = list->core[i];

		if (core >= CPU_SETSIZE || !CPU_ISSET(core, &allowed)) {
			list_set(&allowed, list);
			return fail(-EINVAL, "this process may not use core %u; choose from %.127s",
				    core, core_list_format(list, true).text);
		}
	}
	if (error == -E2BIG)
		return fail(-EINVAL, "more than %u cores are listed", list->count);
	return error ? fail(error, "\"%s\" is not a list of cores; write it like 0,2-3", text) : 0;
}

void cores_spare(const struct core_list *reactors, cpu_set_t *spare)
{
	cores_allowed(spare);
	for (unsigned i = 0; i < reactors->count; i++) {
		if (reactors->core[i] < CPU_SETSIZE)
			CPU_CLR(reactors->core[i], spare);
	}
	/* A single spare core is likely another process's reactor; the scheduler can judge that. */
	if (CPU_COUNT(spare) < 2)
		cores_allowed(spare);
}
