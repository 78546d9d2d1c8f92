/* SPDX-License-Identifier: BSD-3-Clause */

/* Making a server, listening, and closing it. The control thread owns all that changes here. */
#include "rpc/server/server.h"

#include <stdlib.h>

#include "env/clock.h"
#include "env/random.h"
#include "env/sized.h"

#define COUNT_MAX   (1U << 24)
#define WORKERS_MAX 1024U

/* The arguments of a function that runs on the control thread. */
struct control_args {
	struct gyre_server *server;
	struct gyre_reactor *reactor;
	struct listener *listener;
	uint64_t deadline;
	gyre_done_fn done;
	void *arg;
	int shard;
};

static int on_control(int (*fn)(void *arg), struct control_args *args)
{
	return control_call(args->server->config.gyre->control, fn, args);
}

void gyre_server_opts_init(struct gyre_server_opts *opts, size_t size)
{
	struct gyre_server_opts defaults = {
		.depth = 256,
		.max_requests = 1024,
		.max_sessions = 16384,
		.max_handshakes = 1024,
		.session_timeout_ns = SESSION_TIMEOUT_DEFAULT_NS,
		.handshake_timeout_ns = 5 * GYRE_SEC,
		.slow_handler_ns = 100 * GYRE_MSEC,
		.workers = 8,
		.max_streams = 16384,
		.stream_bytes = (size_t)16 << 20,
	};

	link_opts_init(&defaults.link);
	sized_init(opts, size, &defaults, sizeof(defaults));
}

static int check_opts(const struct gyre_server_opts *opts)
{
	const struct option_range ranges[] = {
		OPTION_RANGE(opts, method_count, 0, opts->methods ? GYRE_METHODS : 0),
		OPTION_RANGE(opts, max_payload, 0, GYRE_PAYLOAD_MAX),
		OPTION_RANGE(opts, depth, 1, GYRE_DEPTH_MAX),
		OPTION_RANGE(opts, max_requests, 1, COUNT_MAX),
		OPTION_RANGE(opts, max_sessions, 1, COUNT_MAX),
		OPTION_RANGE(opts, max_handshakes, 1, COUNT_MAX),
		OPTION_RANGE(opts, session_timeout_ns, GYRE_MSEC, GYRE_TIMEOUT_MAX),
		OPTION_RANGE(opts, handshake_timeout_ns, 1, GYRE_TIMEOUT_MAX),
		OPTION_RANGE(opts, slow_handler_ns, 1, UINT64_MAX),
		OPTION_RANGE(opts, workers, 1, WORKERS_MAX),
		OPTION_RANGE(opts, max_streams, 1, COUNT_MAX),
		OPTION_RANGE(opts, stream_bytes, 1U << 20, UINT64_C(1) << 40),
		OPTION_RANGE(opts, greeting_len, 0, opts->greeting ? GYRE_GREETING_MAX : 0),
	};

	return sized_check_ranges(ranges, RTE_DIM(ranges)) ?: link_opts_check(&opts->link);
}

static void stop_listening(struct service *service)
{
	struct gyre_server *server = container_of(service, struct gyre_server, control.service);
	struct listener *next;

	for (struct listener *listener = LIST_FIRST(&server->control.listeners); listener;
	     listener = next) {
		next = LIST_NEXT(listener, entry);
		listener->address.transport->unlisten(listener);
		free(listener);
	}
	LIST_INIT(&server->control.listeners);
	if (!server->shared.retiring)
		succession_remove_worker(&server->shared.succession);
	server->shared.retiring = true;
}

static void server_free(struct service *service)
{
	struct gyre_server *server = container_of(service, struct gyre_server, control.service);
	struct shard *shard;

	methods_fini(server);
	while ((shard = SLIST_FIRST(&server->control.abandoned))) {
		SLIST_REMOVE_HEAD(&server->control.abandoned, abandoned_entry);
		shard_free(shard);
	}
	presence_fini(&server->shared.succession.presence);
	if (server->control.on_free)
		server->control.on_free(server->control.free_arg);
	gyre_credentials_release(server->control.credentials);
	free(server);
}

