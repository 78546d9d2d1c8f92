/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A service with keys, groups and streams, for gyre-top to look at. SIGTERM ends either form.
 *
 *   fleet serve ADDRESS         A server that knows three identities.
 *   fleet call COUNT ADDRESS... A client. As "alice" it has a group with those members, reads from
 *                               them in turn, and has each keep one call. As "bob" it has COUNT
 *                               channels to the first address, each with an idle stream. Under a
 *                               long name it has one more, with a stream that it has paused.
 *   fleet flood COUNT ADDRESS   A client that has COUNT idle streams on one channel before a
 *                               paused one, and a group of COUNT members that do not exist.
 */
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include <gyre/gyre.h>

enum method {
	READ = 1,
	KEEP,
	WATCH,
	LIST,
};

enum identity {
	ALICE,
	BOB,
	LONG_NAME,
	IDENTITIES,
};

static const struct gyre_key keys[IDENTITIES] = {
	{ .name = "alice", .bytes = "the 32 bytes of the key of alice" },
	{ .name = "bob", .bytes = "and the 32 bytes of the bob key." },
	{ .name = "spiffe-cluster.example-ns-storage-sa-backup-agent-of-the-third-rack",
	  .bytes = "32 more bytes, for the long name" },
};

static struct gyre_reactor *reactor;
static struct gyre_group *group;
static unsigned count;
static char **addresses;

static void must(int error)
{
	if (error)
		errx(1, "%s", gyre_last_error());
}

static struct gyre_credentials *credentials_of(const struct gyre_key *first, size_t key_count)
{
	struct gyre_credentials_opts opts;
	struct gyre_credentials *credentials;

	gyre_credentials_opts_init(&opts, sizeof(opts));
	opts.keys = first;
	opts.key_count = key_count;
	must(gyre_credentials_create(&opts, &credentials));
	return credentials;
}

static void fill_stream(struct gyre_stream *stream, void *arg)
{
	static const char page[1000];

	while (gyre_stream_send(stream, &(struct gyre_reply){ .payload = page,
							      .payload_len = sizeof(page) }) == 0)
		continue;
}

static void handle(struct gyre_request *request, void *arg)
{
	enum method method = gyre_request_method(request);

	if (method == READ)
		gyre_reply(request, NULL);
	else if (method != KEEP)
		gyre_stream_accept(request, method == LIST ? fill_stream : NULL, NULL, NULL, NULL);
}

static void serve(struct gyre *gyre, const char *address)
{
	static const struct gyre_method methods[] = {
		{ READ, GYRE_METHOD_IDEMPOTENT, .name = "read", .handler = handle },
		{ KEEP, .name = "keep", .handler = handle },
		{ WATCH, GYRE_METHOD_STREAM, .name = "watch", .handler = handle },
		{ LIST, GYRE_METHOD_STREAM, .name = "list", .handler = handle },
	};
	struct gyre_server_opts opts;
	struct gyre_server *server;
	char bound[GYRE_ADDRESS_MAX];

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = sizeof(methods) / sizeof(methods[0]);
	opts.credentials = credentials_of(keys, IDENTITIES);
	must(gyre_server_create(gyre, &opts, &server));
	gyre_credentials_release(opts.credentials);
	must(gyre_server_listen(server, address, bound));
	warnx("listening on %s", bound);
}

static void ignore(const struct gyre_result *result, void *arg)
{
}

/* The caller releases the credentials. */
static struct gyre_channel_opts opts_as(enum identity identity)
{
	struct gyre_channel_opts opts;

	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.timeout_ns = opts.connect_timeout_ns = GYRE_TIMEOUT_MAX;
	opts.heartbeat_ns = 50 * GYRE_MSEC;
	opts.grace_ns = 10 * GYRE_MSEC;
	opts.credentials = credentials_of(&keys[identity], 1);
	return opts;
}

static struct gyre_channel *open_channel(enum identity identity, uint32_t depth)
{
	struct gyre_channel_opts opts = opts_as(identity);
	struct gyre_channel *channel;

	opts.depth = depth;
	must(gyre_channel_open(reactor, addresses[0], &opts, &channel));
	gyre_credentials_release(opts.credentials);
	return channel;
}

static gyre_reader_id open_reader(struct gyre_channel *channel, const char *method)
{
	gyre_reader_id id;

	must(gyre_reader_open(channel, &(struct gyre_call){ .method = gyre_method_named(method) },
			      ignore, ignore, NULL, &id));
	return id;
}

static void open_group(void)
{
	struct gyre_channel_opts channel = opts_as(ALICE);
	struct gyre_group_opts opts;

	gyre_group_opts_init(&opts, sizeof(opts));
	opts.patience_ns = GYRE_TIMEOUT_MAX;
	opts.channel = &channel;
	must(gyre_group_open(reactor, &opts, &group));
	gyre_credentials_release(channel.credentials);
}

static void read_from_any(void *arg)
{
	gyre_group_call(group, &(struct gyre_call){ .method = READ }, NULL, ignore, NULL, NULL);
}

static void call(void *arg)
{
	struct gyre_channel *channel = open_channel(LONG_NAME, 1);
	struct gyre_timer *timer;

	must(gyre_reader_pause(channel, open_reader(channel, "list")));
	for (unsigned i = 0; i < count; i++)
		open_reader(open_channel(BOB, 1), "watch");
	open_group();
	for (gyre_member_id id = 1; addresses[id - 1]; id++) {
		must(gyre_group_add(group, id, addresses[id - 1]));
		must(gyre_group_call(group, &(struct gyre_call){ .method = KEEP },
				     &(struct gyre_policy){ .members = &id, .member_count = 1 },
				     ignore, NULL, NULL));
	}
	must(gyre_timer_create(reactor, read_from_any, NULL, &timer));
	gyre_timer_start(timer, 0, 10 * GYRE_MSEC);
}

static void flood(void *arg)
{
	struct gyre_channel *channel = open_channel(BOB, count + 1);

	for (unsigned i = 0; i < count; i++)
		open_reader(channel, "watch");
	must(gyre_reader_pause(channel, open_reader(channel, "list")));
	open_group();
	for (gyre_member_id id = 1; id <= count; id++)
		must(gyre_group_add(group, id, "shm://gyre-top-nobody"));
}

int main(int argc, char **argv)
{
	struct gyre_opts opts;
	struct gyre *gyre;
	sigset_t stop;

	if (argc < 3 || (strcmp(argv[1], "serve") != 0 && argc < 4))
		errx(2, "usage: fleet serve ADDRESS | call COUNT ADDRESS... | flood COUNT ADDRESS");
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = GYRE_CORES_UNPINNED;
	opts.pool_bytes = 8 << 20;
	opts.hugepages = GYRE_HUGEPAGES_NEVER;
	must(gyre_start(&opts, &gyre));
	if (strcmp(argv[1], "serve") == 0) {
		serve(gyre, argv[2]);
	} else {
		reactor = gyre_reactor_at(gyre, 0);
		count = (unsigned)strtoul(argv[2], NULL, 10);
		addresses = argv + 3;
		gyre_reactor_post_wait(reactor, strcmp(argv[1], "call") == 0 ? call : flood, NULL);
	}
	sigwait(&stop, &(int){ 0 });
	gyre_stop(gyre, 0);
}
