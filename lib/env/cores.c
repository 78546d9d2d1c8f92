/* SPDX-License-Identifier: BSD-3-Clause */

/* Which cores the process may use. */
#include "env/cores.h"

#include <unistd.h>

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

	/* By default, respect an affinity that the program chose, but not one from its EAL. */
	if (text || pinned_by_eal)
		cores_allowed(&allowed);
	else
		cores_now(&allowed);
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
	for (unsigned i = 0; i < reactors->count; i++)
		CPU_CLR(reactors->core[i], spare);
	/* A single spare core is likely another process's reactor; the scheduler can judge that. */
	if (CPU_COUNT(spare) < 2)
		cores_allowed(spare);
}
