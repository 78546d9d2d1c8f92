/* SPDX-License-Identifier: BSD-3-Clause */

/* Which cores the process may use, and lists of them. */
#include "env/cores.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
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

static void describe(const cpu_set_t *set, char *text, size_t size)
{
	size_t used = 0;

	text[0] = '\0';
	for (unsigned first = 0; first < CPU_SETSIZE && used < size; first++) {
		unsigned last = first;

		if (!CPU_ISSET(first, set))
			continue;
		while (last + 1 < CPU_SETSIZE && CPU_ISSET(last + 1, set))
			last++;
		used += (size_t)snprintf(text + used, size - used, "%s%u", used ? "," : "", first);
		if (last > first && used < size)
			used += (size_t)snprintf(text + used, size - used, "-%u", last);
		first = last;
	}
}

static int add_range(struct core_list *list, unsigned long first, unsigned long last)
{
	cpu_set_t allowed;
	char choice[128];

	cores_allowed(&allowed);
	for (unsigned long core = first; core <= last; core++) {
		if (core >= CPU_SETSIZE || !CPU_ISSET(core, &allowed)) {
			describe(&allowed, choice, sizeof(choice));
			return fail(-EINVAL, "this process may not use core %lu; choose from %s",
				    core, choice);
		}
		if (list->count == RTE_DIM(list->core))
			return fail(-EINVAL, "more than %u cores are listed", list->count);
		list->core[list->count++] = (uint16_t)core;
	}
	return 0;
}

static bool read_number(const char **text, unsigned long *number)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;
	*number = strtoul(*text, &end, 10);
	*text = end;
	return true;
}

static bool read_range(const char **text, unsigned long *first, unsigned long *last)
{
	if (!read_number(text, first))
		return false;
	*last = *first;
	if (**text != '-')
		return true;
	(*text)++;
	return read_number(text, last) && *last >= *first;
}

static void list_default(bool pinned_by_eal, struct core_list *list)
{
	cpu_set_t cores;

	/* Respect an affinity that the program chose, but not one that its EAL imposed. */
	if (pinned_by_eal)
		cores_allowed(&cores);
	else
		cores_now(&cores);
	for (unsigned core = 0; core < CPU_SETSIZE; core++) {
		if (CPU_ISSET(core, &cores))
			list->core[list->count++] = (uint16_t)core;
	}
}

int cores_parse(const char *text, bool pinned_by_eal, struct core_list *list)
{
	list->count = 0;
	if (!text) {
		list_default(pinned_by_eal, list);
		return 0;
	}
	for (const char *at = text; *at;) {
		unsigned long first;
		unsigned long last;

		if ((at != text && *at++ != ',') || !read_range(&at, &first, &last))
			return fail(-EINVAL, "\"%s\" is not a list of cores; write it like 0,2-3",
				    text);

		int error = add_range(list, first, last);

		if (error)
			return error;
	}
	return 0;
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
