/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Calls whose payloads and replies have random lengths, to a server on the same reactor. Each call
 * offers memory for the longest reply. Prints the bytes a second of the calls that succeeded, after
 * a warm-up of two timeouts in which the server finds out that the link is overloaded.
 */
#include "rig.h"

#include "units.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH_MAX (4U << 20)

enum {
	POOL,
	OWN_MEMORY,
	METHODS
};

/* One of the calls in flight, and its successors. */
struct lane {
	struct gyre_channel *channel;
	struct iovec payload;
	uint32_t reply_len; /* the call's argument */
};

static uint8_t client_bytes[LENGTH_MAX], server_bytes[LENGTH_MAX];
static uint64_t size, useful_bytes;
static uint32_t method;
static bool stopping;

static uint32_t reply_len_of(const struct gyre_request *request)
{
	return *(const uint32_t *)gyre_request_args(request, NULL);
}

static void reply_from_pool(struct gyre_request *request, void *arg)
{
	must(gyre_reply(request, &(struct gyre_reply){ .payload = server_bytes,
						       .payload_len = reply_len_of(request) }));
}

static void on_released(int error, void *iov)
{
	free(iov);
}

static void on_fetched(int error, void *request)
{
	struct iovec *iov = malloc(sizeof(*iov));

	if (!iov)
		err(EXIT_FAILURE, "cannot allocate a reply");
	*iov = (struct iovec){ server_bytes, reply_len_of(request) };
	must(gyre_reply_lend(request, NULL, iov, 1, on_released, iov));
}

/* All requests share their memory, which only ever holds zeros. So do all calls. */
static void fetch_and_lend(struct gyre_request *request, void *arg)
{
	static const struct iovec memory = { server_bytes, sizeof(server_bytes) };

	must(gyre_request_fetch(request, &memory, 1, on_fetched, request));
}

static void call(void *arg);

static void on_result(const struct gyre_result *result, void *arg)
{
	struct lane *lane = arg;

	if (stopping)
		return;
	if (result->error == 0)
		useful_bytes += lane->payload.iov_len + result->payload_len;
	else if (result->error != -ETIMEDOUT)
		errx(EXIT_FAILURE, "a call failed: %s", result->cause);
	call(lane);
}

static void call(void *arg)
{
	static struct iovec reply;
	struct lane *lane = arg;
	const struct gyre_call spec = {
		.method = method,
		.args = &lane->reply_len,
		.args_len = sizeof(lane->reply_len),
		.payload = &lane->payload,
		.payload_count = 1,
		.reply = &reply,
		.reply_count = 1,
	};

	reply = (struct iovec){ client_bytes, size };
	lane->payload = (struct iovec){ client_bytes, (size_t)random() % (size + 1) };
	lane->reply_len = (uint32_t)((size_t)random() % (size + 1));
	must(gyre_call_start(lane->channel, &spec, on_result, lane, NULL));
}

static void start_counting(void *arg)
{
	useful_bytes = 0;
}

static void stop(void *arg)
{
	stopping = true;
}

int main(int argc, char **argv)
{
	static const struct gyre_method methods[METHODS] = {
		{ POOL, .handler = reply_from_pool },
		{ OWN_MEMORY, GYRE_METHOD_OWN_MEMORY, .handler = fetch_and_lend },
	};
	uint32_t channels, depth, seconds, timeout;

	if (argc != 8 || !parse_count(argv[2], 1, 1000, &channels) ||
	    (strcmp(argv[3], "pool") != 0 && strcmp(argv[3], "own") != 0) ||
	    !parse_size(argv[4], 1, LENGTH_MAX, &size) || !parse_count(argv[5], 1, 64, &depth) ||
	    !parse_count(argv[6], 1, 600, &seconds) || !parse_count(argv[7], 1, 600, &timeout))
		errx(2, "give ADDRESS CHANNELS pool|own SIZE DEPTH SECONDS TIMEOUT");
	method = strcmp(argv[3], "own") == 0 ? OWN_MEMORY : POOL;

	struct gyre *gyre = rig_start(NULL, GYRE_MODE_EVENT, argv[1], channels);
	struct gyre_reactor *reactor = gyre_reactor_at(gyre, 0);
	struct lane *lanes = calloc((size_t)channels * depth, sizeof(*lanes));
	struct gyre_channel_opts opts;
	char bound[GYRE_ADDRESS_MAX];

	if (!lanes)
		err(EXIT_FAILURE, "cannot allocate the calls");
	rig_serve_methods(gyre, methods, METHODS, argv[1], bound);
	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.timeout_ns = timeout * GYRE_SEC;
	for (uint32_t i = 0; i < channels; i++)
		must(gyre_channel_open(reactor, bound, &opts, &lanes[i].channel));
	for (uint32_t i = 0; i < channels * depth; i++) {
		lanes[i].channel = lanes[i % channels].channel;
		must(gyre_reactor_post_wait(reactor, call, &lanes[i]));
	}
	sleep(2 * timeout);
	must(gyre_reactor_post_wait(reactor, start_counting, NULL));
	sleep(seconds);
	must(gyre_reactor_post_wait(reactor, stop, NULL));
	printf("%.0f\n", (double)useful_bytes / seconds);
	gyre_stop(gyre, 0);
	free(lanes);
	return EXIT_SUCCESS;
}
