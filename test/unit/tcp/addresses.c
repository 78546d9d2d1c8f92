/* SPDX-License-Identifier: BSD-3-Clause */

/* Host names, IPv6, and the traffic class. */
#include "fixture.h"

#include <netinet/in.h>
#include <sys/socket.h>

TEST(a_host_name_works_on_both_sides)
{
	struct server *named = server_start(reactor_new(), NULL, "tcp://localhost:0");
	struct server *numbered = server_new(NULL);

	CHECK(round_trip(client_new(named->address, NULL), 64, 64));
	CHECK(round_trip(client_new(text("tcp://localhost:%u", port_of(numbered->address)), NULL),
			 64, 64));
}

TEST(a_name_that_does_not_resolve_is_named)
{
	struct server *server = server_new(NULL);

	CHECK_LE(gyre_server_listen(server->handle, "tcp://no..name:0", NULL), -1);
	CHECK_SAYS(gyre_last_error(), "no..name");
	CHECK_SAYS(client_down(client_new("tcp://no..name:1", NULL))->cause, "no..name");
}

static bool has_ipv6_loopback(void)
{
	return access("/proc/net/if_inet6", R_OK) == 0 &&
	       lines_with("/proc/net/if_inet6", "00000000000000000000000000000001");
}

TEST(a_star_is_every_address_and_only_for_servers)
{
	struct server *server = server_start(reactor_new(), NULL, "tcp://*:0");
	uint16_t port = port_of(server->address);
	struct gyre_channel *channel;
	bool is_local;

	CHECK_SAYS(server->address, text("tcp://*:%u", port));
	CHECK(round_trip(client_new(text("tcp://127.0.0.2:%u", port), NULL), 64, 64));
	CHECK_SAYS(gyre_session_peer(server->session), "tcp://127.0.0.");
	if (has_ipv6_loopback()) {
		CHECK(round_trip(client_new(text("tcp://[::1]:%u", port), NULL), 64, 64));
		CHECK_SAYS(gyre_session_peer(server->session), "tcp://[::1]:");
	}
	CHECK_OK(gyre_address_is_local(server->address, &is_local));
	CHECK(!is_local);
	CHECK_REFUSED(gyre_channel_open(server->reactor, server->address, NULL, &channel), -EINVAL,
		      "only a server");
}

TEST(ipv6_works)
{
	if (!has_ipv6_loopback())
		SKIP("this machine has no IPv6 loopback");

	struct server *server = server_start(reactor_new(), NULL, "tcp://[::1]:0");

	CHECK_SAYS(server->address, "tcp://[::1]:");
	CHECK(round_trip(client_new(server->address, NULL), MIB, MIB));
	CHECK_SAYS(gyre_session_peer(server->session), "tcp://[::1]:");
}

static unsigned connected_sockets_of_class(int wanted)
{
	unsigned count = 0;

	for (int fd = -1; (fd = descriptor_after(fd)) >= 0;) {
		struct sockaddr_storage peer;
		int class = 0;

		count += !getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }) &&
			 !getsockopt(fd, IPPROTO_IP, IP_TOS, &class,
				     &(socklen_t){ sizeof(class) }) &&
			 class == wanted;
	}
	return count;
}

TEST(each_side_sets_its_own_traffic_class)
{
	struct gyre_server_opts server = server_opts();
	struct gyre_channel_opts channel = channel_opts();

	server.link.traffic_class = 26 << 2;
	channel.link.traffic_class = 10 << 2;
	pair_new(&server, &channel);
	CHECK_EQ(connected_sockets_of_class(26 << 2), 1);
	CHECK_EQ(connected_sockets_of_class(10 << 2), 1);
}
