/* SPDX-License-Identifier: BSD-3-Clause */

/* One run: the calls of one mode and size, made in turns, and their figures. */
#ifndef PERF_RUN_H
#define PERF_RUN_H

#include "channels.h"
#include "load.h"
#include "payloads.h"
#include "rounds.h"

struct result {
	enum gyre_mode mode;
	uint32_t size;

	const char *transport;
	bool sealed;
	const char *server_mode; /* any that was not `mode`, else that; NULL if it never said */
	bool server_lost;        /* it did not answer within the timeout at the end */
	struct faults faults;
	uint64_t reconnects;
	uint64_t unsent;
	struct rail_loads carried;
	double calls_per_s;
	double client_cpu; /* in percent of a core */
	double server_cpu; /* the same, or NAN */
	/* For each call, at both ends together; NAN unless there was one connection, on RDMA. */
	double doorbells;
	double signalled;
	/* Bulk bytes by their path. The server's are NAN unless there was one connection. */
	double client_paths[PERF_PATH_COUNT];
	double server_paths[PERF_PATH_COUNT];
	struct histogram latency;                /* of the calls that succeeded */
	struct histogram mix_latency[MIX_KINDS]; /* those calls by kind; empty without a mix */

	unsigned rounds;         /* in which it had a turn */
	struct spread round_p50; /* each round's median round trip, in microseconds */
	struct spread vs_poll;   /* each round's median over that of poll mode in the same round */
};

struct run {
	const struct options *options;
	struct client *client;
	struct channels *channels;
	struct result *result;
	uint64_t id;
	struct perf_read_args read_args;
	struct lane *lanes;
	struct load *loads; /* one for each reactor that has a connection */
	unsigned load_count;

	/* Sums over the measured part of its turns. */
	uint64_t elapsed_ns; /* from the first call's start to the last one's end */
	struct cpu_use {
		uint64_t busy_ns;
		uint64_t period_ns;
	} client_cpu, server_cpu;
	/* Of both ends together; NAN if a turn could not count them. */
	double doorbells;
	double signalled;
	double round_p50[ROUNDS_MAX]; /* of each turn, in microseconds; NAN if no call succeeded */
};

struct turn {
	uint64_t warm_up_ns;
	uint64_t length_ns;
};

/* How many payloads a run needs. Runs that take turns may share them. */
size_t run_payload_count(const struct client *client);

/* `run` is zeroed, and so is `result` but for its mode and size. */
void run_init(struct run *run, struct client *client, struct channels *channels,
	      const struct payloads *payloads, struct result *result);
void run_fini(struct run *run);

/* Puts both ends into the run's mode, makes calls, and adds them to its result. */
void run_take_turn(struct run *run, const struct turn *turn);

static inline bool result_rounds_disagree(const struct result *result)
{
	return spread_is_wide(result->round_p50) || spread_is_wide(result->vs_poll);
}

/* The calls a second among `calls`, which are all of the result's or a part of them. */
static inline double result_rate(const struct result *result, const struct histogram *calls)
{
	return calls->count
		       ? result->calls_per_s * (double)calls->count / (double)result->latency.count
		       : 0;
}

/* In microseconds, or NAN if no call succeeded. */
static inline double latency_us(const struct histogram *calls, double fraction)
{
	return histogram_quantile(calls, fraction) / GYRE_USEC;
}

#endif
