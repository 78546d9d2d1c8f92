/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Makes 8 calls at a time to a server on another reactor, and prints their rates and allocations.
 * Usage: typed-rate ADDRESS CORE,CORE small|write|read SECONDS
 *
 * A write sends 128 KiB. A read gets as much into the caller's memory, and the server lends it.
 * Typed and raw calls take turns of 10 ms, since the machine's speed changes from run to run.
 */
#include "command.h"
#include "heap_hook.h"
#include "rig.h"

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define TURN_US    10000U
#define DEPTH      8U
#define DATA_BYTES (128U << 10)

static _Alignas(4096) char memory[DEPTH + 1][DATA_BYTES];
static struct iovec lanes[DEPTH], source = { memory[DEPTH], DATA_BYTES };
static struct gyre_channel *channel;
static bool writes, reads, stops;
static uint64_t turn_began;
static struct {
	uint64_t calls, ns;
} typed_tally, raw_tally, *tally = &typed_tally;
static _Atomic uint64_t allocations;
static _Atomic unsigned lanes_stopped;

static void on_allocation(void)
{
	allocations++;
}

static void ignore(int error, void *arg)
{
}

static void serve_typed(struct gyre_request *request, const Bench__Command *command, void *arg)
{
	answer_command(request, command,
		       reads ? &(struct gyre_attachment){ &source, 1, ignore, NULL } : NULL);
}

static void serve_raw(struct gyre_request *request, void *arg)
{
	const struct gyre_reply reply = { .args = memory, .args_len = 16 };

	if (reads)
		gyre_reply_lend(request, &reply, &source, 1, ignore, NULL);
	else
		gyre_reply(request, &reply);
}

static void start_call(void *lane);

static void count(bool has_failed, size_t length, const char *cause, void *lane)
{
	if (stops) {
		lanes_stopped++;
		return;
	}
	if (has_failed || length != (reads ? DATA_BYTES : 0))
		errx(EXIT_FAILURE, "a call got %zu bytes: %s", length, cause);
	tally->calls++;
	start_call(lane);
}

static void on_typed(const struct gyre_proto_result *result, const Bench__Status *status,
		     void *lane)
{
	count(!status, result->attachment_len, result->text, lane);
}

static void on_raw(const struct gyre_result *result, void *lane)
{
	count(result->error, result->payload_len, result->cause ?: "", lane);
}

static void start_call(void *lane)
{
	if (tally == &raw_tally) {
		struct gyre_call call = { .args = memory,
					  .args_len = 32,
					  .payload = lane,
					  .payload_count = writes,
					  .reply = lane,
					  .reply_count = reads };

		must(gyre_call_start(channel, &call, on_raw, lane, NULL));
	} else {
		Bench__Command command = command_new(!writes);
		struct gyre_proto_call call = { .flags = GYRE_PROTO_REPLY_FITS,
						.attachment = lane,
						.attachment_count = writes,
						.reply = lane,
						.reply_count = reads };

		must(bench__disk__access__start(channel, &command, &call, on_typed, lane, NULL));
	}
}

static void change_turns(void *arg)
{
	uint64_t now = gyre_now();

	tally->ns += now - turn_began;
	tally = tally == &raw_tally ? &typed_tally : &raw_tally;
	turn_began = now;
}

static void take_turns(struct gyre_reactor *client, double seconds)
{
	for (unsigned turn = 0; turn * TURN_US < seconds * 1e6; turn++) {
		usleep(TURN_US);
		must(gyre_reactor_post_wait(client, change_turns, NULL));
	}
}

static void begin(void *arg)
{
	if (allocations == 0)
		errx(EXIT_FAILURE, "the allocations of the start were not seen");
	allocations = 0;
	typed_tally.calls = typed_tally.ns = raw_tally.calls = raw_tally.ns = 0;
}

static void end(void *arg)
{
	uint64_t allocated = allocations;

	stops = true;
	printf("rate %.0f\n", (double)typed_tally.calls * GYRE_SEC / (double)typed_tally.ns);
	printf("raw-rate %.0f\n", (double)raw_tally.calls * GYRE_SEC / (double)raw_tally.ns);
	printf("allocations %lu\n", (unsigned long)allocated);
}

int main(int argc, char **argv)
{
	const struct bench__disk__handlers handlers = { serve_typed };
	const struct gyre_service disk = bench__disk__service(&handlers, NULL);
	const struct gyre_method raw = { .handler = serve_raw };
	double seconds = argc == 5 ? strtod(argv[4], NULL) : 0;
	char bound[GYRE_ADDRESS_MAX];
	struct gyre_server_opts opts;
	struct gyre_server *server;

	if (!(seconds >= 0.1 && seconds <= 60))
		errx(2,
		     "give ADDRESS, two CORES as in 0,1, the KIND of call and 0.1 to 60 SECONDS");
	writes = strstr(argv[3], "write");
	reads = strstr(argv[3], "read");
	memset(memory, 1, sizeof(memory));

	struct gyre *gyre = rig_start(argv[2], GYRE_MODE_POLL, argv[1], 2);
	struct gyre_reactor *client = gyre_reactor_at(gyre, 1);

	if (!client)
		errx(2, "give two cores");
	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = &raw;
	opts.method_count = 1;
	opts.manual_join = true;
	must(gyre_memory_register(gyre, memory, sizeof(memory)));
	must(gyre_proto_server_create(gyre, &disk, 1, NULL, &opts, &server));
	must(gyre_server_join(server, gyre_reactor_at(gyre, 0), NULL));
	must(gyre_server_listen(server, argv[1], bound));
	must(gyre_channel_open(client, bound, NULL, &channel));
	for (unsigned i = 0; i < DEPTH; i++) {
		lanes[i] = (struct iovec){ memory[i], DATA_BYTES };
		must(gyre_reactor_post(NULL, client, start_call, &lanes[i]));
	}
	take_turns(client, 0.1);
	must(gyre_reactor_post_wait(client, begin, NULL));
	take_turns(client, seconds);
	must(gyre_reactor_post_wait(client, end, NULL));
	/* A server that stops would turn the last calls back, and they would wait for another. */
	while (lanes_stopped < DEPTH)
		usleep(TURN_US);
	must(gyre_stop(gyre, GYRE_SEC));
	return EXIT_SUCCESS;
}
