/* SPDX-License-Identifier: BSD-3-Clause */

/* Making a server, listening, and closing it. The control thread owns all that changes here. */
#include "rpc/server/server.h"

#include <stdio.h>
#include <stdlib.h>

#include <sodium/utils.h>

#include "env/clock.h"
#include "env/log.h"
#include "env/random.h"
#include "env/sized.h"

#define DEFAULT_MAX_PAYLOAD (16U << 20)
#define COUNT_MAX           (1U << 24)
#define METHOD_FLAGS        (GYRE_METHOD_IDEMPOTENT | GYRE_METHOD_OWN_MEMORY | GYRE_METHOD_FILLS_REPLY)

/* The arguments of a function that runs on the control thread. */
struct control_args {
	struct gyre_server *server;
	struct gyre_reactor *reactor;
	struct listener *listener;
	const void *keys[KEYS_MAX];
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

	return sized_check_ranges(ranges, RTE_DIM(ranges)) ?: link_opts_check(&opts->link);
}

static int add_method(struct gyre_server *server, size_t index, const struct gyre_method *given)
{
	struct method *method = &server->config.methods[index];
	int error = sized_check_unknown(given->reserved, sizeof(given->reserved), "gyre_method");

	if (error)
		return error;
	if (given->number >= GYRE_METHOD_PING)
		return fail(-EINVAL, "method %u is not below %u", given->number, GYRE_METHOD_PING);
	if (server->config.by_number[given->number])
		return fail(-EINVAL, "method %u is in the table twice", given->number);
	if (!given->handler || (given->flags & ~METHOD_FLAGS) || given->class_id >= GYRE_CLASSES)
		return fail(-EINVAL,
			    "method %u has no handler, an unknown flag, or a class that is "
			    "not below %u",
			    given->number, GYRE_CLASSES);
	*method = (struct method){
		.handler = given->handler,
		.arg = server->config.opts.arg,
		.number = (uint16_t)given->number,
		.index = (uint16_t)index,
		.class_id = (uint8_t)given->class_id,
		.idempotent = given->flags & GYRE_METHOD_IDEMPOTENT,
		.own_memory = given->flags & GYRE_METHOD_OWN_MEMORY,
		.fills_reply = given->flags & GYRE_METHOD_FILLS_REPLY,
	};
	snprintf(method->name, sizeof(method->name), "%s", given->name ? given->name : "unnamed");
	server->config.by_number[method->number] = method;
	server->config.idempotent.bits[method->number / 8] |= method->idempotent
							      << method->number % 8;
	server->config.classes.bits[method->number / 4] |= method->class_id
							   << method->number % 4 * 2;
	server->config.has_classes |= method->class_id > 0;
	return 0;
}

static int add_methods(struct gyre_server *server)
{
	int error = 0;

	server->config.methods =
		calloc(server->config.opts.method_count + 1, sizeof(*server->config.methods));
	if (!server->config.methods)
		return fail_errno("cannot allocate a server's methods");
	for (size_t i = 0; i < server->config.opts.method_count && !error; i++)
		error = add_method(server, i, &server->config.opts.methods[i]);
	server->config.opts.methods = NULL;
	return error;
}

/* The pool_bytes, in MiB, at which `wanted` large buffers would be free, and not just `spare`. */
static size_t pool_mib_for(const struct gyre *gyre, size_t spare, size_t wanted)
{
	size_t large = gyre->pool.classes[BUFFER_LARGE].count - spare + MAX(spare, wanted);

	return howmany(large * GYRE_BUFFER_MAX * 100, (100 - gyre->opts.small_percent) << 20);
}

/* By default the reserves of `classes` classes may take half of the `spare` large buffers. */
static size_t default_max_payload(const struct gyre *gyre, size_t spare, size_t classes)
{
	size_t wanted = 2 * classes * (DEFAULT_MAX_PAYLOAD / GYRE_BUFFER_MAX);

	if (spare >= wanted)
		return DEFAULT_MAX_PAYLOAD;

	size_t bytes = MAX(spare / 2 / classes * GYRE_BUFFER_MAX, EAGER_MIN);

	log_line(GYRE_LOG_WARNING,
		 "a server's max_payload is %zu bytes and not 16 MiB, since the pool keeps that "
		 "much aside for each class of each server; raise pool_bytes to %zu MiB, or set "
		 "max_payload",
		 bytes, pool_mib_for(gyre, spare, wanted));
	return bytes;
}

