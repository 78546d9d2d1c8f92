/* SPDX-License-Identifier: BSD-3-Clause */

/* failures.c: four calls that fail, to a server in the same process. */
#include "store.h"

#include <unistd.h>

static void slow_put(struct gyre_request *request, void *arg)
{
	while (!gyre_request_cancelled(request))
		usleep(1000); /* a disk that takes longer than the caller waits */
	gyre_reply(request, NULL);
}

static void get(struct gyre_request *request, void *arg)
{
	gyre_reply_error(request, -ENOENT, "there is no such object");
}

static void try(const char *what, struct gyre_channel *channel, uint32_t method,
		uint64_t timeout_ns)
{
	static const char *const outcomes[] = {
		[GYRE_RAN] = "ran",
		[GYRE_NOT_RUN] = "not run",
		[GYRE_MAY_HAVE_RUN] = "may have run",
	};
	const struct gyre_call call = { .method = method, .timeout_ns = timeout_ns };
	struct gyre_result result;

	gyre_call_blocking(channel, &call, &result, sizeof(result), NULL);
	printf("%s: error %d, status %d, %s\n    %s\n", what, result.error, result.status,
	       outcomes[result.outcome], result.error ? result.cause : result.text);
}

int main(void)
{
	const struct gyre_method methods[] = {
		{ .number = PUT, .handler = slow_put, .flags = GYRE_METHOD_BLOCKING },
		{ .number = GET, .handler = get },
	};
	char address[GYRE_ADDRESS_MAX];
	struct gyre *gyre = start();
	struct gyre_server_opts opts;
	struct gyre_channel *channel;
	struct gyre_server *server;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = 2;
	must(gyre_server_create(gyre, &opts, &server));
	must(gyre_server_listen(server, "tcp://127.0.0.1:0", address)); /* any free port */
	must(gyre_channel_open(gyre_reactor_at(gyre, 0), address, NULL, &channel));
	try("missing object", channel, GET, 0);
	try("unknown method", channel, 99, 0);
	try("slow handler", channel, PUT, 500 * GYRE_MSEC);

	must(gyre_server_close(server, GYRE_SEC, NULL, NULL));
	must(gyre_channel_open(gyre_reactor_at(gyre, 0), address, NULL, &channel));
	try("no server", channel, PUT, 500 * GYRE_MSEC);
	must(gyre_stop(gyre, 5 * GYRE_SEC));
}
