/* SPDX-License-Identifier: BSD-3-Clause */

/* Lists of cores, and their division between a client and its own server. */
#include "cores.h"

#include "units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

bool cores_add(struct cores *cores, const char *range)
{
	const char *dash = strchrnul(range, '-');
	uint32_t first, last;

	if (!parse_count(label_printf("%.*s", (int)(dash - range), range).text, 0, INT32_MAX,
			 &first))
		return false;
	last = first;
	if (*dash && !parse_count(dash + 1, first, INT32_MAX, &last))
		return false;
	if (last - first >= CORES_MAX - cores->count)
		return false;
	while (first <= last)
		cores->ids[cores->count++] = first++;
	return true;
}

static void add_first_allowed(struct cores *cores, int core, int step)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
		core = sched_getcpu();
	} else {
		while (!CPU_ISSET(core, &allowed))
			core += step;
	}
	cores->ids[cores->count++] = (uint32_t)core;
}

void cores_add_server_default(struct cores *cores)
{
	add_first_allowed(cores, 0, 1);
}

void cores_add_client_default(struct cores *cores)
{
	add_first_allowed(cores, CPU_SETSIZE - 1, -1);
}

void cores_divide(const struct cores *cores, struct cores *server, struct cores *client)
{
	unsigned half = cores->count / 2;

	server->count = MAX(half, 1);
	memcpy(server->ids, cores->ids, server->count * sizeof(*cores->ids));
	client->count = cores->count - half;
	memcpy(client->ids, cores->ids + half, client->count * sizeof(*cores->ids));
}

bool cores_overlap(const struct cores *first, const struct cores *second)
{
	for (unsigned i = 0; i < first->count; i++) {
		for (unsigned j = 0; j < second->count; j++) {
			if (first->ids[i] == second->ids[j])
				return true;
		}
	}
	return false;
}

struct cores_text cores_format(const struct cores *cores)
{
	struct cores_text list = { "" };
	char *end = list.text;

	for (unsigned i = 0; i < cores->count; i++)
		end += sprintf(end, "%s%" PRIu32, i ? "," : "", cores->ids[i]);
	return list;
}
