/* SPDX-License-Identifier: BSD-3-Clause */

/* Connections that are not Gyre's, and a process with no descriptor to spare. */
#include "fixture.h"
#include "relay.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>

static bool is_hung_up(int fd)
{
	char bytes[KIB];
	ssize_t count = recv(fd, bytes, sizeof(bytes), 0);

	return count == 0 || (count < 0 && errno != EAGAIN);
}

static void check_undisturbed(struct pair pair)
{
	CHECK(round_trip(pair.client, 64, 64));
	CHECK_EQ(client_stats(pair.client).reconnects, 0);
}

TEST(a_client_that_says_nothing_is_hung_up_on)
{
	struct gyre_server_opts opts = server_opts();

	opts.handshake_timeout_ns = 100 * GYRE_MSEC;

	struct pair pair = pair_new(&opts, NULL);
	int mute = socket_to(port_of(pair.server->address));

	check_undisturbed(pair);
	AWAIT(is_hung_up(mute));
	close(mute);
	check_undisturbed(pair);
}

TEST(bytes_that_are_not_gyres_cost_only_their_own_link)
{
	static const char request[] = "GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n";
	struct gyre_server_opts opts = server_opts();
	uint8_t junk[4][4 * KIB] = { 0 };

	opts.handshake_timeout_ns = NEVER;
	memset(junk[1], 0xff, sizeof(junk[1]));
	memcpy(junk[2], request, sizeof(request));
	pattern_fill_flat(junk[3], sizeof(junk[3]), 1);

	struct pair pair = pair_new(&opts, NULL);

	for (size_t i = 0; i < COUNT_OF(junk); i++) {
		int stranger = socket_to(port_of(pair.server->address));

		CHECK_EQ(send(stranger, junk[i], sizeof(junk[i]), MSG_NOSIGNAL), sizeof(junk[i]));
		AWAIT(is_hung_up(stranger));
		close(stranger);
		check_undisturbed(pair);
	}
	CHECK_EQ(pair.server->opened, 1);
}

TEST(connections_that_end_at_once_leave_nothing_behind)
{
	struct pair pair = pair_new(NULL, NULL);
	unsigned descriptors = descriptor_count();

	for (unsigned i = 0; i < 50; i++) {
		int fd = socket_to(port_of(pair.server->address));

		if (i % 2)
			socket_reset(fd);
		else
			close(fd);
	}

	const void *mark = clean_up_mark();

	client_up(client_open(pair.client->reactor, pair.server->address, NULL));
	clean_up_to(mark);
	AWAIT(descriptor_count() == descriptors);
	check_undisturbed(pair);
}

/*
 * Each round flips a bit at another place in what one side says first. One of them makes the client
 * speak a version that the server does not; if that one times out, the rounds start over.
 */
TEST(a_damaged_handshake_or_header_costs_only_its_own_link)
{
	struct gyre_channel_opts channel = channel_opts();

	channel.connect_timeout_ns = 100 * GYRE_MSEC;
	channel.unchecked_tcp = true;

	struct pair pair = pair_new(NULL, NULL);
	struct relay *relay = relay_new(pair.server);
	bool named_versions = false;

	for (size_t i = 0; i < 256 || (!named_versions && i < 1024); i++) {
		const void *mark = clean_up_mark();
		struct client *victim = client_open(pair.client->reactor, relay->address, &channel);

		relay->flip_at[i % 2] = relay->position[i % 2] + i % 256 / 2;
		AWAIT(victim->state != GYRE_CHANNEL_CONNECTING);
		named_versions |=
			strstr(victim->cause, "versions 65 to 1 and the server 1 to 1") != NULL;
		check_undisturbed(pair);
		clean_up_to(mark);
	}
	CHECK(named_versions);
}

/* Has a client resume its session through a relay, and sends the same bytes on a new socket. */
static int replay_a_resume(struct server *server, struct relay *relay, struct client *owner)
{
	CHECK(round_trip(owner, 64, 64));
	relay->reset_at[TO_SERVER] = relay->position[TO_SERVER];
	relay->taped = 0;
	CHECK(round_trip(owner, 64, 64));
	CHECK_EQ(client_stats(owner).reconnects, 1);

	int stranger = socket_to(port_of(server->address));

	CHECK_EQ(send(stranger, relay->tape, relay->taped, MSG_NOSIGNAL), relay->taped);
	return stranger;
}

static void check_still_owned(struct client *owner)
{
	CHECK(round_trip(owner, 64, 64));
	CHECK_EQ(client_stats(owner).reconnects, 1);
	CHECK_EQ(owner->sessions, 1);
}

TEST(a_replayed_handshake_gets_a_session_of_its_own_and_not_the_owners)
{
	struct server *server = server_new(NULL);
	struct relay *relay = relay_new(server);
	struct client *owner = client_new(relay->address, NULL);
	int stranger = replay_a_resume(server, relay, owner);

	AWAIT(server->opened == 2);
	check_still_owned(owner);
	close(stranger);
}

TEST(a_replayed_handshake_does_not_prove_the_key)
{
	static const uint8_t key[GYRE_KEY_BYTES] = { 1, 2, 3 };
	struct gyre_server_opts keyed_server = server_opts();
	struct gyre_channel_opts keyed_channel = channel_opts();

	keyed_server.key = keyed_channel.key = key;
	keyed_server.handshake_timeout_ns = 2 * GYRE_SEC;

	struct server *server = server_new(&keyed_server);
	struct relay *relay = relay_new(server);
	struct client *owner =
		client_open(reactor_in(threaded_runtime()), relay->address, &keyed_channel);
	int stranger = replay_a_resume(server, relay, owner);

	AWAIT(is_hung_up(stranger) || server->opened > 1);
	CHECK_EQ(server->opened, 1);
	check_still_owned(owner);
	close(stranger);
}

static void restore_limit(void *limit)
{
	CHECK_OK(setrlimit(RLIMIT_NOFILE, limit));
}

/* Lowers the limit to the lowest free descriptor, until the test's next clean-up. */
static void run_out_of_descriptors(void)
{
	struct rlimit *limit = scratch(sizeof(*limit));
	int lowest_free = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);

	close(lowest_free);
	CHECK_OK(getrlimit(RLIMIT_NOFILE, limit));
	CHECK_OK(
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)lowest_free, limit->rlim_max }));
	defer(restore_limit, limit);
}

TEST(running_out_of_descriptors_costs_only_new_links)
{
	struct pair pair = pair_new(NULL, NULL);
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port_of(pair.server->address)),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int caller = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const void *mark = clean_up_mark();

	run_out_of_descriptors();
	CHECK_OK(connect(caller, (struct sockaddr *)&address, sizeof(address)));
	AWAIT(logged(strerror(EMFILE)));

	struct client *unlucky = client_open(pair.client->reactor, pair.server->address, NULL);

	CHECK_EQ(client_down(unlucky)->error, -EMFILE);
	check_undisturbed(pair);
	CHECK_LE(logged(strerror(EMFILE)), 8);

	clean_up_to(mark);
	close(caller);
	CHECK(round_trip(client_new(pair.server->address, NULL), 64, 64));
}
