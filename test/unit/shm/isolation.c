/* SPDX-License-Identifier: BSD-3-Clause */

/* What only shared memory must do: keep to one user, leave nothing, and trust no peer. */
#include "fixture.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#define REGION "memfd:gyre-link"

/* The abstract socket whose name ends in that of the address. */
static struct sockaddr_un socket_of(const char *address, socklen_t *length)
{
	const char *ending = text("%s\n", strrchr(address, '/') + 1);
	FILE *sockets = fopen("/proc/net/unix", "re");
	struct sockaddr_un found = { .sun_family = AF_UNIX };
	char line[KIB] = "";

	CHECK(sockets);
	while (!strstr(line, ending))
		CHECK(fgets(line, sizeof(line), sockets));
	fclose(sockets);

	const char *name = strchr(line, '@');
	size_t bytes = strlen(name) - 1;

	memcpy(found.sun_path + 1, name + 1, bytes - 1);
	*length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + bytes);
	return found;
}

/* First through Gyre, and then straight to the socket, which the kernel lets anybody reach. */
ROLE(call_as_another_user)
{
	socklen_t length;
	struct sockaddr_un name = socket_of(args[0], &length);
	char bytes[KIB] = { 0 };

	become_ordinary_user();
	client_down(client_new(args[0], NULL));

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

	CHECK_OK(connect(fd, (struct sockaddr *)&name, length));
	CHECK_EQ(send(fd, bytes, sizeof(bytes), MSG_NOSIGNAL), sizeof(bytes));
	AWAIT(recv(fd, bytes, sizeof(bytes), 0) > 0);
	CHECK(memmem(bytes, sizeof(bytes), "one user", 8));
}

ROLE(serve_as_another_user)
{
	become_ordinary_user();
	puts(server_new(NULL)->address);
	for (;;)
		step();
}

TEST(another_users_client_gets_no_link)
{
	if (geteuid() != 0)
		SKIP("only root can be two users");

	struct server *server = server_new(NULL);

	CHECK_OK(child_await(child_start("call_as_another_user", server->address)));
	CHECK_EQ(server->opened, 0);
}

TEST(another_users_server_gets_no_link)
{
	if (geteuid() != 0)
		SKIP("only root can be two users");

	struct client *client =
		client_new(child_line(child_start("serve_as_another_user", NULL)), NULL);

	CHECK_EQ(client_down(client)->error, -ECONNREFUSED);
	CHECK_EQ(client->ups, 0);
}

TEST(a_killed_server_leaves_nothing_behind)
{
	struct child *victim = child_server();
	const char *address = child_line(victim);
	const char *name = strrchr(address, '/') + 1;
	const char *maps = text("/proc/%d/maps", victim->pid);
	struct client *client = client_new(address, NULL);

	/* Neither the region nor the socket has a name in a file system. */
	CHECK(round_trip(client, MIB, MIB));
	CHECK_GE(lines_with(maps, REGION), 1);
	CHECK_EQ(lines_with(maps, "/dev/shm/") + lines_with(maps, "/SYSV"), 0);
	CHECK_GE(lines_with("/proc/net/unix", name), 1);

	child_kill(victim);
	client_down(client);
	AWAIT(!lines_with("/proc/self/maps", REGION) && !lines_with("/proc/net/unix", name));
	server_start(reactor_new(), NULL, address);
	CHECK(round_trip(client, 64, 64));
}

/* A mapping of a link's region in this process, other than one of the file `except`. */
struct region {
	uint8_t *start;
	size_t length;
	unsigned long inode;
};

static struct region find_region(unsigned long except)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	struct region region = { 0 };
	char line[KIB];

	CHECK(maps);
	while (!region.length && fgets(line, sizeof(line), maps)) {
		char *field;
		uintptr_t start = strtoul(line, &field, 16);
		uintptr_t end = strtoul(field + 1, &field, 16);
		unsigned long inode = strtoul(strchr(strchr(field, ':'), ' '), NULL, 10);

		if (strstr(line, REGION) && inode != except)
			region = (struct region){ (uint8_t *)start, end - start, inode };
	}
	fclose(maps);
	CHECK(region.length);
	return region;
}

static size_t resident_bytes(struct region region)
{
	size_t page = (size_t)getpagesize(), bytes = 0;
	unsigned char *resident = scratch(region.length / page + 1);

	CHECK_OK(mincore(region.start, region.length, resident));
	for (size_t i = 0; i < region.length / page; i++)
		bytes += resident[i] & 1 ? page : 0;
	return bytes;
}

/* Each burst takes 200 KiB of the two rings together. */
TEST(a_link_that_was_idle_uses_the_same_pages_again)
{
	struct pair pair = pair_new(NULL, NULL);

	for (unsigned burst = 0; burst < 2; burst++) {
		linger(burst * (250 * GYRE_MSEC));
		for (unsigned i = 0; i < 24; i++)
			CHECK(round_trip(pair.client, 4 * KIB, 4 * KIB));
	}
	CHECK_LE(resident_bytes(find_region(0)), 350 * KIB);
}

