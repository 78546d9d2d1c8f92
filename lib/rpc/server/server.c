/* SPDX-License-Identifier: BSD-3-Clause */

/* Making a server, listening, and closing it. The control thread owns all that changes here. */
#include "rpc/server/server.h"

#include <stdio.h>
#include <stdlib.h>

#include <sodium/utils.h>

#include "env/clock.h"
#include "env/random.h"
#include "env/sized.h"

#define COUNT_MAX    (1U << 24)
#define METHOD_FLAGS (GYRE_METHOD_IDEMPOTENT | GYRE_METHOD_OWN_MEMORY | GYRE_METHOD_FILLS_REPLY)

/* The arguments of a function that runs on the control thread. */
struct errand {
	struct gyre_server *server;
	struct gyre_reactor *reactor;
	struct listener *listener;
	const void *keys[KEYS_MAX];
	uint64_t deadline;
	gyre_done_fn done;
	void *arg;
	int shard;
};

struct server_listener {
	struct listener listener;
	struct gyre_server *server;
};

static int on_control(int (*fn)(void *arg), struct errand *errand)
{
	return control_call(errand->server->gyre->control, fn, errand);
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
		OPTION_RANGE(opts, greeting_len, 0, opts->greeting ? GYRE_GREETING_MAX : 0),
	};
	int error = options_check(ranges, RTE_DIM(ranges));

	return error ? error : link_opts_check(&opts->link);
}

static int add_method(struct gyre_server *server, size_t index, const struct gyre_method *given)
{
	struct method *method = &server->methods[index];
	int error = sized_check_unknown(given->reserved, sizeof(given->reserved), "gyre_method");

	if (error)
		return error;
	if (given->number >= GYRE_METHOD_PING)
		return fail(-EINVAL, "method %u is not below %u", given->number, GYRE_METHOD_PING);
	if (server->by_number[given->number])
		return fail(-EINVAL, "method %u is in the table twice", given->number);
	if (!given->handler || (given->flags & ~METHOD_FLAGS) || given->class_id >= GYRE_CLASSES)
		return fail(-EINVAL,
			    "method %u has no handler, an unknown flag, or a class that is "
			    "not below %u",
			    given->number, GYRE_CLASSES);
	*method = (struct method){
		.handler = given->handler,
		.number = (uint16_t)given->number,
		.index = (uint16_t)index,
		.class_id = (uint8_t)given->class_id,
		.idempotent = given->flags & GYRE_METHOD_IDEMPOTENT,
		.own_memory = given->flags & GYRE_METHOD_OWN_MEMORY,
		.fills_reply = given->flags & GYRE_METHOD_FILLS_REPLY,
	};
	snprintf(method->name, sizeof(method->name), "%s", given->name ? given->name : "unnamed");
	server->by_number[method->number] = method;
	server->idempotent.bits[method->number / 8] |= method->idempotent << method->number % 8;
	return 0;
}

static int add_methods(struct gyre_server *server)
{
	int error = 0;

	server->methods = calloc(server->opts.method_count + 1, sizeof(*server->methods));
	if (!server->methods)
		return fail_errno("cannot allocate a server's methods");
	for (size_t i = 0; i < server->opts.method_count && !error; i++)
		error = add_method(server, i, &server->opts.methods[i]);
	server->opts.methods = NULL;
	return error;
}

static void stop_listening(struct service *service)
{
	struct gyre_server *server = container_of(service, struct gyre_server, service);
	struct listener *next;

	for (struct listener *listener = LIST_FIRST(&server->listeners); listener;
	     listener = next) {
		next = LIST_NEXT(listener, entry);
		listener->address.transport->unlisten(listener);
		free(listener);
	}
	LIST_INIT(&server->listeners);
	if (!server->retiring)
		succession_remove_worker(&server->succession);
	server->retiring = true;
}

static void server_free(struct service *service)
{
	struct gyre_server *server = container_of(service, struct gyre_server, service);

	reserves_fini(server);
	succession_fini(&server->succession);
	sodium_memzero(&server->keys, sizeof(server->keys));
	free(server->methods);
	free(server);
}

