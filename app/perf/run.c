/* SPDX-License-Identifier: BSD-3-Clause */

/* One run: the calls of one mode and size, made in turns, and their figures. */
#include "run.h"

#include "console.h"
#include "system.h"
#include "units.h"
#include "wakeup.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define REDRAW_NS (200 * GYRE_MSEC)
#define BAR       "=============================="

static uint32_t payload_len(const struct run *run)
{
	return run->options->op == OP_READ ? 0 : run->result->size;
}

static uint32_t reply_len(const struct run *run)
{
	return run->options->op == OP_WRITE ? 0 : run->result->size;
}

static uint32_t lane_count(const struct options *options)
{
	return options->connections * options->depth;
}

static unsigned payloads_per_call(const struct options *options)
{
	return options->op == OP_ECHO || options->op == OP_MIX ? 2 : 1;
}

/*
 * A reactor's lanes share their memory, unless the bytes must stay as they arrived until they are
 * checked. TCP's own check sums them as they are read, so it needs no such memory.
 */
static bool lanes_own_memory(const struct options *options)
{
	return options->verify || options->checksum;
}

size_t run_payload_count(const struct client *client)
{
	const struct options *options = client->options;
	size_t owners = lanes_own_memory(options) ? lane_count(options) : client->reactor_count;

	return owners * payloads_per_call(options);
}

static void choose_method(const struct run *run, struct lane *lane)
{
	struct gyre_call *call = &lane->call;

	if (run->options->op == OP_MIX) {
		/* Without --verify, the load picks a read or a write for each call. */
		call->method = PERF_DISK_VERIFY;
		call->args = &lane->args;
		call->args_len = sizeof(lane->args);
	} else if (run->options->verify) {
		call->method = PERF_VERIFY;
		call->args = &lane->args.call;
		call->args_len = sizeof(lane->args.call);
	} else {
		call->method = run->options->op;
		if (call->method == PERF_READ) {
			call->args = &run->read_args;
			call->args_len = sizeof(run->read_args);
		}
	}
}

static struct mix *mix_create(const struct run *run, const struct payloads *payloads, unsigned seed)
{
	struct mix *mix = system_alloc(1, sizeof(*mix));

	mix->read_percent = run->options->read_percent;
	mix->size = run->result->size;
	mix->segments = payloads->segments;
	mix->seed = seed;
	return mix;
}

static void lane_init(struct run *run, const struct payloads *payloads, uint32_t number)
{
	assert(run->load_count > 0);

	const struct options *options = run->options;
	unsigned connection = number % options->connections;
	unsigned load = connection % run->load_count;
	size_t memory =
		(size_t)(lanes_own_memory(options) ? number : load) * payloads_per_call(options);
	struct lane *lane = &run->lanes[number];
	struct gyre_call *call = &lane->call;

	if (payload_len(run)) {
		call->payload = payloads_at(payloads, memory++);
		call->payload_count = payloads->segments;
	}
	if (reply_len(run)) {
		call->reply = payloads_at(payloads, memory);
		call->reply_count = payloads->segments;
	}
	choose_method(run, lane);
	lane->args.delay_us = htole64(options->delay_us);
	lane->args.call = (struct perf_verify_args){
		.run = htole64(run->id),
		.lane = htole32(number),
		.lane_count = htole32(lane_count(options)),
		.payload_len = htole32(payload_len(run)),
		.reply_len = htole32(reply_len(run)),
	};
	lane->channel = run->channels->connections[connection].channel;
	lane->group = run->channels->connections[connection].group;
	load_add_lane(&run->loads[load], lane);
}

void run_init(struct run *run, struct client *client, struct channels *channels,
	      const struct payloads *payloads, struct result *result)
{
	const struct options *options = client->options;

	run->options = options;
	run->client = client;
	run->channels = channels;
	run->result = result;
	run->id = system_unique();
	run->read_args.length = htole32(result->size);
	run->load_count = client->reactor_count;
	run->loads = system_alloc(run->load_count, sizeof(*run->loads));
	for (unsigned i = 0; i < run->load_count; i++) {
		load_init(&run->loads[i], gyre_reactor_at(client->gyre, i), reply_len(run),
			  options->verify);
		if (options->op == OP_MIX)
			run->loads[i].mix = mix_create(run, payloads, i);
	}
	run->lanes = system_alloc(lane_count(options), sizeof(*run->lanes));
	for (uint32_t i = 0; i < lane_count(options); i++)
		lane_init(run, payloads, i);
}

void run_fini(struct run *run)
{
	for (unsigned i = 0; i < run->load_count; i++)
		free(run->loads[i].mix);
	free(run->lanes);
	free(run->loads);
}

