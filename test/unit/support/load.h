/* SPDX-License-Identifier: BSD-3-Clause */

/* A steady stream of checked calls, each started as another completes, on any reactor. */
#pragma once

#include "client.h"

struct load_opts {
	uint32_t method; /* default WORK */
	unsigned depth;
	size_t write_bytes;
	size_t read_bytes;
};

struct load {
	struct load_opts opts;
	struct client *client;
	atomic_bool stopping;
	atomic_uint in_flight;
	atomic_uint succeeded;
	atomic_uint wrong; /* replies, but not what was ordered */
	atomic_uint not_run;
	atomic_uint may_have_run;
	struct lane *lanes;
};

struct load *load_start(struct client *client, struct load_opts opts);

/* Waits until that many more calls have succeeded. */
void load_advance(struct load *load, unsigned calls);

/* Waits for the calls in flight, none of which may have had a wrong reply. Returns the failures. */
unsigned load_stop(struct load *load);
