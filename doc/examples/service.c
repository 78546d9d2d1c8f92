/* SPDX-License-Identifier: BSD-3-Clause */

/* Methods by name, a handler that blocks, hooks around the handlers, a trace id and error texts. */
#include "example.h"

#include <unistd.h>

static void compact(struct gyre_request *request, void *arg)
{
	usleep(1000); /* on a worker, so the reactor goes on */
	gyre_reply(request, &(struct gyre_reply){ .payload = "compacted", .payload_len = 9 });
}

/* The handler does not run for a request that this has answered. */
static void require_trace(struct gyre_request *request, void *arg)
{
	if (gyre_request_trace_id(request) == 0)
		gyre_reply_error(request, -EINVAL, "this server wants a trace id");
}

static void count_failures(const struct gyre_answer *answer, void *arg)
{
	unsigned *failures = arg;

	*failures += answer->error || answer->status;
}

int main(void)
{
	const struct gyre_method method = {
		.number = 1,
		.flags = GYRE_METHOD_BLOCKING,
		.name = "store.compact",
		.handler = compact,
	};
	struct gyre_server_opts opts = server_opts(&method, 1);
	struct gyre_call call = { .method = gyre_method_named("store.compact") };
	struct gyre *gyre = start();
	unsigned failures = 0;

	opts.before_handler = require_trace;
	opts.after_handler = count_failures;
	opts.arg = &failures;

	struct gyre_channel *channel = serve(gyre, opts);

	puts(ask(channel, &call).text);
	gyre_call_set_trace(&call, 0xc0ffee);

	struct gyre_result result = ask(channel, &call);

	printf("%.*s\n", (int)result.payload_len, (const char *)result.payload);
	must(gyre_stop(gyre, 10 * GYRE_SEC));
	printf("%u failed\n", failures);
}
