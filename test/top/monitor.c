/* SPDX-License-Identifier: BSD-3-Clause */

/* The library's monitor, through its socket: slices, stalled reactors and unruly readers. */
#include "fixture.h"

#include <fcntl.h>
#include <jansson.h>
#include <malloc.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#define READERS_MAX 16
#define CROWD       200U /* of channels: several slices */
#define PATIENTLY   "look 600000\n"

struct reader {
	int fd;
	bool closed;
	size_t length;
	char text[2 * MIB];
};

/* Finds the socket of this process's newest runtime, and returns how many runtimes have one. */
static unsigned find_sockets(struct sockaddr_un *newest)
{
	const char *prefix = text("@gyre-monitor/%d/", getpid());
	FILE *table = fopen("/proc/net/unix", "re");
	unsigned count = 0;
	long highest = -1;
	char line[256];

	while (table && fgets(line, sizeof(line), table)) {
		const char *name = strstr(line, prefix);

		if (!name || !strstr(line, " 00010000 "))
			continue;
		count++;
		if (strtol(name + strlen(prefix), NULL, 10) > highest) {
			highest = strtol(name + strlen(prefix), NULL, 10);
			*newest = (struct sockaddr_un){ .sun_family = AF_UNIX };
			memcpy(newest->sun_path + 1, name + 1, strcspn(name + 1, "\n"));
		}
	}
	if (table)
		fclose(table);
	return count;
}

static struct gyre *watched_runtime(void)
{
	struct gyre_opts opts = runtime_opts(16 * MIB);

	return runtime_new(&opts);
}

static int send_command(const char *command)
{
	struct sockaddr_un name = { 0 };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	CHECK(find_sockets(&name) > 0);
	CHECK_OK(connect(fd, (struct sockaddr *)&name,
			 offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name.sun_path + 1)));
	CHECK_EQ(send(fd, command, strlen(command), MSG_NOSIGNAL), strlen(command));
	return fd;
}

static void reader_free(void *reader)
{
	close(((struct reader *)reader)->fd);
	free(reader);
}

static struct reader *reader_new(const char *command)
{
	struct reader *reader = calloc(1, sizeof(*reader));

	CHECK(reader);
	reader->fd = send_command(command);
	defer(reader_free, reader);
	return reader;
}

/* Takes what has arrived, and says whether the monitor has hung up. */
static bool take(struct reader *reader)
{
	ssize_t got;

	while ((got = recv(reader->fd, reader->text + reader->length,
			   sizeof(reader->text) - 1 - reader->length, MSG_DONTWAIT)) > 0)
		reader->length += (size_t)got;
	reader->closed |= got == 0 || errno != EAGAIN;
	return reader->closed;
}

static bool has_read(struct reader *reader, const char *words)
{
	take(reader);
	return strstr(reader->text, words) != NULL;
}

static void release_json(void *value)
{
	json_decref(value);
}

/* Waits for the whole answer, and returns its records of one type. */
static json_t *records(struct reader *reader, const char *type)
{
	json_t *found = json_array();

	defer(release_json, found);
	AWAIT(take(reader));
	for (const char *end, *line = reader->text; (end = strchr(line, '\n')); line = end + 1) {
		json_t *record =
			json_loadb(line, (size_t)(end - line), JSON_REJECT_DUPLICATES, NULL);
		const char *its_type = json_string_value(json_object_get(record, "type"));

		CHECK(its_type);
		if (strcmp(its_type, type) == 0)
			json_array_append(found, record);
		json_decref(record);
	}
	return found;
}

static size_t count_records(struct reader *reader, const char *type)
{
	return json_array_size(records(reader, type));
}

/* A member of the first record of that type. */
static const char *first_says(struct reader *reader, const char *type, const char *key)
{
	const char *value =
		json_string_value(json_object_get(json_array_get(records(reader, type), 0), key));

	return value ? value : "";
}