/* Sets buffers aside for one largest call of each class. */
static int fill_reserves(struct gyre_server *server)
{
	struct server_config *config = &server->config;
	struct pool *pool = &config->gyre->pool;
	unsigned used = 0, buffered = 0; /* a bit for each class */

	for (size_t i = 0; i < config->opts.method_count; i++) {
		used |= 1U << config->methods[i].class_id;
		buffered |= (unsigned)!config->methods[i].own_memory << config->methods[i].class_id;
	}

	size_t classes = (size_t)__builtin_popcount(buffered);
	size_t spare = pool_available(pool, NULL, BUFFER_LARGE);
	size_t max = config->opts.max_payload ?: default_max_payload(config->gyre, spare, classes);

	config->opts.max_payload = max;
	for (unsigned i = 0; i < GYRE_CLASSES; i++) {
		if ((used >> i & 1) && buffers_fill_reserve(&server->shared.reserves[i], pool,
							    buffered >> i & 1 ? max : 0) != 0)
			return fail(-ENOMEM,
				    "the pool cannot reserve %zu bytes for each class of methods; "
				    "raise pool_bytes to %zu MiB, or lower max_payload",
				    max,
				    pool_mib_for(config->gyre, spare,
						 2 * classes * howmany(max, GYRE_BUFFER_MAX)));
	}
	config->lane_limit[TIER_SMALL] = pool->classes[BUFFER_SMALL].count / 2;
	config->lane_limit[TIER_LARGE] = pool_available(pool, NULL, BUFFER_LARGE) / 2;
	return 0;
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

	for (unsigned i = 0; i < GYRE_CLASSES; i++)
		buffers_empty_reserve(&server->shared.reserves[i], &server->config.gyre->pool);
	presence_fini(&server->shared.succession.presence);
	sodium_memzero(&server->control.keys, sizeof(server->control.keys));
	free(server->config.methods);
	free(server);
}

const struct service_type server_type = { .quiesce = stop_listening, .destroy = server_free };

/* The one end of a server that was closed, as its shards report and go. */
static void continue_closing(struct gyre_server *server)
{
	gyre_done_fn done = server->control.on_closed;
	void *arg = server->control.closed_arg;
	int error = server->control.close_error;

	if (!server->control.closing || server->control.shards_unreported > 0)
		return;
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
	server->control.on_closed = args->done;
	server->control.closed_arg = args->arg;
	for (unsigned i = 0; i < server->control.shard_limit; i++) {
		if (server->control.shards[i])
			shard_ask_to_leave(server->control.shards[i], args->deadline);
	}
	if (args->done && server->control.shards_unreported == 0) {
		/* This keeps `done` out of gyre_server_close() itself. */
		server->control.shards_alive++;
		server->control.shards_unreported++;
		server->control.report.run = run_report;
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

static int do_set_keys(void *arg)
{
	struct control_args *args = arg;
	struct keyring *keys = &args->server->control.keys;

	sodium_memzero(keys, sizeof(*keys));
	for (unsigned i = 0; i < KEYS_MAX; i++) {
		if (args->keys[i])
			memcpy(keys->key[keys->count++], args->keys[i], GYRE_KEY_BYTES);
	}
	return 0;
}

void gyre_server_set_keys(struct gyre_server *server, const void *first, const void *second)
{
	on_control(do_set_keys,
		   &(struct control_args){ .server = server, .keys = { first, second } });
}

void gyre_server_vouch(struct gyre_server *server)
{
	server->shared.succession.vouched = true;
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
	int error = made ? do_set_keys(args) : fail(-ENOMEM, "cannot allocate a server");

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
		error = add_methods(server);
	if (!error)
		error = fill_reserves(server);
	if (error) {
		server_free(&server->control.service);
		return error;
	}
	copy_bytes(server->config.greeting, server->config.opts.greeting,
		   server->config.opts.greeting_len);
	random_fill(&server->config.incarnation, sizeof(server->config.incarnation));

	error = on_control(do_start, &(struct control_args){ .server = server,
							     .keys = { server->config.opts.key } });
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
