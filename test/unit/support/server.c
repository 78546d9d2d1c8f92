/* SPDX-License-Identifier: BSD-3-Clause */

/* The server of most tests. */
#include "fixture.h"

bool testing(const char *transport)
{
	return !strncmp(test_address, transport, strlen(transport));
}

static const char *made_unique(const char *address)
{
	static unsigned serial;

	return strncmp(address, "shm", 3) ? address : text("%s-%d-%u", address, getpid(), serial++);
}

const char *fresh_address(void)
{
	return made_unique(test_address);
}

const char *other_transport_address(void)
{
	return made_unique(testing("tcp") ? "shm://gyre-test" : "tcp://127.0.0.1:0");
}

const char *scheme_of(const char *address)
{
	return text("%.*s://", (int)strcspn(address, ":"), address);
}

uint16_t port_of(const char *address)
{
	const char *colon = strrchr(address, ':');

	return colon ? (uint16_t)strtoul(colon + 1, NULL, 10) : 0;
}

struct order order_of(const struct gyre_request *request)
{
	struct order order = { 0 };
	size_t length;
	const void *args = gyre_request_args(request, &length);

	if (length >= sizeof(order))
		memcpy(&order, args, sizeof(order));
	return order;
}

static bool is_repeat(struct server *server, const struct gyre_request *request)
{
	uint32_t method = gyre_request_method(request);
	uint32_t tag = order_of(request).tag % TAGS;
	uint8_t bit = (uint8_t)(1U << tag % 8);

	if (!tag || method == WORK_IDEMPOTENT || method == HOLD_IDEMPOTENT)
		return false;
	return atomic_fetch_or(&server->seen[tag / 8], bit) & bit;
}

static void answer_in_room(struct gyre_request *request, const struct iovec *room, size_t count,
			   void *arg)
{
	struct order order = order_of(request);
	struct gyre_reply reply = { .args = &order, .args_len = sizeof(order) };

	if (room) {
		pattern_fill(room, count, order.read_bytes, ~order.tag);
		reply.payload_len = order.read_bytes;
	}
	gyre_reply(request, &reply);
}

void server_answer(struct server *server, struct gyre_request *request)
{
	struct order order = order_of(request);
	struct gyre_reply reply = { .args = &order, .args_len = sizeof(order) };
	size_t count;
	const struct iovec *buffer = gyre_request_buffer(request, &count);

	if (gyre_request_payload_len(request) != order.write_bytes ||
	    !pattern_holds(buffer, count, order.write_bytes, order.seed))
		reply.status = VERDICT_WRONG_BYTES;
	if (is_repeat(server, request))
		reply.status = VERDICT_RAN_TWICE;
	server->faults += reply.status != VERDICT_GOOD;
	if (order.read_bytes > gyre_request_reply_max(request) &&
	    gyre_request_reserve(request, order.read_bytes, answer_in_room, NULL) != -EINVAL)
		return;
	pattern_fill(buffer, count, order.read_bytes, ~order.tag);
	reply.payload_len = order.read_bytes;
	gyre_reply(request, &reply);
}

void handle_work(struct gyre_request *request, void *server)
{
	((struct server *)server)->runs++;
	server_answer(server, request);
}

static void let_go(struct server *server, struct gyre_request *request)
{
	if (gyre_request_method(request) == HOLD_OWN_MEMORY)
		gyre_reply(request, NULL);
	else
		server_answer(server, request);
}

void handle_hold(struct gyre_request *request, void *server)
{
	struct server *holder = server;

	holder->runs++;
	if (holder->released || holder->held_count == HELD_MAX)
		let_go(holder, request);
	else
		holder->held[holder->held_count++] = request;
}

static void handle_custom(struct gyre_request *request, void *arg)
{
	struct server *server = arg;

	server->runs++;
	server->custom(request, server);
}

struct gyre_request *server_take(struct server *server)
{
	AWAIT(server->held_count);

	struct gyre_request *oldest = server->held[0];

	memmove(server->held, server->held + 1, --server->held_count * sizeof(oldest));
	return oldest;
}

void server_release(struct server *server)
{
	server->released = true;
	while (server->held_count)
		let_go(server, server_take(server));
}

static bool admit(const char *peer, void *arg)
{
	struct server *server = arg;
	const char *barred = server->barred;

	if (!barred || strncmp(peer, barred, strlen(barred)) != 0)
		return true;
	server->peers_barred++;
	return false;
}

static int note_open(struct gyre_session *session, const void *greeting, size_t greeting_len,
		     void *arg)
{
	struct server *server = arg;

	if (server->refusing)
		return -EACCES;
	server->session = session;
	server->opened++;
	return 0;
}

