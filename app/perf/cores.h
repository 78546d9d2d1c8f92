/* SPDX-License-Identifier: BSD-3-Clause */

/* The default cores, and how a client and its own server divide a list of cores. */
#ifndef PERF_CORES_H
#define PERF_CORES_H

#include "core_list.h"

/*
 * The defaults are the first core that the process may use for a server, and the last for a client,
 * so that two which were started separately on one machine do not meet.
 */
void cores_add_server_default(struct core_list *cores);
void cores_add_client_default(struct core_list *cores);

/* Gives the server the first half and the client the rest. A single core goes to both. */
void cores_divide(const struct core_list *cores, struct core_list *server,
		  struct core_list *client);

bool cores_overlap(const struct core_list *first, const struct core_list *second);

#endif