const struct service_type server_type = { .quiesce = stop_listening, .destroy = server_free };

/* The one end of a server that was closed, as its shards report and go. */
static void continue_closing(struct gyre_server *server)
{
	gyre_done_fn done = server->closed;
	void *arg = server->closed_arg;
	int error = server->close_error;

	if (!server->closing || server->shards_unreported > 0)
		return;
	server->closed = NULL;
	if (server->shards_alive == 0) {
		LIST_REMOVE(&server->service, entry);
		server_free(&server->service);
	}
	if (done)
		done(error, arg);
}

void server_shard_reported(struct gyre_server *server, int error, bool freed)
{
	server->shards_unreported--;
	server->shards_alive -= freed;
	if (error && server->closing)
		server->close_error = error;
	continue_closing(server);
}

void server_shard_freed(struct gyre_server *server)
{
	server->shards_alive--;
	continue_closing(server);
}

static void run_report(struct job *job)
{
	server_shard_reported(container_of(job, struct gyre_server, report), 0, true);
}

/* Keeps `done` out of gyre_server_close() itself. */
static void report_later(struct gyre_server *server)
{
	server->shards_alive++;
	server->shards_unreported++;
	server->report.run = run_report;
	control_post(server->gyre->control, &server->report);
}

static int do_close(void *arg)
{
	struct errand *errand = arg;
	struct gyre_server *server = errand->server;

	if (server->closing)
		return fail(-EALREADY, "the server is being closed already");
	stop_listening(&server->service);
	server->closing = true;
	server->closed = errand->done;
	server->closed_arg = errand->arg;
	for (unsigned i = 0; i < server->shard_limit; i++) {
		if (server->shards[i])
			shard_ask_to_leave(server->shards[i], errand->deadline);
	}
	if (errand->done && server->shards_unreported == 0)
		report_later(server);
	continue_closing(server);
	return 0;
}

int gyre_server_close(struct gyre_server *server, uint64_t drain_ns, gyre_done_fn done, void *arg)
{
	struct errand errand = {
		.server = server,
		.deadline = time_after(clock_now(), drain_ns),
		.done = done,
		.arg = arg,
	};

	return on_control(do_close, &errand);
}

static int do_set_keys(void *arg)
{
	struct errand *errand = arg;
	struct keyring *keys = &errand->server->keys;

	sodium_memzero(keys, sizeof(*keys));
	for (unsigned i = 0; i < KEYS_MAX; i++) {
		if (errand->keys[i])
			memcpy(keys->key[keys->count++], errand->keys[i], GYRE_KEY_BYTES);
	}
	return 0;
}

void gyre_server_set_keys(struct gyre_server *server, const void *first, const void *second)
{
	on_control(do_set_keys, &(struct errand){ .server = server, .keys = { first, second } });
}

void gyre_server_vouch(struct gyre_server *server)
{
	server->succession.vouched = true;
}

static int do_join(void *arg)
{
	struct errand *errand = arg;
	struct gyre_server *server = errand->server;

	if (errand->reactor->gyre != server->gyre)
		return fail(-EINVAL, "the reactor belongs to another runtime");
	if (server->retiring)
		return fail(-ESHUTDOWN, "the server is being closed");
	if (server->by_reactor[errand->reactor->fixed.index])
		return fail(-EEXIST, "the reactor runs a shard of this server already");
	for (errand->shard = 0; server->shards[errand->shard];)
		errand->shard++;
	return shard_new(server, errand->reactor, errand->shard);
}

int gyre_server_join(struct gyre_server *server, struct gyre_reactor *reactor, int *shard)
{
	struct errand errand = { .server = server, .reactor = reactor };
	int error = on_control(do_join, &errand);

	if (!error && shard)
		*shard = errand.shard;
	return error;
}

