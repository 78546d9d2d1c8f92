/* SPDX-License-Identifier: BSD-3-Clause */

/* Rails that name their source. test/perf/rails has those that need more than one interface. */
#include "fixture.h"

/* Checks that the server sees a channel with that source come from `peer`. */
static void check_comes_from(const char *listen, const char *source, const char *peer)
{
	struct server *server = server_start(reactor_new(), NULL, listen);

	server->barred = peer;

	struct client *client =
		client_down(client_new(text("%s@%s", server->address, source), NULL));

	CHECK_EQ(client->error, -EACCES);
	server->barred = NULL;
	CHECK(round_trip(client_up(client), KIB, KIB));
	CHECK_SAYS(client->rail, text("@%s", source));
}

TEST(a_link_leaves_from_its_source)
{
	check_comes_from("tcp://127.0.0.1:0", "127.0.0.7", "tcp://127.0.0.7:");
	check_comes_from("tcp://127.0.0.1:0", "127.0.0.8%lo", "tcp://127.0.0.8:");
	check_comes_from("tcp://127.0.0.1:0", "lo", "tcp://127.0.0.1:");
}

TEST(a_source_that_is_absent_is_a_rail_that_is_down)
{
	static const struct {
		const char *source;
		int error;
		const char *cause;
	} cases[] = {
		{ "absent0", -ENODEV, "absent0 is no device of this host" },
		{ "203.0.113.77", -EADDRNOTAVAIL, "no address of this host" },
		{ "203.0.113.77%lo", -EADDRNOTAVAIL, "no address of lo" },
	};
	struct server *server = server_new(NULL);

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct client *client = client_down(
			client_new(text("%s@%s", server->address, cases[i].source), NULL));

		CHECK_EQ(client->error, cases[i].error);
		CHECK_SAYS(client->cause, cases[i].cause);
	}
	CHECK_EQ(server->opened, 0);

	struct client *client =
		client_new(text("%s@absent0,%s@lo", server->address, server->address), NULL);

	CHECK_EQ(client_stats(client_up(client)).rail, 1);
}

TEST(a_malformed_source_is_refused)
{
	static const char *const cases[][2] = {
		{ "tcp://127.0.0.1:1@", "is empty" },
		{ "tcp://127.0.0.1:1@127.0.0.256", "no valid IP address" },
		{ "tcp://127.0.0.1:1@127.0.0.1:5", "has a port" },
		{ "tcp://127.0.0.1:1@127.0.0.1/8", "a prefix" },
		{ "tcp://[::1]:1@[::1", "no valid IP address" },
		{ "tcp://127.0.0.1:1@0.0.0.0", "wildcard" },
		{ "tcp://127.0.0.1:1@[::1]", "IP version" },
		{ "tcp://[::1]:1@127.0.0.1", "IP version" },
		{ "tcp://127.0.0.1:1@lo@lo", "neither" },
		{ "tcp://127.0.0.1:1@127.0.0.1%", "neither" },
		{ "tcp://127.0.0.1:1@sixteen-letters-", "too long" },
		{ "tcp://127.0.0.1:1@lo/1", "only an RDMA device" },
		{ "rdma://127.0.0.1:1@mlx5_0/0", "from 1 to 255" },
		{ "rdma://127.0.0.1:1@mlx5_0/1x", "from 1 to 255" },
		{ "tcp://lo@127.0.0.1:1", "no port" },
	};
	struct server *server = server_new(NULL);
	struct gyre_channel *channel;

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		CHECK_REFUSED(gyre_channel_open(server->reactor, cases[i][0], NULL, &channel),
			      -EINVAL, cases[i][1]);
	CHECK_REFUSED(gyre_server_listen(server->handle, "tcp://127.0.0.1:0@lo", NULL), -EINVAL,
		      "only a client's");
}
