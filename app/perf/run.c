/* SPDX-License-Identifier: BSD-3-Clause */

/* One run: a mode and a size, from connecting to the figures. */
#include "run.h"

#include "bell.h"
#include "console.h"
#include "payloads.h"
#include "system.h"
#include "units.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define WARM_UP_MAX_NS (200 * GYRE_MSEC)
#define REDRAW_NS      (200 * GYRE_MSEC)
#define BAR            "=============================="

struct run {
	const struct options *options;
	struct client *client;
	struct result *result;
	uint64_t id;
	struct perf_read_args read_args;
	struct channels channels;
	struct payloads payloads;
	struct lane *lanes;
	struct load *loads; /* one for each reactor that has a connection */
	unsigned load_count;
};

static int check_sizes(const struct run *run)
{
	uint32_t limit = channels_stats(&run->channels).max_payload;

	for (unsigned i = 0; i < run->options->size_count; i++) {
		if (run->options->sizes[i] > limit)
			return console_fail(EXIT_FAILURE,
					    "%s is over the server's limit of %s; lower --size, or "
					    "start the server with a larger --max-size",
					    label_size(run->options->sizes[i]).text,
					    label_size(limit).text);
	}
	return EXIT_SUCCESS;
}

static uint32_t payload_len(const struct run *run)
{
	return run->options->op == PERF_READ ? 0 : run->result->size;
}

static uint32_t reply_len(const struct run *run)
{
	return run->options->op == PERF_WRITE ? 0 : run->result->size;
}

static uint32_t lane_count(const struct run *run)
{
	return run->options->connections * run->options->depth;
}

static unsigned payloads_per_call(const struct run *run)
{
	return run->options->op == PERF_ECHO ? 2 : 1;
}

/* Only bytes that are checked need memory for each lane. Otherwise a reactor's lanes share. */
static bool lanes_own_memory(const struct run *run)
{
	return run->options->verify || run->options->checksum;
}

static void lane_init(struct run *run, uint32_t number)
{
	assert(run->load_count > 0);

	const struct options *options = run->options;
	unsigned connection = number % options->connections;
	unsigned load = connection % run->load_count;
	size_t memory = (size_t)(lanes_own_memory(run) ? number : load) * payloads_per_call(run);
	struct lane *lane = &run->lanes[number];
	struct gyre_call *call = &lane->call;

	if (payload_len(run)) {
		call->payload = payloads_at(&run->payloads, memory++);
		call->payload_count = run->payloads.segments;
	}
	if (reply_len(run)) {
		call->reply = payloads_at(&run->payloads, memory);
		call->reply_count = run->payloads.segments;
	}
	call->method = options->verify ? PERF_VERIFY : options->op;
	if (call->method == PERF_VERIFY) {
		call->args = &lane->verify;
		call->args_len = sizeof(lane->verify);
	} else if (call->method == PERF_READ) {
		call->args = &run->read_args;
		call->args_len = sizeof(run->read_args);
	}
	lane->verify = (struct perf_verify_args){
		.run = htole64(run->id),
		.lane = htole32(number),
		.lane_count = htole32(lane_count(run)),
		.payload_len = htole32(payload_len(run)),
		.reply_len = htole32(reply_len(run)),
	};
	lane->channel = run->channels.connections[connection].channel;
	load_add_lane(&run->loads[load], lane);
}

static int prepare_calls(struct run *run)
{
	const struct options *options = run->options;
	size_t owners = lanes_own_memory(run) ? lane_count(run) : run->load_count;

	if (payloads_create(&run->payloads, run->client->gyre, owners * payloads_per_call(run),
			    run->result->size, options->segments))
		return EXIT_FAILURE;
	run->loads = system_alloc(run->load_count, sizeof(*run->loads));
	for (unsigned i = 0; i < run->load_count; i++)
		load_init(&run->loads[i], gyre_reactor_at(run->client->gyre, i), reply_len(run),
			  options->verify);
	run->lanes = system_alloc(lane_count(run), sizeof(*run->lanes));
	for (uint32_t i = 0; i < lane_count(run); i++)
		lane_init(run, i);
	return EXIT_SUCCESS;
}

static void show_progress(const struct run *run, double fraction)
{
	const struct result *result = run->result;
	int width = (int)strlen(BAR);
	char line[128];

	snprintf(line, sizeof(line), "%7s %-8s [%-*.*s] run %u of %u",
		 label_size(result->size).text, gyre_mode_name(result->mode), width,
		 (int)lround(fmin(fraction, 1) * width), BAR, result->number,
		 run->options->mode_count * run->options->size_count);
	console_progress(line);
}

/* This thread shares a core with a reactor, so it wakes only for a terminal's sake. */
static void await_load(const struct run *run, struct load *load, uint64_t measured_since)
{
	bool live = console_is_live(), ended = false;

	while (!load->finished) {
		uint64_t elapsed = measured_since ? gyre_now() - measured_since : 0;

		if (live)
			show_progress(run, (double)elapsed / (double)run->options->duration_ns);
		if (bell_signal() && !ended) {
			for (unsigned i = 0; i < run->load_count; i++)
				load_end_early(&run->loads[i]);
			ended = true;
		}
		bell_wait(live ? REDRAW_NS : GYRE_TIMEOUT_MAX);
	}
}

