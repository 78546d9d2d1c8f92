/* SPDX-License-Identifier: BSD-3-Clause */

/* The plan that a seed yields, and the course of a run. */
#include "scenario.h"

#define STORM_MAX_NS (6 * GYRE_SEC)
/* Longer than any storm, with the time that a channel needs to notice and mend its damage. */
#define LONG_SESSION_NS (40 * GYRE_SEC)

struct run run;

uint64_t some_time(void)
{
	return chance_spread(run.plan.latency / 4, run.plan.storm_ns / 2);
}

/* Each run has only some kinds of fault, so that no kind hides behind another. */
static void plan_faults(struct plan *plan)
{
	plan->gentle = one_in(4);
	for (enum fault fault = plan->gentle ? FIRST_GENTLE_FAULT : 0; fault < FAULTS; fault++)
		plan->faults[fault] = one_in(plan->gentle || fault == FAULT_BREAK ? 2 : 4);
	plan->faults[FAULT_RIVAL] &= one_in(2); /* it makes for long runs */
	plan->short_sessions = !plan->gentle && one_in(plan->faults[FAULT_RIVAL] ? 2 : 6);
	plan->latency = chance_spread(2 * GYRE_USEC, 2 * GYRE_MSEC);
	plan->storm_ns = plan->latency * chance_spread(50, 2000);
	/* Long enough for a channel to go back to a rail with calls in flight. */
	if (one_in(4))
		plan->storm_ns = chance_between(GYRE_SEC, STORM_MAX_NS);
	plan->methods_change = !plan->gentle && one_in(4);
	plan->succession = chance_below(SUCCESSION_KINDS);
	if (plan->faults[FAULT_RIVAL] && plan->succession == SUCCESSION_VOUCHED)
		plan->succession = SUCCESSION_SEEN;
}

static void plan_sizes(struct plan *plan)
{
	bool huge = one_in(50);

	plan->calls = (unsigned)chance_between(8, huge ? 16 : 120);
	plan->callers = 1 + chance_below(CALLERS_MAX);
	plan->shards = 1 + chance_below(WORKERS_MAX);
	plan->pool_bytes = (size_t)(huge ? 8 : 2) << 20;
	plan->max_payload =
		huge ? PAYLOAD_LIMIT - PAGE_BYTES
		     : (uint32_t)chance_between(32 << 10, UINT64_C(3) * GYRE_BUFFER_MAX);
	plan->bulk_odds = huge ? 2 : (unsigned)chance_spread(2, 16);
	for (unsigned side = 0; side < DIRECTIONS; side++)
		plan->eager_bytes[side] = one_in(2) ? EAGER_MIN : 4 * EAGER_MIN;
}

static void plan_channel(struct plan *plan)
{
	struct gyre_channel_opts *opts = &plan->channel;
	uint64_t brisk = MAX(50 * plan->latency, 10 * GYRE_MSEC);

	gyre_channel_opts_init(opts, sizeof(*opts));
	opts->checksum = plan->faults[FAULT_CORRUPT] ? !one_in(4) : one_in(8);
	opts->unchecked_tcp = !opts->checksum && one_in(4);
	opts->key = plan->keyed ? shared_key : NULL;
	if (one_in(2))
		opts->backoff_max_ns = brisk;
	if (plan->gentle)
		return;
	if (one_in(2))
		opts->heartbeat_ns = one_in(8) ? 0 : brisk;
	if (one_in(2))
		opts->grace_ns = brisk;
	if (one_in(2) || plan->faults[FAULT_LATE_PROOF])
		opts->connect_timeout_ns = 4 * brisk;
}

static void plan_server(struct plan *plan)
{
	struct gyre_server_opts *opts = &plan->server;

	gyre_server_opts_init(opts, sizeof(*opts));
	opts->max_payload = plan->max_payload;
	opts->depth = (uint32_t)chance_spread(1, 32);
	opts->max_requests = (uint32_t)chance_spread(1, 64);
	opts->max_sessions = one_in(8) ? CALLERS_MAX : 64;
	opts->max_handshakes = one_in(8) ? 2 : 64;
	opts->session_timeout_ns =
		plan->short_sessions ? MAX(200 * plan->latency, 20 * GYRE_MSEC) : LONG_SESSION_NS;
	opts->key = plan->keyed ? shared_key : NULL;
	opts->manual_join = true;
}

static void make_plan(struct plan *plan)
{
	plan_faults(plan);
	plan_sizes(plan);
	plan->keyed = plan->faults[FAULT_ROTATE_KEY];
	plan_channel(plan);
	plan_server(plan);
	trace("%s storm of %.6f s; server depth %u, %u requests, sessions last %.3f s; heartbeat "
	      "%.3f s, grace %.3f s",
	      plan->gentle ? "gentle" : "rough", (double)plan->storm_ns / GYRE_SEC,
	      plan->server.depth, plan->server.max_requests,
	      (double)plan->server.session_timeout_ns / GYRE_SEC,
	      (double)plan->channel.heartbeat_ns / GYRE_SEC,
	      (double)plan->channel.grace_ns / GYRE_SEC);

	for (unsigned paths = 1 + chance_below(PATHS_MAX); paths > 0; paths--)
		net_add_path(one_in(3) ? FABRIC_RDMA : chance_below(FABRICS), plan->latency);
	for (unsigned i = 0; i < net.path_count && plan->faults[FAULT_RIVAL]; i++) {
		net.paths[i].named_since[SITE_RIVAL] = 0;
		net.paths[i].named_since[chance_below(SITES)] = NEVER;
	}
	net.silent_breaks = plan->channel.heartbeat_ns > 0;
}

/* Only a client that is gone leaves the server to wait for the session timeout. */
static void await_acknowledgements(void)
{
	uint64_t limit = MAX(sim.now, run.calm_at) + LONG_SESSION_NS / 2;

	sim_until(!server_has_requests());
	check(sim.now < limit || run.plan.faults[FAULT_CLIENT_CRASH] ||
		      run.plan.faults[FAULT_CLIENT_CLOSE] || run.plan.faults[FAULT_RIVAL],
	      "all comes back", "the server kept a request long after its call had completed");
}

void scenario_run(uint64_t seed, struct tally *tally)
{
	sim_begin(seed);
	run = (struct run){ .calm_at = NEVER, .tally = tally };
	make_plan(&run.plan);
	server_start();
	clients_start();

	storm();
	sim_until(run.record_count == run.plan.calls && run.unfinished == 0);
	await_acknowledgements();
	/* Time for channels to return to the rails they prefer, and to show that they stay. */
	if (one_in(4))
		sim_pass(chance_spread(GYRE_SEC, 10 * GYRE_SEC), UINT64_MAX);

	clients_close();
	sim_until(server_is_idle());
	server_stop();
	sim_until(processes_ended());
	check(net_is_empty(), "all comes back", "a link outlived its process");
	loans_settle();
	tally->steps += sim.steps;
	tally->breaks += net.breaks;
	tally->flips += net.corruptions;
}