/* `turn_ns` is how long the present turn has been measuring. */
static void show_progress(const struct run *run, uint64_t turn_ns)
{
	const struct result *result = run->result;
	double fraction = (double)(run->elapsed_ns + turn_ns) / (double)run->options->duration_ns;
	int width = (int)strlen(BAR);
	char line[128];

	snprintf(line, sizeof(line), "%7s %-8s [%-*.*s] round %u", label_size(result->size).text,
		 gyre_mode_name(result->mode), width, (int)lround(fmin(fraction, 1) * width), BAR,
		 result->rounds);
	console_progress(line);
}

/* This thread shares a core with a reactor, so it wakes only to draw a progress line. */
static void await_load(const struct run *run, struct load *load, uint64_t measured_since)
{
	bool live = console_is_live(), ended = false;

	while (!load->finished) {
		if (live)
			show_progress(run, measured_since ? gyre_now() - measured_since : 0);
		if (wakeup_signal() && !ended) {
			for (unsigned i = 0; i < run->load_count; i++)
				load_end_early(&run->loads[i]);
			ended = true;
		}
		wakeup_wait(live ? REDRAW_NS : GYRE_TIMEOUT_MAX);
	}
}

/* Makes calls for `duration_ns`, and returns the time until the last of them had completed. */
static uint64_t make_calls(struct run *run, uint64_t duration_ns, bool measured)
{
	const struct options *options = run->options;
	double spacing = options->rate > 0 ? GYRE_SEC / options->rate : 0;
	uint64_t catch_up = spacing > 0 ? MIN(duration_ns, options->timeout_ns) : 0;

	for (unsigned i = 0; i < run->load_count; i++) {
		memset(&run->loads[i].latency, 0, sizeof(run->loads[i].latency));
		if (run->loads[i].mix)
			memset(run->loads[i].mix->latency, 0, sizeof(run->loads[i].mix->latency));
		run->loads[i].faults = (struct faults){ 0 };
	}

	uint64_t start = gyre_now(), finish = start;

	for (unsigned i = 0; i < run->load_count; i++) {
		struct phase phase = {
			.start_ns = start + (uint64_t)(spacing * i),
			.end_ns = start + duration_ns,
			.cutoff_ns = start + duration_ns + catch_up,
			.interval_ns = spacing * run->load_count,
		};

		load_begin(&run->loads[i], &phase);
	}
	for (unsigned i = 0; i < run->load_count; i++) {
		await_load(run, &run->loads[i], measured ? start : 0);
		finish = MAX(finish, run->loads[i].finish_ns);
		load_faults_merge(&run->result->faults, &run->loads[i].faults);
	}
	return finish - start;
}

static void lose_server(struct run *run, int error)
{
	load_faults_add(&run->result->faults, error, GYRE_NOT_RUN);
	run->result->server_lost = true;
}

/* Like any other call this one waits out an outage, and is an error of the run if it fails. */
static bool ask_server(struct run *run, struct perf_status_reply *status)
{
	struct perf_status_args args = { .run = htole64(run->id) };
	struct gyre_call call = { .method = PERF_STATUS, .args = &args, .args_len = sizeof(args) };
	struct gyre_channel *channel = run->channels->connections[0].channel;
	struct result *result = run->result;
	struct gyre_result answer = { 0 };
	char reply[GYRE_ARGS_MAX];
	int error =
		gyre_call_blocking(channel, &call, &answer, sizeof(answer), reply) ?: answer.status;

	if (error || answer.args_len != sizeof(*status)) {
		lose_server(run, error ?: -EPROTO);
		return false;
	}
	memcpy(status, reply, sizeof(*status));
	if (!result->server_mode || le64toh(status->mode) != result->mode)
		result->server_mode = gyre_mode_name((enum gyre_mode)le64toh(status->mode));
	result->faults.repeats = MAX(result->faults.repeats, le64toh(status->repeats));
	return true;
}

/* A server that lacks the method keeps its mode, which the result then shows. */
static bool switch_server(struct run *run)
{
	struct perf_hello hello = { .mode = (uint8_t)run->result->mode };
	struct gyre_call call = { .method = PERF_MODE, .args = &hello, .args_len = sizeof(hello) };
	struct gyre_result answer;
	int error = gyre_call_blocking(run->channels->connections[0].channel, &call, &answer,
				       sizeof(answer), NULL);

	if (error && error != -ENOSYS)
		lose_server(run, error);
	return !run->result->server_lost;
}

static double percent(struct cpu_use use)
{
	return 100 * (double)use.busy_ns / (double)use.period_ns;
}

/* Both ends' counters at one time. */
struct snapshot {
	struct perf_status_reply server;
	struct channels_stats client;
	struct perf_paths server_paths;
	bool has_server_paths; /* a server of an earlier release does not tell them */
};

static bool ask_for_paths(struct run *run, struct perf_paths *paths)
{
	struct gyre_call call = { .method = PERF_PATHS };
	struct gyre_result answer;
	char reply[GYRE_ARGS_MAX];

	if (gyre_call_blocking(run->channels->connections[0].channel, &call, &answer,
			       sizeof(answer), reply) != 0 ||
	    answer.args_len < sizeof(*paths))
		return false;
	memcpy(paths, reply, sizeof(*paths));
	return true;
}