/* How many links there are, each of which must be there once. */
static size_t count_links(struct reader *reader)
{
	json_t *links = records(reader, "link"), *seen = json_object(), *link;
	size_t i;

	defer(release_json, seen);
	json_array_foreach(links, i, link) {
		char name[64];

		snprintf(name, sizeof(name), "%s %s",
			 json_string_value(json_object_get(link, "side")),
			 json_string_value(json_object_get(link, "link")));
		json_object_set(seen, name, link);
	}
	CHECK_EQ(json_object_size(seen), json_array_size(links));
	return json_array_size(links);
}

static struct client **crowd_new(struct gyre_reactor *reactor, const char *address)
{
	struct client **crowd = scratch(CROWD * sizeof(*crowd));
	struct gyre_channel_opts opts = channel_opts();

	opts.depth = 1;
	opts.heartbeat_ns = 0;
	for (unsigned i = 0; i < CROWD; i++)
		crowd[i] = client_up(client_open(reactor, address, &opts));
	return crowd;
}

/* Turns a paused reactor until one slice has come of it, and no further. */
static void allow_one_slice(struct gyre_reactor *reactor, struct reader *reader)
{
	AWAIT(has_read(reader, "\"pool\"") && !is_asleep(reactor));
	CHECK_EQ(gyre_reactor_poll(reactor), 1);
	AWAIT(has_read(reader, "\"link\""));
}

static void pause_asleep(struct gyre_reactor *reactor)
{
	AWAIT(is_asleep(reactor));
	reactor_pause(reactor);
}

TEST(a_crowd_is_shown_in_slices_and_each_link_once_while_others_close)
{
	struct gyre *gyre = watched_runtime();
	struct server *server = server_start(reactor_in(gyre), NULL, NULL);
	struct gyre_reactor *reactor = reactor_in(gyre);
	struct client **crowd = crowd_new(reactor, server->address);

	CHECK_EQ(count_links(reader_new(PATIENTLY)), 2 * CROWD);

	pause_asleep(server->reactor);
	pause_asleep(reactor);

	struct reader *reader = reader_new(PATIENTLY);

	allow_one_slice(reactor, reader);
	CHECK(!has_read(reader, "\"type\":\"reactor\""));

	/* Every other one, so on both sides of the place where the walk has stopped. */
	for (unsigned i = 0; i < CROWD; i += 2)
		client_close(crowd[i], 0);
	reactor_resume(server->reactor);
	reactor_resume(reactor);
	CHECK_LE(count_links(reader), 2 * CROWD);
	for (unsigned i = 1; i < CROWD; i += 2) {
		uint64_t id = client_stats(crowd[i]).id;

		CHECK(has_read(reader, text("\"client\",\"link\":\"%012" PRIx64, id)));
		CHECK(has_read(reader, text("\"server\":0,\"link\":\"%012" PRIx64, id)));
	}
}

/* Calls whose text is several times what a socket holds. Returns how many. */
static size_t pile_up_calls(struct gyre_reactor *reactor)
{
	struct gyre_channel_opts opts = channel_opts();
	struct call *model = call_new(HOLD, 0, 0);
	size_t count = 0;

	opts.depth = 2000;
	for (unsigned i = 0; i < 3; i++) {
		struct client *client = client_open(reactor, "shm://gyre-nobody", &opts);

		for (unsigned j = 0; j < opts.depth; j++, count++)
			call_start(client, call_like(model));
	}
	return count;
}

/* One that has been sent part of the first slice, and takes none of it. */
static struct reader *stuck_reader_new(void)
{
	struct reader *reader = reader_new(PATIENTLY);
	int unread = 0;

	AWAIT(ioctl(reader->fd, FIONREAD, &unread) == 0 && unread > (int)(8 * KIB));
	return reader;
}

TEST(a_look_may_be_left_or_lose_its_reactor_halfway)
{
	struct gyre *gyre = watched_runtime();
	struct reader *staying = reader_new("");
	const void *mark = clean_up_mark();

	pile_up_calls(reactor_in(gyre));
	send(staying->fd, PATIENTLY, strlen(PATIENTLY), 0);
	shutdown(stuck_reader_new()->fd, SHUT_RDWR);
	CHECK_EQ(count_links(reader_new(PATIENTLY)), 3);
	clean_up_to(mark);
	CHECK_EQ(count_records(staying, "end"), 1);
	CHECK_LE(count_links(staying), 3);
}

