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
	gint64 deadline;    /* for all of its steps, as g_get_monotonic_time() counts */
};

/* The nanoseconds until the deadline; at least a millisecond, so that any step can start. */
static inline uint64_t ping_time_left(const struct target *target)
{
	return (uint64_t)MAX(target->deadline - g_get_monotonic_time(), 1000) * GYRE_USEC;
}

/* `target` then points into `address`. If that is malformed, it says so and returns false. */
bool ping_path_parse(struct target *target, const char *address);

/* Each prints one step's verdict, and returns whether it passed. */
bool ping_step_passed(const char *step, const char *detail, ...) G_GNUC_PRINTF(2, 3);
/* `causes` has one on each line. */
bool ping_step_failed(const char *step, const char *causes, const char *detail, ...)
	G_GNUC_PRINTF(3, 4);

/*
 * The step "resolve". Returns the target's address once for each IP address of its host, with that
 * in the place of the host; or NULL if the step has failed.
 */
GStrv ping_resolve(const struct target *target);

/*
 * The step "route", for a target whose host is an IP address. It sends nothing to the server, and
 * extends the deadline by the time that it takes to survey this host.
 */
bool ping_route(struct target *target);

/* What ping has found at one IP address. */
enum reach {
	REACH_HEALTHY,
	REACH_NOBODY, /* no connection was accepted */
	REACH_FAULTY, /* a step has failed after that */
	REACH_UNUSABLE,
	REACHES,
};

/*
 * A process's first start of Gyre takes tenths of a second, and later ones are quick. This makes
 * the first, so that no one address pays for it. ping_link() reports a failure to start.
 */
void ping_link_prepare(void);

/* The steps from "connect" on, over a channel that has the keys and the greeting of `channel`. */
enum reach ping_link(const struct target *target, const struct ping_opts *opts,
		     const struct gyre_channel_opts *channel);

/* Why a channel does not come up. */
struct link_failure {
	bool connected; /* the peer accepted the connection */
	int error;
	const char *cause;
};

/* The likely causes of a failure to connect or to shake hands, for ping_step_failed(). */
const char *ping_link_causes(const struct target *target, const struct link_failure *failure);

/* The steps on a channel that is up. */
bool ping_calls(const struct target *target, const struct ping_opts *opts,
		struct gyre_channel *channel, const struct gyre_channel_stats *terms);

#endif
