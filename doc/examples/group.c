/* SPDX-License-Identifier: BSD-3-Clause */

/* Puts a value on two of three servers, and gets it from whichever answers first. */
#include "example.h"

enum {
	PUT,
	GET
};

static struct gyre_group *group;
static char value[] = "a value", stored[3][sizeof(value)];
static bool finished;

static void put(struct gyre_request *request, void *store)
{
	memcpy(store, gyre_request_args(request, NULL), sizeof(value));
	gyre_reply(request, NULL);
}

static void get(struct gyre_request *request, void *store)
{
	gyre_reply(request, &(struct gyre_reply){ .args = store, .args_len = sizeof(value) });
}

static void on_got(const struct gyre_result *result, void *arg)
{
	if (result->error)
		errx(1, "%s", result->cause);
	printf("got %.*s\n", (int)result->args_len, (const char *)result->args);
	finished = true;
}

static void on_put(const struct gyre_result *result, void *arg)
{
	if (result->error)
		errx(1, "%s", result->cause);
	puts("two copies have it");
}

static void on_all_answered(int error, void *arg)
{
	struct gyre_policy any = { .key = "k", .key_len = 1, .copies = 3, .hedge_ns = GYRE_MSEC };

	must(gyre_group_call(group, &(struct gyre_call){ .method = GET }, &any, on_got, NULL,
			     NULL));
}

static void add_server(struct gyre *gyre, struct gyre_reactor *reactor, gyre_member_id id)
{
	const struct gyre_method methods[] = {
		{ .number = PUT, .handler = put },
		{ .number = GET, .handler = get, .flags = GYRE_METHOD_IDEMPOTENT },
	};
	char address[GYRE_ADDRESS_MAX];
	struct gyre_server_opts opts = server_opts(methods, 2);
	struct gyre_server *server;

	opts.arg = stored[id - 1];
	must(gyre_server_create(gyre, &opts, &server));
	must(gyre_server_join(server, reactor, NULL));
	must(gyre_server_listen(server, "tcp://127.0.0.1:0", address));
	must(gyre_group_add(group, id, address));
}

static void on_drained(int error, void *arg)
{
	finished = true;
}

int main(void)
{
	struct gyre_call call = { .method = PUT, .args = value, .args_len = sizeof(value) };
	struct gyre_policy quorum = {
		.key = "k", .key_len = 1, .copies = 3, .need = 2, .released = on_all_answered
	};
	struct gyre_reactor *reactor;
	struct gyre_opts opts;
	struct gyre *gyre;

	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = ""; /* this thread runs the one reactor */
	must(gyre_start(&opts, &gyre));
	must(gyre_reactor_create(gyre, NULL, &reactor));
	must(gyre_group_open(reactor, NULL, &group));
	for (gyre_member_id id = 1; id <= 3; id++)
		add_server(gyre, reactor, id);
	must(gyre_group_call(group, &call, &quorum, on_put, NULL, NULL));
	while (!finished)
		gyre_reactor_poll(reactor);

	must(gyre_reactor_drain(reactor, GYRE_SEC, on_drained, NULL));
	for (finished = false; !finished;)
		gyre_reactor_poll(reactor);
	must(gyre_reactor_destroy(reactor));
	must(gyre_stop(gyre, 0));
	return 0;
}
