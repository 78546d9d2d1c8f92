/* SPDX-License-Identifier: BSD-3-Clause */

/* What the programs of these tests share. */
#pragma once

#include "protocol.h"

#include <gyre/gyre.h>

#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

static inline void must(int error)
{
	if (error)
		errx(EXIT_FAILURE, "%s (%s)", gyre_last_error(), strerror(-error));
}

/* A small runtime, with one reactor that sleeps. */
static inline struct gyre *runtime_start(void)
{
	struct gyre_opts opts;
	struct gyre *gyre;
	char core[16];

	setvbuf(stdout, NULL, _IOLBF, 0);
	snprintf(core, sizeof(core), "%d", sched_getcpu());
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = core;
	opts.pool_bytes = 16 << 20;
	opts.reactor.mode = GYRE_MODE_EVENT;
	must(gyre_start(&opts, &gyre));
	return gyre;
}
