/* SPDX-License-Identifier: BSD-3-Clause */

/* One run: a mode and a size, from connecting to the figures. */
#ifndef PERF_RUN_H
#define PERF_RUN_H

#include "channels.h"
#include "load.h"

struct result {
	unsigned number; /* among the runs, from 1 */
	enum gyre_mode mode;
	uint32_t size;

	const char *transport;
	const char *server_mode; /* NULL if it never said */
	bool server_lost;        /* it did not answer within the timeout at the end */
	struct faults faults;
	uint64_t reconnects;
	uint64_t unsent;
	double calls_per_s;
	double client_cpu; /* in percent of a core */
	double server_cpu; /* the same, or NAN */
	/* For each call, at both ends together; NAN unless there was one connection, on RDMA. */
	double doorbells;
	double signalled;
	struct histogram latency; /* of the calls that succeeded */
};

/*
 * Fills in a zeroed `result` that has its number, mode and size. Returns an exit status: failed
 * calls are a result, so it fails only if it could not begin, and has then explained why.
 */
int run_measure(struct client *client, struct result *result);

/* In microseconds, or NAN if no call succeeded. */
static inline double result_latency(const struct result *result, double fraction)
{
	return histogram_quantile(&result->latency, fraction) / GYRE_USEC;
}

#endif