/* Its last jobs answer the query, but it may be gone before the answer has been described. */
TEST(destroying_an_unpolled_reactor_ends_the_looks_that_wait_for_it)
{
	struct gyre *gyre = watched_runtime();
	struct gyre_reactor *reactor;

	CHECK_OK(gyre_reactor_create(gyre, NULL, &reactor));
	CHECK_SAYS(first_says(reader_new("look 1\n"), "reactor", "state"), "unpolled");

	struct reader *waiting = reader_new(PATIENTLY);

	AWAIT(has_read(waiting, "\"pool\""));
	CHECK_OK(gyre_reactor_destroy(reactor));
	CHECK_EQ(count_records(waiting, "end"), 1);
	CHECK_LE(count_records(waiting, "reactor"), 1);
}

static size_t heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

TEST(looks_at_an_unpolled_reactor_do_not_pile_up)
{
	struct gyre_reactor *reactor = reactor_in(watched_runtime());
	size_t before = heap_bytes();

	pause_asleep(reactor);
	for (unsigned i = 0; i < 5 * READERS_MAX; i++) {
		const void *mark = clean_up_mark();
		struct reader *reader = reader_new(PATIENTLY);

		AWAIT(has_read(reader, "\"pool\""));
		clean_up_to(mark);
	}
	/* One probe has 256 KiB. A sanitizer has a heap of its own, which this does not see. */
	CHECK_LE(heap_bytes(), before + 256 * KIB * 3 * READERS_MAX);
	CHECK_SAYS(first_says(reader_new(PATIENTLY), "reactor", "state"), "unpolled");

	reactor_resume(reactor);
	AWAIT(strcmp(first_says(reader_new(PATIENTLY), "reactor", "state"), "running") == 0);
}

/* Each slice is in time, but not all of them together. A busy machine may make one late. */
TEST(a_reactor_with_long_turns_is_shown_in_part)
{
	struct gyre_method *methods = scratch(GYRE_METHOD_PING * sizeof(*methods));
	struct gyre_reactor *reactor = reactor_in(watched_runtime());
	struct gyre_server_opts opts = server_opts();

	for (uint32_t i = 0; i < GYRE_METHOD_PING; i++)
		methods[i] = (struct gyre_method){ .number = i, .handler = handle_work };
	opts.methods = methods;
	opts.method_count = GYRE_METHOD_PING;
	server_start(reactor, &opts, NULL);
	CHECK_EQ(count_records(reader_new(PATIENTLY), "method"), GYRE_METHOD_PING);
	pause_asleep(reactor);

	struct reader *reader = reader_new("look 100\n");

	for (;;) {
		AWAIT(take(reader) || !is_asleep(reactor));
		if (reader->closed)
			break;
		usleep(80 * 1000);
		gyre_reactor_poll(reactor);
	}
	CHECK(has_read(reader, "\"complete\":false"));
	CHECK_SAYS("slow or unpolled", first_says(reader, "reactor", "state"));
	CHECK_LE(count_records(reader, "method"), GYRE_METHOD_PING - 1);
}

static void hold_reactor(void *released)
{
	while (!*(atomic_bool *)released)
		usleep(1000);
}

static void release_reactor(void *released)
{
	*(atomic_bool *)released = true;
}

TEST(a_reactor_that_a_callback_holds_names_no_handler)
{
	struct gyre_opts opts = runtime_opts(16 * MIB);
	atomic_bool *released = scratch(sizeof(*released));

	shared_runtime(); /* first, so that the other is the newest */
	opts.cores = text("%d", allowed_core(0));
	opts.reactor.mode = GYRE_MODE_EVENT;

	struct gyre_reactor *reactor = gyre_reactor_at(runtime_new(&opts), 0);
	struct server *server = server_start(reactor, NULL, NULL);

	CHECK(round_trip(client_open(reactor_new(), server->address, NULL), 64, 64));
	defer(release_reactor, released);
	CHECK_OK(gyre_reactor_post(NULL, reactor, hold_reactor, released));

	struct reader *reader;

	AWAIT(strcmp(first_says(reader = reader_new("look 5\n"), "reactor", "state"), "held") == 0);
	CHECK(has_read(reader, "\"handler\":null"));
}

