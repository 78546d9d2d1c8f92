/* SPDX-License-Identifier: BSD-3-Clause */

/* Lists of cores, and their division between a client and its own server. */
#ifndef PERF_CORES_H
#define PERF_CORES_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#define CORES_MAX CPU_SETSIZE

struct cores {
	unsigned count;
	uint32_t ids[CORES_MAX];
};

struct cores_text {
	char text[CORES_MAX * sizeof("4294967295")];
};

/* Appends "3" or "2-5". Whether the process may use them is for gyre_start() to say. */
bool cores_add(struct cores *cores, const char *range);

/*
 * The defaults are the first core that the process may use for a server, and the last for a client,
 * so that two which were started separately on one machine do not meet.
 */
void cores_add_server_default(struct cores *cores);
void cores_add_client_default(struct cores *cores);

/* Gives the server the first half and the client the rest. A single core goes to both. */
void cores_divide(const struct cores *cores, struct cores *server, struct cores *client);

bool cores_overlap(const struct cores *first, const struct cores *second);

/* "0,2,3" */
struct cores_text cores_format(const struct cores *cores);

#endif
