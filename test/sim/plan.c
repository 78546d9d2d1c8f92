/* SPDX-License-Identifier: BSD-3-Clause */

/* The plan that a seed yields, and how a run with a storm begins and ends. */
#include "scenario.h"

#define STORM_MAX_NS (6 * GYRE_SEC)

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
	/* A handshake with a key is slow, and to outwait a rival can take thousands. */
	plan->faults[FAULT_ROTATE_KEY] &=
		sim.seed % 6 == 0 && (!plan->faults[FAULT_RIVAL] || plan->short_sessions);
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
	plan->pool_bytes = (size_t)(huge ? 12 : 3) << 20;
	plan->max_payload =
		huge ? PAYLOAD_LIMIT - PAGE_BYTES
		     : (uint32_t)chance_between(32 << 10, UINT64_C(3) * GYRE_BUFFER_MAX);
	plan->bulk_odds = huge ? 2 : (unsigned)chance_spread(2, 16);
	for (unsigned side = 0; side < DIRECTIONS; side++)
		plan->eager_bytes[side] = one_in(2) ? EAGER_MIN : 4 * EAGER_MIN;
}

/* Many runs lack each of these, so that plain calls have their share of the faults. */
static void plan_features(struct plan *plan)
{
	for (enum feature feature = 0; feature < FEATURES; feature++)
		plan->odds[feature] = one_in(2) ? 0 : (unsigned)chance_spread(1, 8);
	plan->odds[FEATURE_STREAM] *= 3;
	plan->floods = one_in(plan->posts > 1 ? 4 : 16);
	plan->hooks = one_in(4);
}

static void plan_channel(struct plan *plan)
{
	struct gyre_channel_opts *opts = &plan->channel;
	uint64_t brisk = MAX(50 * plan->latency, 10 * GYRE_MSEC);

	gyre_channel_opts_init(opts, sizeof(*opts));
	opts->checksum = plan->faults[FAULT_CORRUPT] ? !one_in(4) : one_in(8);
	opts->unchecked_tcp = !opts->checksum && one_in(4);
	opts->key = plan->keyed ? shared_key : NULL;
	opts->prefetch_names = one_in(8);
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
	opts->max_streams = one_in(4) ? 2 : 32;
	opts->stream_bytes = STREAM_BYTES;
	opts->manual_join = true;
}

void run_begin(uint64_t seed, struct tally *tally, unsigned posts)
{
	struct plan *plan = &run.plan;

	sim_begin(seed);
	run = (struct run){ .plan.posts = posts, .calm_at = NEVER, .tally = tally };
	plan_faults(plan);
	plan_sizes(plan);
	plan_features(plan);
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

	for (unsigned paths = posts > 1 ? posts : 1 + chance_below(PATHS_MAX); paths > 0; paths--)
		net_add_path(one_in(3) ? FABRIC_RDMA : chance_below(FABRICS), plan->latency);
	for (unsigned i = 0; i < net.path_count && plan->faults[FAULT_RIVAL]; i++) {
		net.paths[i].named_since[SITE_RIVAL] = 0;
		net.paths[i].named_since[chance_below(SITES)] = NEVER;
	}
	net.silent_breaks = plan->channel.heartbeat_ns > 0;
}

void run_end(void)
{
	run.stopping = true;
	server_stop();
	sim_until(processes_ended());
	check(net_is_empty(), "all comes back", "a link outlived its process");
	loans_settle();
	run.tally->steps += sim.steps;
	run.tally->breaks += net.breaks;
	run.tally->pieces += net.pieces;
	run.tally->void_pieces += net.void_pieces;
	run.tally->flips += net.corruptions;
}