static int do_leave(void *arg)
{
	struct errand *errand = arg;
	struct shard *shard = errand->server->by_reactor[errand->reactor->fixed.index];

	if (!shard || shard->reactor != errand->reactor)
		return fail(-ENOENT, "the reactor runs no shard of this server");
	if (shard->draining)
		return fail(-EALREADY, "the shard is draining already");
	shard->left = errand->done;
	shard->left_arg = errand->arg;
	shard_ask_to_leave(shard, errand->deadline);
	return 0;
}

int gyre_server_leave(struct gyre_server *server, struct gyre_reactor *reactor, uint64_t drain_ns,
		      gyre_done_fn done, void *arg)
{
	struct errand errand = {
		.server = server,
		.reactor = reactor,
		.deadline = time_after(clock_now(), drain_ns),
		.done = done,
		.arg = arg,
	};

	return on_control(do_leave, &errand);
}

static int do_start(void *arg)
{
	struct errand *errand = arg;
	struct gyre_server *server = errand->server;
	struct gyre *gyre = server->gyre;
	static const struct attachment_key made_key = { sizeof(uint32_t) };
	uint32_t *made = attachment_get(&gyre->on_control.attachments, &made_key);
	int error = do_set_keys(errand);

	succession_init(&server->succession, server->incarnation);
	if (made)
		server->number = (*made)++;
	else
		error = fail(-ENOMEM, "cannot allocate a server");
	service_add(gyre, &server->service, &server_type);
	for (unsigned i = 0; i < gyre->own_reactor_count && !server->opts.manual_join && !error;
	     i++)
		error = shard_new(server, gyre->own_reactors[i], (int)i);
	if (error)
		do_close(errand);
	return error;
}

int gyre_server_create(struct gyre *gyre, const struct gyre_server_opts *opts,
		       struct gyre_server **result)
{
	struct gyre_server *server = calloc(1, sizeof(*server));

	if (!server)
		return fail_errno("cannot allocate a server");
	server->gyre = gyre;
	gyre_server_opts_init(&server->opts, sizeof(server->opts));

	int error = sized_import(&server->opts, sizeof(server->opts), opts, "gyre_server_opts");

	if (!error)
		error = check_opts(&server->opts);
	if (!error)
		error = add_methods(server);
	if (!error)
		error = reserves_init(server);
	if (error) {
		server_free(&server->service);
		return error;
	}
	copy_bytes(server->greeting, server->opts.greeting, server->opts.greeting_len);
	random_fill(&server->incarnation, sizeof(server->incarnation));

	error = on_control(do_start,
			   &(struct errand){ .server = server, .keys = { server->opts.key } });
	if (!error)
		*result = server;
	return error;
}

static int admit(struct listener *listener, struct link *link)
{
	return greeter_admit(container_of(listener, struct server_listener, listener)->server,
			     link);
}

static int do_listen(void *arg)
{
	struct errand *errand = arg;

	if (errand->server->retiring)
		return fail(-ESHUTDOWN, "the server is being closed");

	int error = errand->listener->address.transport->listen(errand->listener);

	if (!error)
		LIST_INSERT_HEAD(&errand->server->listeners, errand->listener, entry);
	return error;
}

int gyre_server_listen(struct gyre_server *server, const char *address, char *bound)
{
	if (!address)
		return fail(-EINVAL, "a server needs an address to listen on");

	struct server_listener *owned = malloc(sizeof(*owned));

	if (!owned)
		return fail_errno("cannot allocate a listener");
	owned->server = server;
	owned->listener = (struct listener){
		.gyre = server->gyre,
		.opts = server->opts.link,
		.pending_max = server->opts.max_handshakes,
		.pending_ns = server->opts.handshake_timeout_ns,
		.admit = admit,
	};

	int error = address_parse(&owned->listener.address, address, strlen(address));

	if (!error)
		error = on_control(do_listen, &(struct errand){ .server = server,
								.listener = &owned->listener });
	if (error)
		free(owned);
	else if (bound)
		memcpy(bound, owned->listener.address.text, GYRE_ADDRESS_MAX);
	return error;
}