#define CROWD 12U /* links on one reactor: so many that it stops polling the quiet ones */

static void ask_briefly(void *client)
{
	ask(client, WORK, 400, 0);
}

/* Once the links have been idle for long, answers the oldest call of each. */
static void answer_after_a_pause(struct server *server)
{
	linger(250 * GYRE_MSEC);
	for (unsigned i = 0; i < CROWD; i++)
		server_answer(server, server_take(server));
}

/* The first pause takes the ring back to its start. After the second, that start is unread. */
TEST(a_link_that_was_idle_overwrites_no_frame_that_its_peer_has_yet_to_read)
{
	struct server *server = server_new(NULL);
	struct gyre_reactor *reactor = reactor_new();
	struct gyre_channel_opts opts = channel_opts();
	struct client *clients[CROWD];

	opts.heartbeat_ns = 0;
	for (unsigned i = 0; i < CROWD; i++)
		clients[i] = client_up(client_open(reactor, server->address, &opts));
	for (unsigned i = 0; i < 2 * CROWD; i++) {
		ask(clients[i % CROWD], HOLD, 0, 0);
		AWAIT(server->held_count > i);
	}
	answer_after_a_pause(server);
	linger(10 * GYRE_MSEC);
	answer_after_a_pause(server);
	gyre_reactor_poll(server->reactor);

	struct call *unread = ask(clients[0], WORK, 4 * KIB, 0);

	/* Each turn writes a call before it looks for quiet links, and sends it only afterwards. */
	CHECK_OK(gyre_reactor_set_mode(reactor, GYRE_MODE_POLL));
	for (unsigned turn = 0; turn < 5; turn++) {
		CHECK_OK(gyre_reactor_post(NULL, reactor, ask_briefly, clients[0]));
		gyre_reactor_poll(reactor);
		usleep(2000);
	}
	CHECK(call_succeeds(unread));
	CHECK(round_trip(clients[0], 4 * KIB, 0));
	CHECK_EQ(client_stats(clients[0]).reconnects, 0);
}

/* Every fourth round covers it all. The others change some of the words that are in use. */
static void scribble(struct region region, uint64_t round)
{
	static const uint32_t extremes[] = { 0, 1, INT32_MAX, UINT32_MAX };
	uint32_t *words = (uint32_t *)region.start;
	uint64_t random = round;

	if (round % 4 == 0) {
		pattern_fill_flat(region.start, region.length, round);
		return;
	}
	for (size_t i = 0; i < region.length / sizeof(*words); i++) {
		if (!words[i] || random_next(&random) % 8)
			continue;
		if (round % 4 == 1)
			words[i] ^= 1U << random_next(&random) % 32;
		else
			words[i] = round % 4 == 2 ? random_next(&random)
						  : extremes[random_next(&random) % 4];
	}
}

/* Both ends of the victim's link are in this process, so both must withstand it. */
TEST(a_peer_that_scribbles_over_its_region_ends_only_its_own_link)
{
	struct pair pair = pair_new(NULL, NULL);
	unsigned long own = find_region(0).inode;
	struct load *bystander =
		load_start(pair.client, (struct load_opts){ WORK_IDEMPOTENT, 2, 9 * KIB, 9 * KIB });
	struct gyre_channel_opts opts = channel_opts();
	uint64_t links_ended = 0;

	opts.grace_ns = opts.heartbeat_ns = GYRE_MSEC / 2;
	pair.server->custom = handle_work;
	pair.server->released = true;
	for (unsigned round = 0; round < (SANITIZED ? 16 : 64); round++) {
		const void *mark = clean_up_mark();
		struct client *victim =
			client_open(pair.client->reactor, pair.server->address, &opts);

		client_up(victim);
		ask_many(victim, 8, WORK_IDEMPOTENT, 0, 0);
		ask(victim, WORK_IDEMPOTENT, 9 * KIB, 9 * KIB);
		for (unsigned i = 0; i <= round / 4 % 4; i++)
			step();
		scribble(find_region(own), round);
		load_advance(bystander, 16);
		if (round % 4 == 0) {
			/* The link ends only if a frame was in a ring just then. */
			CHECK_OK(call_await(ask(victim, WORK_IDEMPOTENT, 0, 0))->error);
			links_ended += client_stats(victim).reconnects;
		}
		clean_up_to(mark);
		AWAIT(lines_with("/proc/self/maps", REGION) == 2);
	}
	CHECK(links_ended > 0);
	CHECK_EQ(load_stop(bystander), 0);
	CHECK_EQ(client_stats(pair.client).reconnects, 0);
	pair.server->faults = 0; /* the victims' payloads were damaged */
}

int main(int argc, char **argv)
{
	return run_tests("shm://gyre-test", argc, argv);
}