static bool take_snapshot(struct run *run, struct snapshot *snapshot)
{
	snapshot->client = channels_stats(run->channels);
	if (!ask_server(run, &snapshot->server))
		return false;
	snapshot->has_server_paths = ask_for_paths(run, &snapshot->server_paths);
	return true;
}

static uint64_t total_doorbells(const struct snapshot *snapshot)
{
	return snapshot->client.doorbells + le64toh(snapshot->server.doorbells);
}

static uint64_t total_signalled(const struct snapshot *snapshot)
{
	return snapshot->client.signalled + le64toh(snapshot->server.signalled);
}

static void compare_paths(struct result *result, const struct snapshot *before,
			  const struct snapshot *after, bool same_reactor)
{
	bool has_server = same_reactor && before->has_server_paths && after->has_server_paths;

	for (unsigned path = 0; path < PERF_PATH_COUNT; path++) {
		result->client_paths[path] += (double)(after->client.paths.bytes[path] -
						       before->client.paths.bytes[path]);
		result->server_paths[path] +=
			has_server ? (double)(le64toh(after->server_paths.bytes[path]) -
					      le64toh(before->server_paths.bytes[path]))
				   : NAN;
	}
}

static void compare_snapshots(struct run *run, struct snapshot before, struct snapshot after)
{
	/* The server restarted during the turn, so all of the new process's time counts. */
	if (before.server.instance != after.server.instance)
		before.server = (struct perf_status_reply){ 0 };
	run->server_cpu.busy_ns += le64toh(after.server.cpu_ns) - le64toh(before.server.cpu_ns);
	run->server_cpu.period_ns += le64toh(after.server.age_ns) - le64toh(before.server.age_ns);

	rail_loads_add_growth(&run->result->carried, &before.client.carried, &after.client.carried);

	/* Only one of the server's reactors answers, and a new link may be on another. */
	bool same_reactor = run->channels->count == 1 && !run->options->spread &&
			    after.client.reconnects == before.client.reconnects;

	compare_paths(run->result, &before, &after, same_reactor);
	if (same_reactor && strcmp(after.client.transport, "rdma") == 0) {
		run->doorbells += (double)(total_doorbells(&after) - total_doorbells(&before));
		run->signalled += (double)(total_signalled(&after) - total_signalled(&before));
	} else {
		run->doorbells = run->signalled = NAN;
	}
}

/* Returns the turn's median round trip in microseconds, or NAN. */
static double measure(struct run *run, const struct turn *turn)
{
	struct histogram *latency = &run->loads[0].latency;
	struct snapshot before, after;

	make_calls(run, turn->warm_up_ns, false);
	if (!take_snapshot(run, &before))
		return NAN;

	uint64_t start_ns = gyre_now(), start_cpu_ns = system_cpu_ns();

	run->elapsed_ns += make_calls(run, turn->length_ns, true);
	run->client_cpu.busy_ns += system_cpu_ns() - start_cpu_ns;
	run->client_cpu.period_ns += gyre_now() - start_ns;
	if (take_snapshot(run, &after))
		compare_snapshots(run, before, after);

	for (unsigned i = 0; i < run->load_count; i++) {
		if (i > 0)
			histogram_merge(latency, &run->loads[i].latency);
		for (unsigned kind = 0; run->loads[i].mix && kind < MIX_KINDS; kind++)
			histogram_merge(&run->result->mix_latency[kind],
					&run->loads[i].mix->latency[kind]);
		run->result->unsent += run->loads[i].unsent;
	}
	histogram_merge(&run->result->latency, latency);
	return histogram_quantile(latency, 0.5) / GYRE_USEC;
}

static void update_figures(struct run *run)
{
	struct channels_stats stats = channels_stats(run->channels);
	struct result *result = run->result;
	double calls = (double)result->latency.count;

	result->transport = stats.transport;
	result->sealed = stats.sealed;
	result->reconnects += stats.reconnects - run->channels->reconnects_reported;
	run->channels->reconnects_reported = stats.reconnects;
	result->calls_per_s = calls > 0 ? calls * GYRE_SEC / (double)run->elapsed_ns : 0;
	result->client_cpu = percent(run->client_cpu);
	result->server_cpu = result->server_lost ? NAN : percent(run->server_cpu);
	result->doorbells = result->server_lost ? NAN : run->doorbells / calls;
	result->signalled = result->server_lost ? NAN : run->signalled / calls;
}

void run_take_turn(struct run *run, const struct turn *turn)
{
	unsigned round = run->result->rounds++;

	/* The channels' greeting has named the first mode, so a single one needs no switch. */
	bool ready = run->options->mode_count == 1 || switch_server(run);

	client_set_mode(run->client, run->result->mode);
	run->round_p50[round] = ready ? measure(run, turn) : NAN;
	update_figures(run);
}