static bool is_busy(struct service *service)
{
	return methods_are_blocking(
		&container_of(service, struct gyre_server, control.service)->config, NULL);
}

const struct service_type server_type = {
	.quiesce = stop_listening,
	.is_busy = is_busy,
	.destroy = server_free,
};

/* Makes the closing wait for `control.report`, as it would for a shard. */
static void expect_report(struct gyre_server *server)
{
	server->control.shards_alive++;
	server->control.shards_unreported++;
}

/* The one end of a server that was closed, as its shards report and go. */
static void continue_closing(struct gyre_server *server)
{
	gyre_done_fn done = server->control.on_closed;
	void *arg = server->control.closed_arg;
	int error = server->control.close_error;

	if (!server->control.closing || server->control.shards_unreported > 0)
		return;
	/* A blocking handler may go on after its reply. */
	if (server->control.shards_alive == 0 &&
	    methods_are_blocking(&server->config, &server->control.report)) {
		expect_report(server);
		return;
	}
	server->control.on_closed = NULL;
	if (server->control.shards_alive == 0) {
		LIST_REMOVE(&server->control.service, entry);
		server_free(&server->control.service);
	}
	if (done)
		done(error, arg);
}

void server_on_shard_news(struct gyre_server *server, int error, bool reports, bool freed)
{
	server->control.shards_unreported -= reports;
	server->control.shards_alive -= freed;
	if (reports && error && server->control.closing)
		server->control.close_error = error;
	continue_closing(server);
}

static void run_report(struct job *job)
{
	server_on_shard_news(container_of(job, struct gyre_server, control.report), 0, true, true);
}

static int do_close(void *arg)
{
	struct control_args *args = arg;
	struct gyre_server *server = args->server;

	if (server->control.closing)
		return fail(-EALREADY, "the server is being closed already");
	stop_listening(&server->control.service);
	server->control.closing = true;
	server->control.report.run = run_report;
	server->control.on_closed = args->done;
	server->control.closed_arg = args->arg;
	for (unsigned i = 0; i < server->control.shard_limit; i++) {
		if (server->control.shards[i])
			shard_ask_to_leave(server->control.shards[i], args->deadline);
	}
	if (args->done && server->control.shards_unreported == 0) {
		/* This keeps `done` out of gyre_server_close() itself. */
		expect_report(server);
		control_post(server->config.gyre->control, &server->control.report);
	}
	continue_closing(server);
	return 0;
}

int gyre_server_close(struct gyre_server *server, uint64_t drain_ns, gyre_done_fn done, void *arg)
{
	struct control_args args = {
		.server = server,
		.deadline = time_after(clock_now(), drain_ns),
		.done = done,
		.arg = arg,
	};

	return on_control(do_close, &args);
}

void gyre_server_vouch(struct gyre_server *server)
{
	server->shared.succession.vouched = true;
}

int gyre_server_on_free(struct gyre_server *server, gyre_fn fn, void *arg)
{
	if (server->control.on_free)
		return fail(-EEXIST, "the server has a function for that already");
	server->control.on_free = fn;
	server->control.free_arg = arg;
	return 0;
}

static int do_join(void *arg)
{
	struct control_args *args = arg;
	struct gyre_server *server = args->server;

	if (args->reactor->gyre != server->config.gyre)
		return fail(-EINVAL, "the reactor belongs to another runtime");
	if (server->shared.retiring)
		return fail(-ESHUTDOWN, "the server is being closed");
	if (server->shared.by_reactor[args->reactor->fixed.index])
		return fail(-EEXIST, "the reactor runs a shard of this server already");
	for (args->shard = 0; server->control.shards[args->shard];)
		args->shard++;
	return shard_new(server, args->reactor, args->shard);
}

int gyre_server_join(struct gyre_server *server, struct gyre_reactor *reactor, int *shard)
{
	struct control_args args = { .server = server, .reactor = reactor };
	int error = on_control(do_join, &args);

	if (!error && shard)
		*shard = args.shard;
	return error;
}

