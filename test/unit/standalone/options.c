/* SPDX-License-Identifier: BSD-3-Clause */

/* Defaults, and bad options and addresses, each of which gets an error that names it. */
#include "fixture.h"

/* Sets one field of good options to a bad value. */
#define CHECK_BAD(good, try, field, value)                                                         \
	do {                                                                                       \
		typeof(good) bad = good;                                                           \
		bad.field = value;                                                                 \
		CHECK_REFUSED(try(&bad), -EINVAL, last_name(#field));                              \
	} while (0)

static const char *last_name(const char *field)
{
	const char *dot = strrchr(field, '.');

	return dot ? dot + 1 : field;
}

static int try_runtime(const struct gyre_opts *opts)
{
	struct gyre *gyre;

	return gyre_start(opts, &gyre);
}

static int try_server(const struct gyre_server_opts *opts)
{
	struct gyre_server *server;

	return gyre_server_create(shared_runtime(), opts, &server);
}

static int try_channel(const struct gyre_channel_opts *opts)
{
	struct gyre_channel *channel;

	return gyre_channel_open(reactor_thread(0), fresh_address(), opts, &channel);
}

TEST(the_defaults_are_those_that_the_headers_state)
{
	struct gyre_opts runtime;
	struct gyre_server_opts server;
	struct gyre_channel_opts channel;

	gyre_opts_init(&runtime, sizeof(runtime));
	CHECK(!runtime.cores && runtime.pool_bytes == 64 * MIB && runtime.small_percent == 25);
	CHECK(runtime.eager_bytes == 4 * KIB && runtime.receive_budget == 256);
	CHECK(runtime.relaxed_ordering);
	CHECK(runtime.reactor.mode == GYRE_MODE_POLL && runtime.reactor.messages == 4096);
	CHECK_EQ(runtime.reactor.spin_ns, 25 * GYRE_USEC);

	gyre_server_opts_init(&server, sizeof(server));
	CHECK(server.depth == 256 && server.max_requests == 1024 && server.max_sessions == 16384);
	CHECK(server.max_handshakes == 1024 && server.handshake_timeout_ns == 5 * GYRE_SEC);
	CHECK(server.session_timeout_ns == 60 * GYRE_SEC && server.link.traffic_class == -1);

	gyre_channel_opts_init(&channel, sizeof(channel));
	CHECK(channel.depth == 64 && channel.shard == GYRE_SHARD_ANY && !channel.checksum);
	CHECK(channel.timeout_ns == 10 * GYRE_SEC && channel.grace_ns == GYRE_SEC);
	CHECK(channel.heartbeat_ns == 100 * GYRE_MSEC && channel.backoff_max_ns == 500 * GYRE_MSEC);
	CHECK(channel.connect_timeout_ns == 3 * GYRE_SEC && channel.link.ack_timeout == 15);
}

TEST(options_of_an_older_smaller_size_get_defaults_for_the_rest)
{
	struct gyre_opts opts;

	memset(&opts, 0xff, sizeof(opts));
	gyre_opts_init(&opts, offsetof(struct gyre_opts, eager_bytes));
	CHECK_EQ(opts.eager_bytes, UINT32_MAX);
	opts.cores = "";
	opts.pool_bytes = 2 * MIB;
	CHECK_EQ(pool_stats(runtime_new(&opts)).small.buffer_bytes, 8 * KIB);
}

TEST(options_are_copied_with_all_that_they_point_to)
{
	struct gyre_method method = { WORK, 0, text("work"), handle_work, .class_id = 0 };
	struct gyre_server_opts server_options = server_opts();
	struct gyre_channel_opts channel_options = channel_opts();
	char secret[GYRE_KEY_BYTES] = "secret";

	server_options.methods = &method;
	server_options.method_count = 1;
	server_options.key = channel_options.key = server_options.greeting = secret;
	server_options.greeting_len = sizeof(secret);

	struct server *server = server_new(&server_options);
	char *address = (char *)text("%s", server->address);
	struct client *client = client_new(address, &channel_options);

	memset(&method, 0, sizeof(method));
	memset(secret, 0, sizeof(secret));
	*address = '\0';
	CHECK(round_trip(client, 64, 64));
	CHECK_SAYS(client->greeting, "secret");
}

TEST(a_bad_runtime_option_is_named)
{
	static const char *const lists[] = {
		"x", "0,", ",0", "1-0", "-1", "0-", "0 1", "4294967296"
	};
	struct gyre_opts good = runtime_opts(2 * MIB);

	CHECK_BAD(good, try_runtime, size, 0);
	CHECK_BAD(good, try_runtime, pool_bytes, 2 * MIB - 1);
	CHECK_BAD(good, try_runtime, small_percent, 4);
	CHECK_BAD(good, try_runtime, small_percent, 96);
	CHECK_BAD(good, try_runtime, hugepages, GYRE_HUGEPAGES_NEVER + 1);
	CHECK_BAD(good, try_runtime, eager_bytes, 0);
	CHECK_BAD(good, try_runtime, eager_bytes, 4 * KIB + 1);
	CHECK_BAD(good, try_runtime, eager_bytes, 68 * KIB);
	good.cores = text("%d", allowed_core(0));
	CHECK_BAD(good, try_runtime, reactor.mode, GYRE_MODE_ADAPTIVE + 1);
	CHECK_BAD(good, try_runtime, reactor.messages, 0);
	for (size_t i = 0; i < COUNT_OF(lists); i++) {
		good.cores = lists[i];
		CHECK_REFUSED(try_runtime(&good), -EINVAL, lists[i]);
	}
}

TEST(a_pool_that_no_machine_has_is_refused)
{
	struct gyre_opts opts = runtime_opts(SIZE_MAX);
	int error = try_runtime(&opts);

	CHECK(error == -ENOMEM || error == -EINVAL);
	CHECK_SAYS(gyre_last_error(), "pool");
}

TEST(a_bad_server_option_is_named)
{
	struct gyre_server_opts good = server_opts();

	good.greeting = scratch(GYRE_GREETING_MAX + 1);
	CHECK_BAD(good, try_server, max_payload, GYRE_PAYLOAD_MAX + (size_t)1);
	CHECK_BAD(good, try_server, depth, 0);
	CHECK_BAD(good, try_server, depth, GYRE_DEPTH_MAX + 1);
	CHECK_BAD(good, try_server, max_requests, 0);
	CHECK_BAD(good, try_server, max_sessions, 0);
	CHECK_BAD(good, try_server, max_handshakes, 0);
	CHECK_BAD(good, try_server, session_timeout_ns, 0);
	CHECK_BAD(good, try_server, greeting_len, GYRE_GREETING_MAX + 1);
	CHECK_BAD(good, try_server, link.ack_timeout, 32);
	good.link.reserved[2] = 1;
	CHECK_REFUSED(try_server(&good), -EINVAL, "later Gyre");
}

TEST(a_bad_method_is_refused)
{
	const struct gyre_method first = { 7, 0, "good", handle_work, .class_id = 0 };
	const struct gyre_method seconds[] = {
		{ 7, 0, "same number", handle_work, .class_id = 0 },
		{ GYRE_METHODS, 0, "high number", handle_work, .class_id = 0 },
		{ GYRE_METHOD_PING, 0, "reserved number", handle_work, .class_id = 0 },
		{ 8, 1U << 31, "unknown flag", handle_work, .class_id = 0 },
		{ 8, 0, "no handler", NULL, .class_id = 0 },
		{ 8, 0, "high class", handle_work, .class_id = GYRE_CLASSES },
	};
	struct gyre_server_opts opts = server_opts();

	for (size_t i = 0; i < COUNT_OF(seconds); i++) {
		struct gyre_method table[] = { first, seconds[i] };

		opts.methods = table;
		opts.method_count = COUNT_OF(table);
		CHECK_REFUSED(try_server(&opts), -EINVAL, text("%u", seconds[i].number));
	}
}

TEST(a_method_that_sets_a_member_of_a_later_gyre_is_refused)
{
	struct gyre_method method = { .handler = handle_work };
	struct gyre_server_opts opts = server_opts();

	method.reserved[COUNT_OF(method.reserved) - 1] = 1;
	opts.methods = &method;
	opts.method_count = 1;
	CHECK_REFUSED(try_server(&opts), -EINVAL, "later Gyre");
}

TEST(the_payload_limit_follows_the_pool)
{
	struct gyre_opts small = runtime_opts(4 * MIB);
	struct gyre_server_opts opts = server_opts();

	opts.max_payload = GYRE_PAYLOAD_MAX;
	CHECK_REFUSED(try_server(&opts), -ENOMEM, "pool");

	opts.max_payload = 0;

	struct client *roomy = pair_new(&opts, NULL).client;
	struct server *tight = server_start(reactor_in(runtime_new(&small)), &opts, NULL);
	struct client *client = client_up(client_new(tight->address, NULL));

	CHECK_EQ(client_stats(roomy).max_payload, 16 * MIB);
	CHECK(round_trip(roomy, 16 * MIB, 16 * MIB));
	CHECK_LE(client_stats(client).max_payload, 3 * MIB / 2);
	CHECK(round_trip(client, client_stats(client).max_payload, 0));
}

/* The pool_bytes that a text asks for. */
static size_t advised_pool(const char *advice)
{
	const char *at = strstr(advice, "raise pool_bytes to ");

	CHECK(at);
	return strtoul(at + strlen("raise pool_bytes to "), NULL, 10) * MIB;
}

static size_t max_payload_in(size_t pool_bytes, const struct gyre_server_opts *opts)
{
	struct gyre_opts runtime = runtime_opts(pool_bytes);
	struct server *server = server_start(reactor_in(runtime_new(&runtime)), opts, NULL);

	return client_stats(client_up(client_new(server->address, NULL))).max_payload;
}

TEST(a_payload_limit_that_shrinks_is_logged_with_the_pool_that_would_do)
{
	const struct gyre_method methods[] = { { 1, .handler = handle_work },
					       { 2, .handler = handle_work, .class_id = 1 } };
	struct gyre_server_opts opts = server_opts();

	opts.methods = methods;
	opts.method_count = COUNT_OF(methods);
	opts.max_payload = 0;
	CHECK_EQ(max_payload_in(86 * MIB, &opts), 16 * MIB);
	CHECK_EQ(logged("max_payload"), 0);
	CHECK_EQ(max_payload_in(64 * MIB, &opts), 12 * MIB);
	CHECK_EQ(logged("max_payload is 12582912 bytes"), 1);
	CHECK_EQ(logged("raise pool_bytes to 86 MiB"), 1);
	CHECK_LE(max_payload_in(85 * MIB, &opts), 16 * MIB - 1);
}

TEST(a_payload_limit_that_does_not_fit_names_a_pool_that_does)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_payload = 50 * MIB;
	CHECK_EQ(try_server(&opts), -ENOMEM);
	CHECK_EQ(max_payload_in(advised_pool(gyre_last_error()), &opts), 50 * MIB);
}

TEST(a_pool_without_large_buffers_names_a_size_that_has_some)
{
	struct gyre_opts opts = runtime_opts(2 * MIB);

	opts.small_percent = 95;
	CHECK_EQ(try_runtime(&opts), -EINVAL);
	opts.pool_bytes = advised_pool(gyre_last_error());
	CHECK_EQ(opts.pool_bytes, 3 * MIB);
	CHECK_OK(try_runtime(&opts));
}

TEST(a_bad_channel_option_is_named)
{
	struct gyre_channel_opts good = channel_opts();

	good.greeting = scratch(GYRE_GREETING_MAX + 1);
	CHECK_BAD(good, try_channel, depth, 0);
	CHECK_BAD(good, try_channel, depth, GYRE_DEPTH_MAX + 1);
	CHECK_BAD(good, try_channel, shard, -2);
	CHECK_BAD(good, try_channel, timeout_ns, 0);
	CHECK_BAD(good, try_channel, timeout_ns, GYRE_TIMEOUT_MAX + 1);
	CHECK_BAD(good, try_channel, greeting_len, GYRE_GREETING_MAX + 1);
	CHECK_BAD(good, try_channel, link.traffic_class, 256);
	CHECK_BAD(good, try_channel, link.ack_timeout, 0);
}

TEST(a_bad_address_is_quoted)
{
	static const char *const addresses[] = {
		"",
		"127.0.0.1:0",
		"udp://127.0.0.1:0",
		"tcp://",
		"tcp://127.0.0.1",
		"tcp://127.0.0.1:",
		"tcp://127.0.0.1:65536",
		"tcp://127.0.0.1:-1",
		"tcp://127.0.0.1:0x",
		"tcp://::1:0",
		"tcp://[::1:0",
		"rdma://[::1]",
		"shm://",
		"%s%n://x",
	};
	struct server *server = server_new(NULL);
	struct gyre_channel *channel;

	for (size_t i = 0; i < COUNT_OF(addresses); i++) {
		CHECK_REFUSED(gyre_server_listen(server->handle, addresses[i], NULL), -EINVAL,
			      addresses[i]);
		CHECK_REFUSED(gyre_channel_open(server->reactor, addresses[i], NULL, &channel),
			      -EINVAL, addresses[i]);
	}
}

TEST(a_list_of_rails_has_limits)
{
	struct server *server = server_new(NULL);
	const char *rails = server->address;
	struct gyre_channel *channel;

	for (unsigned i = 1; i < GYRE_RAILS_MAX; i++)
		rails = text("%s,%s", rails, server->address);
	CHECK(round_trip(client_new(rails, NULL), 64, 64));

	const char *bad[] = { text("%s,%s", rails, server->address), text("%s,", server->address),
			      text("shm://%0*d", (int)GYRE_ADDRESS_MAX, 0) };

	for (size_t i = 0; i < COUNT_OF(bad); i++)
		CHECK_EQ(gyre_channel_open(server->reactor, bad[i], NULL, &channel), -EINVAL);
}
