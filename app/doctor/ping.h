/* SPDX-License-Identifier: BSD-3-Clause */

/* The steps of gyre-doctor ping. */
#ifndef DOCTOR_PING_H
#define DOCTOR_PING_H

#include <glib.h>

#include <gyre/gyre.h>

#include "doctor.h"

enum transport {
	TRANSPORT_RDMA,
	TRANSPORT_TCP,
	TRANSPORT_SHM,
};

struct target {
	const char *address;
	enum transport transport;
	char host[GYRE_ADDRESS_MAX];
	uint32_t port;
	const char *source; /* what follows the @, or NULL */
};

/* `target` then points into `address`. If that is malformed, it says so and returns false. */
bool ping_path_parse(struct target *target, const char *address);

/* Each prints one step's verdict, and returns whether it passed. */
bool ping_step_passed(const char *step, const char *detail, ...) G_GNUC_PRINTF(2, 3);
/* `causes` has one on each line. */
bool ping_step_failed(const char *step, const char *causes, const char *detail, ...)
	G_GNUC_PRINTF(3, 4);

/* The steps "resolve" and "route", which send nothing to the server. */
bool ping_path(const struct target *target);

/* The steps on a channel that is up. */
bool ping_calls(const struct target *target, const struct ping_opts *opts,
		struct gyre_channel *channel, const struct gyre_channel_stats *terms);

#endif