/* Makes calls for `duration_ns`, and returns the time until the last of them had completed. */
static uint64_t make_calls(struct run *run, uint64_t duration_ns, bool measured)
{
	const struct options *options = run->options;
	double spacing = options->rate > 0 ? GYRE_SEC / options->rate : 0;
	uint64_t catch_up = spacing > 0 ? MIN(duration_ns, options->timeout_ns) : 0;

	for (unsigned i = 0; i < run->load_count; i++)
		memset(&run->loads[i].latency, 0, sizeof(run->loads[i].latency));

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
	}
	return finish - start;
}

/* Like any other call this one waits out an outage, and is an error of the run if it fails. */
static bool ask_server(struct run *run, struct perf_status_reply *status)
{
	struct perf_status_args args = { .run = htole64(run->id) };
	struct gyre_call call = { .method = PERF_STATUS, .args = &args, .args_len = sizeof(args) };
	struct gyre_channel *channel = run->channels.connections[0].channel;
	struct result *result = run->result;
	struct gyre_result answer = { 0 };
	char reply[GYRE_ARGS_MAX];
	int error =
		gyre_call_blocking(channel, &call, &answer, sizeof(answer), reply) ?: answer.status;

	if (error || answer.args_len != sizeof(*status)) {
		faults_add_error(&result->faults, error ?: -EPROTO, GYRE_NOT_RUN);
		result->server_lost = true;
		return false;
	}
	memcpy(status, reply, sizeof(*status));
	result->server_mode = gyre_mode_name((enum gyre_mode)le64toh(status->mode));
	result->faults.repeats = MAX(result->faults.repeats, le64toh(status->repeats));
	return true;
}

static double percent(uint64_t part, uint64_t whole)
{
	return 100 * (double)part / (double)whole;
}

/* Both ends' counters at one time. */
struct snapshot {
	struct perf_status_reply server;
	struct channels_stats client;
};

static bool take_snapshot(struct run *run, struct snapshot *snapshot)
{
	snapshot->client = channels_stats(&run->channels);
	return ask_server(run, &snapshot->server);
}

static uint64_t total_doorbells(const struct snapshot *snapshot)
{
	return snapshot->client.doorbells + le64toh(snapshot->server.doorbells);
}

static uint64_t total_signalled(const struct snapshot *snapshot)
{
	return snapshot->client.signalled + le64toh(snapshot->server.signalled);
}

static void compare_snapshots(struct run *run, struct snapshot before, struct snapshot after)
{
	struct result *result = run->result;
	double calls = (double)result->latency.count;

	/* A successor began within the run, so all of its life counts. */
	if (before.server.instance != after.server.instance)
		before.server = (struct perf_status_reply){ 0 };
	result->server_cpu = percent(le64toh(after.server.cpu_ns) - le64toh(before.server.cpu_ns),
				     le64toh(after.server.age_ns) - le64toh(before.server.age_ns));

	/* Only one of the server's reactors answers, and a new link may be on another. */
	if (run->channels.count == 1 && after.client.reconnects == 0 &&
	    strcmp(after.client.transport, "rdma") == 0) {
		result->doorbells =
			(double)(total_doorbells(&after) - total_doorbells(&before)) / calls;
		result->signalled =
			(double)(total_signalled(&after) - total_signalled(&before)) / calls;
	}
}

static void measure(struct run *run)
{
	struct result *result = run->result;
	struct snapshot before, after;

	make_calls(run, MIN(run->options->duration_ns / 10, WARM_UP_MAX_NS), false);
	if (!take_snapshot(run, &before))
		return;

	uint64_t start_ns = gyre_now(), start_cpu_ns = system_cpu_ns();
	uint64_t elapsed_ns = make_calls(run, run->options->duration_ns, true);
	uint64_t cpu_ns = system_cpu_ns() - start_cpu_ns;

	result->client_cpu = percent(cpu_ns, gyre_now() - start_ns);
	bool answered = take_snapshot(run, &after);

	for (unsigned i = 0; i < run->load_count; i++) {
		histogram_merge(&result->latency, &run->loads[i].latency);
		result->unsent += run->loads[i].unsent;
	}
	result->calls_per_s = (double)result->latency.count * GYRE_SEC / (double)elapsed_ns;
	if (answered)
		compare_snapshots(run, before, after);
}

static void count_faults(struct run *run)
{
	struct channels_stats stats = channels_stats(&run->channels);

	run->result->transport = stats.transport;
	run->result->reconnects = stats.reconnects;
	for (unsigned i = 0; i < run->load_count; i++)
		faults_merge(&run->result->faults, &run->loads[i].faults);
}

static void set_mode(const struct client *client, enum gyre_mode mode)
{
	for (unsigned i = 0; i < client->reactor_count; i++)
		gyre_reactor_set_mode(gyre_reactor_at(client->gyre, i), mode);
}

int run_measure(struct client *client, struct result *result)
{
	struct run run = {
		.options = client->options,
		.client = client,
		.result = result,
		.id = system_unique(),
		.read_args = { .length = htole32(result->size) },
		.load_count = client->reactor_count,
	};

	result->client_cpu = result->server_cpu = result->doorbells = result->signalled = NAN;

	int status = channels_open(&run.channels, client, result->mode)
			     ?: check_sizes(&run) ?: prepare_calls(&run);

	if (status == EXIT_SUCCESS) {
		console_release_log();
		set_mode(client, result->mode);
		measure(&run);
		count_faults(&run);
	}
	/* Spinning would slow the control thread, which closes these links and makes the next. */
	set_mode(client, GYRE_MODE_EVENT);
	channels_close(&run.channels);
	payloads_destroy(&run.payloads);
	free(run.lanes);
	free(run.loads);
	console_progress(NULL);
	return status;
}