static int do_leave(void *arg)
{
	struct control_args *args = arg;
	struct shard *shard = args->server->shared.by_reactor[args->reactor->fixed.index];

	if (!shard || shard->reactor != args->reactor)
		return fail(-ENOENT, "the reactor runs no shard of this server");
	if (shard->shared.draining)
		return fail(-EALREADY, "the shard is draining already");
	shard->shared.on_left = args->done;
	shard->shared.left_arg = args->arg;
	shard_ask_to_leave(shard, args->deadline);
	return 0;
}

int gyre_server_leave(struct gyre_server *server, struct gyre_reactor *reactor, uint64_t drain_ns,
		      gyre_done_fn done, void *arg)
{
	struct control_args args = {
		.server = server,
		.reactor = reactor,
		.deadline = time_after(clock_now(), drain_ns),
		.done = done,
		.arg = arg,
	};

	return on_control(do_leave, &args);
}

static int do_start(void *arg)
{
	struct control_args *args = arg;
	struct gyre_server *server = args->server;
	struct gyre *gyre = server->config.gyre;
	static const struct attachment_key made_key = { sizeof(uint32_t) };
	uint32_t *made = attachment_get(&gyre->on_control.attachments, &made_key);
	int error = made ? 0 : fail(-ENOMEM, "cannot allocate a server");

	vacancy_init_counts(&server->shared.sessions);
	succession_init(&server->shared.succession, server->config.incarnation);
	server->config.number = made ? (*made)++ : 0;
	service_add(gyre, &server->control.service, &server_type);
	for (unsigned i = 0;
	     i < gyre->own_reactor_count && !server->config.opts.manual_join && !error; i++)
		error = shard_new(server, gyre->own_reactors[i], (int)i);
	if (error)
		do_close(args);
	return error;
}

int gyre_server_create(struct gyre *gyre, const struct gyre_server_opts *opts,
		       struct gyre_server **result)
{
	struct gyre_server *server = calloc(1, sizeof(*server));

	if (!server)
		return fail_errno("cannot allocate a server");
	server->config.gyre = gyre;
	gyre_server_opts_init(&server->config.opts, sizeof(server->config.opts));

	int error = sized_import(&server->config.opts, sizeof(server->config.opts), opts,
				 "gyre_server_opts");

	if (!error)
		error = check_opts(&server->config.opts);
	if (!error)
		error = credentials_from_opts(server->config.opts.key,
					      server->config.opts.credentials,
					      &server->control.credentials)
				?: methods_init(server);
	if (error) {
		server_free(&server->control.service);
		return error;
	}
	copy_bytes(server->config.greeting, server->config.opts.greeting,
		   server->config.opts.greeting_len);
	random_fill(&server->config.incarnation, sizeof(server->config.incarnation));

	error = on_control(do_start, &(struct control_args){ .server = server });
	if (!error)
		*result = server;
	return error;
}

static int do_listen(void *arg)
{
	struct control_args *args = arg;

	if (args->server->shared.retiring)
		return fail(-ESHUTDOWN, "the server is being closed");

	int error = args->listener->address.transport->listen(args->listener);

	if (!error)
		LIST_INSERT_HEAD(&args->server->control.listeners, args->listener, entry);
	return error;
}

int gyre_server_listen(struct gyre_server *server, const char *address, char *bound)
{
	if (!address)
		return fail(-EINVAL, "a server needs an address to listen on");

	struct listener *listener = malloc(sizeof(*listener));

	if (!listener)
		return fail_errno("cannot allocate a listener");
	*listener = (struct listener){
		.gyre = server->config.gyre,
		.opts = server->config.opts.link,
		.pending_max = server->config.opts.max_handshakes,
		.pending_ns = server->config.opts.handshake_timeout_ns,
		.admit = responder_admit,
		.owner = server,
	};

	int error = address_parse(&listener->address, address, strlen(address));

	if (!error)
		error = on_control(do_listen, &(struct control_args){ .server = server,
								      .listener = listener });
	if (error)
		free(listener);
	else if (bound)
		memcpy(bound, listener->address.text, GYRE_ADDRESS_MAX);
	return error;
}
