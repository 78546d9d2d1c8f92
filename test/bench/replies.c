/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Takes replies from a server on another reactor, and prints named figures.
 * Usage: replies ADDRESS CORE,CORE known|unknown|calls|stream|quiet SECONDS
 *
 * With known and unknown, 64 calls at a time get 100 bytes each; with calls, 64 bytes. With stream,
 * one stream sends 64 bytes a message. The caller copies every payload to its own memory. With
 * quiet, 10,000 streams are open and silent, and both reactors sleep.
 */
#include "rig.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define DEPTH         64U
#define QUIET_STREAMS 10000U

enum method {
	GET,
	LIST,
	WATCH
};

static struct gyre_channel *channel;
static char source[100], memory[DEPTH][sizeof(source)];
static struct gyre_reply reply = { .payload = source };
static struct iovec places[DEPTH];
static uint32_t flags, opened, accepted;
static uint64_t taken;

static void get(struct gyre_request *request, void *arg)
{
	gyre_reply(request, &reply);
}

static void send_more(struct gyre_stream *stream, void *arg)
{
	while (gyre_stream_send(stream, &reply) == 0)
		continue;
}

static void list(struct gyre_request *request, void *arg)
{
	must(gyre_stream_accept(request, send_more, NULL, NULL, NULL));
}

static void watch(struct gyre_request *request, void *arg)
{
	must(gyre_stream_accept(request, NULL, NULL, NULL, NULL));
	if (++accepted == QUIET_STREAMS)
		rig_wake();
}

static void on_message(const struct gyre_result *result, void *arg)
{
	const struct iovec *place = arg;

	if (result->payload_len != place->iov_len)
		errx(EXIT_FAILURE, "a reply has %zu bytes", result->payload_len);
	if (result->payload)
		memcpy(place->iov_base, result->payload, result->payload_len);
	taken++;
}

static void on_end(const struct gyre_result *result, void *arg)
{
	if (result->error != -ESHUTDOWN && result->error != -ECONNRESET)
		errx(EXIT_FAILURE, "a call or a stream ended: %s", result->cause ?: "by itself");
}

static void on_result(const struct gyre_result *result, void *arg);

static void start_call(struct iovec *place)
{
	struct gyre_call call = { GET, flags, .reply = place, .reply_count = flags ? 0 : 1 };
	int error = gyre_call_start(channel, &call, on_result, place, NULL);

	must(error == -ESHUTDOWN ? 0 : error);
}

static void on_result(const struct gyre_result *result, void *arg)
{
	if (result->error) {
		on_end(result, arg);
		return;
	}
	on_message(result, arg);
	start_call(arg);
}

static void start_calls(void *arg)
{
	for (unsigned i = 0; i < DEPTH; i++)
		start_call(&places[i]);
}

static void start_stream(void *arg)
{
	must(gyre_reader_open(channel, &(struct gyre_call){ .method = LIST }, on_message, on_end,
			      places, NULL));
}

static void open_more(struct gyre_channel *unused, void *arg)
{
	struct gyre_call call = { .method = WATCH };

	while (opened < QUIET_STREAMS &&
	       gyre_reader_open(channel, &call, on_message, on_end, places, NULL) == 0)
		opened++;
}

static void start_watches(void *arg)
{
	open_more(channel, NULL);
}

static double seconds_of(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / GYRE_SEC;
}

struct reading {
	double time, cpu, taken;
};

static void take_reading(void *arg)
{
	*(struct reading *)arg =
		(struct reading){ seconds_of(CLOCK_MONOTONIC), seconds_of(CLOCK_PROCESS_CPUTIME_ID),
				  (double)taken };
}

int main(int argc, char **argv)
{
	static const struct gyre_method methods[] = {
		{ GET, GYRE_METHOD_IDEMPOTENT, .handler = get },
		{ LIST, GYRE_METHOD_STREAM, .handler = list },
		{ WATCH, GYRE_METHOD_STREAM, .handler = watch },
	};
	const char *kind = argc == 5 ? argv[3] : "";
	double seconds = argc == 5 ? strtod(argv[4], NULL) : 0;
	bool quiet = strcmp(kind, "quiet") == 0, stream = strcmp(kind, "stream") == 0;
	char bound[GYRE_ADDRESS_MAX];
	struct gyre_channel_opts opts;
	struct reading before, after;

	flags = strcmp(kind, "unknown") == 0 ? GYRE_CALL_ANY_REPLY : 0;
	reply.payload_len = flags || strcmp(kind, "known") == 0 ? sizeof(source) : 64;
	if (!(seconds > 0 && seconds <= 60) ||
	    (reply.payload_len == 64 && !quiet && !stream && strcmp(kind, "calls") != 0))
		errx(2, "give an address, two cores, a kind, and up to 60 seconds");
	for (unsigned i = 0; i < DEPTH; i++)
		places[i] = (struct iovec){ memory[i], reply.payload_len };

	struct gyre *gyre =
		rig_start(argv[2], quiet ? GYRE_MODE_EVENT : GYRE_MODE_POLL, argv[1], 2);
	struct gyre_reactor *client = gyre_reactor_at(gyre, gyre_reactor_count(gyre) - 1);

	rig_serve_methods(gyre, methods, sizeof(methods) / sizeof(methods[0]), argv[1], bound);
	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.on_room = open_more;
	must(gyre_channel_open(client, bound, &opts, &channel));
	must(gyre_reactor_post_wait(client,
				    quiet    ? start_watches
				    : stream ? start_stream
					     : start_calls,
				    NULL));
	if (quiet)
		rig_await();
	usleep(200000);
	must(gyre_reactor_post_wait(client, take_reading, &before));
	usleep((useconds_t)(seconds * 1e6));
	must(gyre_reactor_post_wait(client, take_reading, &after));
	printf("rate %.0f\n", (after.taken - before.taken) / (after.time - before.time));
	printf("cpu %.3f\n", 100 * (after.cpu - before.cpu) / (after.time - before.time));
	gyre_stop(gyre, 0);
	return EXIT_SUCCESS;
}