static void note_close(struct gyre_session *session, int error, void *arg)
{
	struct server *server = arg;

	server->close_error = error;
	server->closed++;
}

struct gyre_server_opts server_opts(void)
{
	static const struct gyre_method methods[] = {
		{ WORK, 0, "work", handle_work, .class_id = 0 },
		{ WORK_IDEMPOTENT, GYRE_METHOD_IDEMPOTENT, "work-idempotent", handle_work,
		  .class_id = 0 },
		{ HOLD, 0, "hold", handle_hold, .class_id = 0 },
		{ HOLD_IDEMPOTENT, GYRE_METHOD_IDEMPOTENT, "hold-idempotent", handle_hold,
		  .class_id = 0 },
		{ HOLD_OWN_MEMORY, GYRE_METHOD_OWN_MEMORY, "hold-own-memory", handle_hold,
		  .class_id = 0 },
		{ CUSTOM, 0, "custom", handle_custom, .class_id = 0 },
	};
	struct gyre_server_opts opts;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = COUNT_OF(methods);
	opts.max_payload = SERVER_PAYLOAD_MAX;
	opts.handshake_timeout_ns = patience();
	opts.manual_join = true;
	opts.key = suite_key();
	opts.link.frames_per_key = suite_frames_per_key();
	opts.admit = admit;
	opts.on_open = note_open;
	opts.on_close = note_close;
	return opts;
}

struct gyre_server_opts server_opts_with(uint32_t flags, gyre_handler_fn handler)
{
	struct gyre_server_opts opts = server_opts();
	struct gyre_method *methods = scratch(opts.method_count * sizeof(*methods));

	for (size_t i = 0; i < opts.method_count; i++) {
		methods[i] = opts.methods[i];
		methods[i].flags |= flags;
		methods[i].handler = handler ?: methods[i].handler;
	}
	opts.methods = methods;
	return opts;
}

void use_methods_by_flags(struct gyre_server_opts *opts, gyre_handler_fn handler)
{
	struct gyre_method *methods = scratch(FLAG_METHODS * sizeof(*methods));

	for (uint32_t flags = 0; flags < FLAG_METHODS; flags++)
		methods[flags] = (struct gyre_method){ flags, flags, text("flags-%u", flags),
						       handler, .class_id = 0 };
	opts->methods = methods;
	opts->method_count = FLAG_METHODS;
}

void server_close(struct server *server, uint64_t drain_ns)
{
	CHECK_OK(gyre_server_close(server->handle, drain_ns, note_done, server->finished));
	server->handle = NULL;
}

static void server_end(void *arg)
{
	struct server *server = arg;

	if (gyre_reactor_is_current(server->reactor))
		server_release(server);
	if (server->handle)
		server_close(server, 0);
	done_await(server->finished);
	AWAIT(server->closed == server->opened);
	CHECK_EQ(server->faults, 0);
}

const char *server_listen(struct server *server, const char *address)
{
	char *bound = scratch(GYRE_ADDRESS_MAX);

	CHECK_OK(gyre_server_listen(server->handle, address, bound));
	return bound;
}

struct server *server_start(struct gyre_reactor *reactor, const struct gyre_server_opts *opts,
			    const char *address)
{
	struct gyre_server_opts own = opts ? *opts : server_opts();
	struct server *server = scratch(sizeof(*server));

	own.arg = server;
	server->reactor = reactor;
	server->finished = done_new();
	CHECK_OK(gyre_server_create(gyre_reactor_runtime(reactor), &own, &server->handle));
	defer(server_end, server);
	if (own.manual_join)
		CHECK_OK(gyre_server_join(server->handle, reactor, NULL));
	CHECK_OK(gyre_server_listen(server->handle, address ? address : fresh_address(),
				    server->address));
	return server;
}

struct server *server_new(const struct gyre_server_opts *opts)
{
	return server_start(reactor_new(), opts, NULL);
}

const char *vacant_address(void)
{
	struct server *server = server_new(NULL);

	server_close(server, 0);
	done_await(server->finished);
	return server->address;
}

struct shard_query {
	struct server *server;
	struct gyre_shard_stats stats;
	int error;
};

static void query_shard(void *arg)
{
	struct shard_query *query = arg;

	query->error = gyre_shard_stats(query->server->handle, query->server->reactor,
					&query->stats, sizeof(query->stats));
}

struct gyre_shard_stats server_stats(struct server *server)
{
	struct shard_query query = { .server = server };

	gyre_reactor_post_wait(server->reactor, query_shard, &query);
	CHECK_OK(query.error);
	return query.stats;
}
