/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods of gyre-perf's server, and how it follows its clients' modes. */
#ifndef PERF_SERVICE_H
#define PERF_SERVICE_H

#include "cores.h"
#include "disk.h"

#include <gyre/gyre.h>

/* A server with no client should not spin. */
#define SERVICE_RESTING_MODE GYRE_MODE_ADAPTIVE

struct service {
	uint64_t instance;
	uint64_t start_ns;
	uint64_t start_cpu_ns;
	bool follow;
	struct service_shard {
		struct gyre_reactor *reactor; /* its own, once it has had a session */
		uint32_t sessions;
		struct disk disk;
		_Atomic enum gyre_mode wanted; /* the only member that other reactors touch */
	} shards[CPU_SETSIZE];
};

/* Enters the service in `opts`. With `follow`, a reactor takes the mode of its newest client. */
void service_init(struct service *service, bool follow, struct gyre_server_opts *opts);

/* After the runtime has stopped. */
void service_fini(struct service *service);

#endif
