/* SPDX-License-Identifier: BSD-3-Clause */

/* One name that leads to several servers. */
#include "fixture.h"

#include "../lookup/resolver.h"

TEST(a_channel_is_not_down_until_it_has_tried_every_address_of_a_name)
{
	struct server *server = server_start(reactor_new(), NULL, "tcp://127.0.0.3:0");
	const char *address = text("tcp://" NAME ":%u", port_of(server->address));

	resolver.hosts = 1U << 1 | 1U << 2 | 1U << 3;
	CHECK_EQ(client_up(client_new(address, NULL))->downs, 0);
	resolver.hosts = 1U << 1 | 1U << 2;
	CHECK_EQ(client_down(client_new(address, NULL))->error, -ECONNREFUSED);
}

struct named {
	struct server *first, *second;
	struct client *client;
};

/* The client has been with the first server, which has left, and has turned the second down. */
static struct named bereft_client(void)
{
	struct named named = { .first = server_new(NULL) };
	uint16_t port = port_of(named.first->address);

	named.second = server_start(reactor_new(), NULL, text("tcp://127.0.0.2:%u", port));
	resolver.hosts = 1U << 1;
	named.client = client_up(client_new(text("tcp://" NAME ":%u", port), NULL));
	resolver.hosts = 1U << 1 | 1U << 2;
	server_close(named.first, NEVER);
	AWAIT(named.client->error == -ENOTUNIQ);
	CHECK_SAYS(named.client->cause, "lead to different servers");
	CHECK_EQ(named.second->opened, 0);
	return named;
}

TEST(a_restart_behind_a_name_is_not_mistaken_for_its_other_server)
{
	struct named named = bereft_client();
	struct server *successor = server_start(reactor_new(), NULL, named.first->address);

	CHECK(round_trip(named.client, 64, 64));
	CHECK_EQ(successor->runs, 1);
	CHECK_EQ(named.second->opened, 0);
}

TEST(a_channel_follows_a_name_that_its_server_has_left)
{
	struct named named = bereft_client();

	resolver.hosts = 1U << 2;
	CHECK(round_trip(named.client, 64, 64));
	CHECK_EQ(named.second->runs, 1);
}
