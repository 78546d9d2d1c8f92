/* SPDX-License-Identifier: BSD-3-Clause */

/* A name server that is slow or silent, for TCP and for RDMA. */
#include "fixture.h"
#include "resolver.h"

static struct gyre_channel_opts impatient(void)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.connect_timeout_ns = 50 * GYRE_MSEC * slowdown();
	return opts;
}

static const char *address_of(const char *name, uint16_t port)
{
	return text("%.*s://%s:%u", (int)strcspn(test_address, ":"), test_address, name, port);
}

static const char *by_name(const struct server *server)
{
	return address_of(resolver.slow_name, port_of(server->address));
}

TEST(only_its_own_rail_waits_for_a_name)
{
	struct gyre_channel_opts opts = impatient();
	struct server *server = server_new(NULL);

	resolver_hold();
	client_new(by_name(server), NULL);
	AWAIT(resolver.waiting == 1);
	CHECK(round_trip(client_new(server->address, NULL), 64, 64));
	CHECK(round_trip(client_new(server_listen(server, address_of(QUICK_NAME, 0)), NULL), 64,
			 64));
	CHECK(round_trip(client_new(address_of(QUICK_NAME, port_of(server->address)), NULL), 64,
			 64));
	CHECK(round_trip(client_new(text("%s,%s", by_name(server), server->address), &opts), 64,
			 64));
}

/* More channels than a throttle lets through, and each of them runs out of time. */
TEST(a_slow_lookup_is_named_and_shared)
{
	struct gyre_channel_opts opts = impatient();
	struct gyre_reactor *reactor = reactor_new();
	struct server *server = server_new(NULL);
	struct client *clients[40];
	size_t count = rounds(COUNT_OF(clients));

	resolver_hold();
	for (size_t i = 0; i < count; i++) {
		clients[i] = client_open(reactor, by_name(server), &opts);
		AWAIT(resolver.waiting > 0);
	}
	for (size_t i = 0; i < count; i++) {
		CHECK_EQ(client_down(clients[i])->error, -EHOSTUNREACH);
		CHECK_SAYS(clients[i]->cause, text("lookup of host \"%s", resolver.slow_name));
	}
	linger(2 * opts.connect_timeout_ns);
	CHECK_EQ(resolver.waiting, 1);

	resolver_release(NULL);
	for (size_t i = 0; i < count; i++)
		CHECK(round_trip(clients[i], 64, 64));
}

TEST(a_channel_connects_though_each_lookup_outlasts_its_time_limit)
{
	struct gyre_channel_opts opts = impatient();
	struct server *server = server_new(NULL);

	resolver_delay(2 * opts.connect_timeout_ns);
	CHECK(round_trip(client_new(by_name(server), &opts), 64, 64));
}

TEST(runtimes_stop_without_their_lookups_which_do_not_pile_up)
{
	struct gyre_opts opts = runtime_opts(2 * MIB);
	struct gyre_channel_opts channel = impatient();

	resolver_hold();
	for (unsigned i = 0; i < 3; i++) {
		const void *mark = clean_up_mark();

		client_down(client_open(reactor_in(runtime_new(&opts)),
					address_of(resolver.slow_name, 1), &channel));
		AWAIT(resolver.waiting > 0);
		clean_up_to(mark);
	}
	CHECK_EQ(resolver.waiting, 1);
}

struct listening {
	struct server *server;
	const char *address;
	char bound[GYRE_ADDRESS_MAX];
};

static void listen_by_name(void *arg)
{
	struct listening *listening = arg;

	gyre_server_listen(listening->server->handle, listening->address, listening->bound);
}

TEST(only_its_caller_waits_for_a_listeners_name)
{
	struct listening *listening = scratch(sizeof(*listening));

	listening->server = server_new(NULL);
	resolver_hold();
	listening->address = address_of(resolver.slow_name, 0);

	struct thread *thread = thread_start(listen_by_name, listening);

	AWAIT(resolver.waiting == 1);
	CHECK(round_trip(client_new(listening->server->address, NULL), 64, 64));
	resolver_release(NULL);
	thread_join(thread);
	CHECK(round_trip(client_new(listening->bound, NULL), 64, 64));
}

/* It ends with the lookup under way, which no sanitizer may mind. */
ROLE(exit_during_a_lookup)
{
	resolver.slow_name = SLOW_PREFIX "exit.test";
	resolver.held = true;
	client_new(address_of(resolver.slow_name, 1), NULL);
	AWAIT(resolver.waiting == 1);
}

TEST(a_process_exits_without_its_lookups)
{
	CHECK_OK(child_await(child_start("exit_during_a_lookup", NULL)));
}