TEST(a_reader_that_takes_nothing_holds_up_nobody_and_loses_nothing)
{
	size_t calls = pile_up_calls(reactor_in(watched_runtime()));
	struct reader *stuck = stuck_reader_new();

	CHECK_EQ(count_records(reader_new(PATIENTLY), "call"), calls);
	CHECK_EQ(poll(&(struct pollfd){ stuck->fd, POLLRDHUP, 0 }, 1, 0), 0);
	CHECK_EQ(count_records(stuck, "call"), calls);
}

TEST(the_idlest_reader_makes_way_for_a_new_one)
{
	struct reader *idle[READERS_MAX];

	watched_runtime();
	for (unsigned i = 0; i < READERS_MAX; i++) {
		idle[i] = reader_new("");
		AWAIT(has_read(idle[i], "\"hello\",\"protocol\":1,"));
	}
	CHECK_EQ(count_records(reader_new("look\n"), "end"), 1);
	CHECK(take(idle[0]));
	CHECK(!take(idle[1]));
}

TEST(a_wrong_command_gets_an_error_and_changes_nothing)
{
	static const char *const wrong[][2] = {
		{ "\n", "the commands are" },
		{ "dance\n", "the commands are" },
		{ "look 1 2\n", "the commands are" },
		{ "mode 0 poll now\n", "the commands are" },
		{ "look 0\n", "milliseconds" },
		{ "look 99999999999999999999999\n", "milliseconds" },
		{ "mode -0 poll\n", "no reactor" },
		{ "mode 1024 poll\n", "no reactor" },
		{ "mode 0 \"\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80\xe2\x82\n", "no mode" },
	};
	struct gyre_reactor *reactor = reactor_in(watched_runtime());

	for (size_t i = 0; i < COUNT_OF(wrong); i++)
		CHECK_SAYS(first_says(reader_new(wrong[i][0]), "error", "cause"), wrong[i][1]);
	CHECK_SAYS(first_says(reader_new(text("%200s\n", "look")), "error", "cause"), "at most");
	CHECK_EQ(gyre_reactor_mode(reactor), GYRE_MODE_EVENT);

	struct reader *piecemeal = reader_new("mode 0 ada");

	AWAIT(has_read(piecemeal, "hello"));
	send(piecemeal->fd, "ptive\r\n", strlen("ptive\r\n"), 0);
	CHECK_EQ(count_records(piecemeal, "end"), 1);
	CHECK_EQ(gyre_reactor_mode(reactor), GYRE_MODE_ADAPTIVE);
	CHECK_EQ(logged("switched to adaptive"), 1);
}

TEST(the_socket_is_closed_by_exec_and_goes_with_its_runtime)
{
	struct sockaddr_un name;
	unsigned before = find_sockets(&name);
	struct reader *reader = calloc(1, sizeof(*reader));

	CHECK(reader);
	defer(reader_free, reader);

	const void *mark = clean_up_mark();

	watched_runtime();
	CHECK_EQ(find_sockets(&name), before + 1);
	reader->fd = send_command("");
	AWAIT(has_read(reader, "hello"));
	for (int fd = -1; (fd = descriptor_after(fd)) >= 0;) {
		socklen_t length = sizeof(name);

		memset(&name, 0, sizeof(name));
		if (getsockname(fd, (struct sockaddr *)&name, &length) == 0 &&
		    strncmp(name.sun_path + 1, "gyre-monitor", strlen("gyre-monitor")) == 0)
			CHECK(fcntl(fd, F_GETFD) & FD_CLOEXEC);
	}
	clean_up_to(mark);
	CHECK(take(reader));
	CHECK_EQ(find_sockets(&name), before);
}

int main(int argc, char **argv)
{
	return run_tests("shm://gyre-test", argc, argv);
}
