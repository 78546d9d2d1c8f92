/* SPDX-License-Identifier: BSD-3-Clause */

/* Silent sockets, and real links, that take all of a server's descriptors. */
#include "fixture.h"
#include "relay.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define FREE_DESCRIPTORS 40U
#define CROWD            80U

/* A process with two runtimes. No handshake times out there, so only making way frees a socket. */
struct cramped {
	const char *tcp, *shm; /* of one server */
	const char *elsewhere; /* of a server in the other runtime */
	const char *limit;
};

ROLE(serve_with_few_descriptors)
{
	struct gyre_server_opts opts = server_opts();
	struct gyre_opts runtime = runtime_opts(8 * MIB);

	sigterm_block();
	opts.handshake_timeout_ns = NEVER;
	opts.max_payload = 64 * KIB;

	struct server *server = server_new(&opts);
	struct server *other = server_start(reactor_in(runtime_new(&runtime)), &opts, NULL);
	const char *shm = server_listen(server, text("shm://cramped-%d", getpid()));
	unsigned limit = descriptor_count() + FREE_DESCRIPTORS;

	CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit, limit }));
	printf("%s\n%s\n%s\n%u\n", server->address, shm, other->address, limit);
	fflush(stdout);
	AWAIT(sigterm_pending());
}

static struct cramped cramped_new(void)
{
	struct child *child = child_start("serve_with_few_descriptors", NULL);
	struct cramped cramped;

	cramped.tcp = text("%s", child_line(child));
	cramped.shm = text("%s", child_line(child));
	cramped.elsewhere = text("%s", child_line(child));
	cramped.limit = text("%s", child_line(child));
	return cramped;
}

static bool is_hung_up(int fd)
{
	return poll(&(struct pollfd){ fd, POLLRDHUP, 0 }, 1, 0) == 1;
}

static void close_crowd(void *crowd)
{
	for (unsigned i = 0; i < CROWD; i++)
		close(((int *)crowd)[i]);
}

/* More sockets than the server can hold. Each sends so many bytes of a good connect request. */
static int *silent_crowd(const char *address, size_t length)
{
	static const uint8_t request[48] = { 'G', 'Y', 'R', 'E', 1, 0, 0xff, 0xff, 0xff, 0xff };
	int *crowd = scratch(CROWD * sizeof(int));

	for (unsigned i = 0; i < CROWD; i++) {
		crowd[i] = socket_to(port_of(address));
		send(crowd[i], request, length, MSG_NOSIGNAL);
	}
	defer(close_crowd, crowd);
	return crowd;
}

static void check_that_the_oldest_makes_way(size_t length)
{
	struct cramped cramped = cramped_new();
	struct client *earlier = client_up(client_new(cramped.tcp, NULL));
	int *crowd = silent_crowd(cramped.tcp, length);
	unsigned kept = 0;

	CHECK(round_trip(client_new(cramped.tcp, NULL), 64, 64));
	CHECK(is_hung_up(crowd[0]));
	for (unsigned i = 0; i < CROWD; i++)
		kept += !is_hung_up(crowd[i]);
	CHECK(kept > 0 || length == 48); /* a slow reactor frees late, and then more make way */
	CHECK(round_trip(earlier, 64, 64));
	CHECK_EQ(client_stats(earlier).reconnects, 0);
}

TEST(the_oldest_socket_that_sent_nothing_makes_way)
{
	check_that_the_oldest_makes_way(0);
}

TEST(the_oldest_socket_that_sent_only_its_connect_request_makes_way)
{
	check_that_the_oldest_makes_way(48);
}

TEST(silent_sockets_make_way_for_another_listener)
{
	struct cramped cramped = cramped_new();

	silent_crowd(cramped.tcp, 0);
	CHECK(round_trip(client_new(cramped.shm, NULL), 64, 64));
}

TEST(silent_sockets_make_way_for_another_runtime)
{
	struct cramped cramped = cramped_new();

	silent_crowd(cramped.tcp, 48);
	CHECK(round_trip(client_new(cramped.elsewhere, NULL), 64, 64));
}

/* The accept takes the last descriptor, and the link's memory needs one more. */
TEST(silent_sockets_make_way_for_a_links_memory)
{
	struct cramped cramped = cramped_new();
	int *crowd = silent_crowd(cramped.tcp, 0);

	AWAIT(is_hung_up(crowd[CROWD - 1]) || is_hung_up(crowd[0]));
	shutdown(crowd[0], SHUT_WR);
	AWAIT(is_hung_up(crowd[0]));
	CHECK(round_trip(client_new(cramped.shm, NULL), 64, 64));
}

TEST(a_server_that_is_full_of_real_links_keeps_them_and_names_its_limit)
{
	struct cramped cramped = cramped_new();
	struct gyre_reactor *reactor = reactor_new();
	struct client *first = client_up(client_open(reactor, cramped.tcp, NULL)), *last;

	do {
		last = client_open(reactor, cramped.tcp, NULL);
		AWAIT(last->state != GYRE_CHANNEL_CONNECTING);
	} while (last->state == GYRE_CHANNEL_UP);
	CHECK_EQ(last->error, -EMFILE);
	CHECK_SAYS(last->cause, "the server refused");
	CHECK_SAYS(last->cause, text("(ulimit -n) above %s", cramped.limit));

	const void *mark = clean_up_mark();

	CHECK_SAYS(client_down(client_open(reactor, cramped.shm, NULL))->cause, "ulimit -n");
	linger(300 * GYRE_MSEC); /* until the first link is old enough to count as silent */
	clean_up_to(mark);
	CHECK(round_trip(first, 64, 64));
	CHECK_EQ(client_stats(first).reconnects, 0);
	client_close(first, 0);
	CHECK(round_trip(last, 64, 64));
}

TEST(a_connection_that_the_server_never_accepted_is_not_blamed_on_the_mtu)
{
	struct gyre_channel_opts opts = channel_opts();
	struct child *child = child_server();
	const char *address = text("%s", child_line(child));

	child_signal(child, SIGSTOP);
	AWAIT(lines_with(text("/proc/%d/status", child->pid), "stopped"));
	opts.connect_timeout_ns = 200 * GYRE_MSEC * slowdown();

	struct client *client = client_down(client_new(address, &opts));

	CHECK_SAYS(client->cause, "did not accept");
	CHECK(!strstr(client->cause, "MTU"));
}
