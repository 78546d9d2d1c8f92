/* SPDX-License-Identifier: BSD-3-Clause */

/* The default cores, and how a client and its own server divide a list of cores. */
#include "cores.h"

#include <string.h>
#include <sys/param.h>

static void add_first_allowed(struct core_list *cores, int core, int step)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
		core = sched_getcpu();
	} else {
		while (!CPU_ISSET(core, &allowed))
			core += step;
	}
	cores->core[cores->count++] = (unsigned)core;
}

void cores_add_server_default(struct core_list *cores)
{
	add_first_allowed(cores, 0, 1);
}

void cores_add_client_default(struct core_list *cores)
{
	add_first_allowed(cores, CPU_SETSIZE - 1, -1);
}

void cores_divide(const struct core_list *cores, struct core_list *server, struct core_list *client)
{
	unsigned half = cores->count / 2;

	server->count = MAX(half, 1);
	memcpy(server->core, cores->core, server->count * sizeof(*cores->core));
	client->count = cores->count - half;
	memcpy(client->core, cores->core + half, client->count * sizeof(*cores->core));
}

bool cores_overlap(const struct core_list *first, const struct core_list *second)
{
	for (unsigned i = 0; i < first->count; i++) {
		for (unsigned j = 0; j < second->count; j++) {
			if (first->core[i] == second->core[j])
				return true;
		}
	}
	return false;
}
