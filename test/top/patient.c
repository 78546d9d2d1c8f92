/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A process with known ailments, for gyre-top to look at. Reactor 1 calls a server on reactor 0,
 * which keeps three of the calls, and has one more call for a server that does not exist. One of
 * the three names its method, and has a trace id. One stream is open.
 *
 * SIGUSR1 has a handler hold reactor 0, SIGUSR2 lets it go, and SIGTERM ends the process.
 * Usage: patient ADDRESS [hidden | twins | CROWD]
 */
#include <err.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gyre/gyre.h>

enum method {
	READ = 1,
	KEEP,
	STICK,
	ODD,
	WATCH,
};

static sem_t unstuck;

static void must(int error)
{
	if (error)
		errx(1, "%s", gyre_last_error());
}

static void answer(struct gyre_request *request, void *arg)
{
	gyre_reply(request, &(struct gyre_reply){ .status = gyre_request_method(request) == ODD });
}

static void keep(struct gyre_request *request, void *arg)
{
}

static void stick(struct gyre_request *request, void *arg)
{
	sem_wait(&unstuck);
	gyre_reply(request, NULL);
}

static void watch(struct gyre_request *request, void *arg)
{
	gyre_stream_accept(request, NULL, NULL, NULL, NULL);
}

static void ignore(const struct gyre_result *result, void *arg)
{
}

static void start_keep(void *channel)
{
	must(gyre_call_start(channel, &(struct gyre_call){ .method = KEEP }, ignore, NULL, NULL));
}

static void start_traced_keep(void *channel)
{
	struct gyre_call call = { .method = gyre_method_named("keep") };

	gyre_call_set_trace(&call, 0xfedcba9876543211);
	must(gyre_call_start(channel, &call, ignore, NULL, NULL));
}

static void start_watch(void *channel)
{
	must(gyre_reader_open(channel, &(struct gyre_call){ .method = WATCH }, ignore, ignore, NULL,
			      NULL));
}

static void start_stick(void *channel)
{
	must(gyre_call_start(channel, &(struct gyre_call){ .method = STICK }, ignore, NULL, NULL));
}

static void call(struct gyre_channel *channel, enum method method)
{
	must(gyre_call_blocking(channel, &(struct gyre_call){ .method = method },
				&(struct gyre_result){ 0 }, sizeof(struct gyre_result), NULL));
}

static struct gyre *start_runtime(bool monitor, bool pinned)
{
	struct gyre_opts opts;
	struct gyre *gyre;
	char cores[32];

	snprintf(cores, sizeof(cores), "%d,%d", sched_getcpu(), sched_getcpu());
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = pinned ? cores : GYRE_CORES_UNPINNED;
	opts.reactor.mode = GYRE_MODE_EVENT;
	opts.pool_bytes = 4 << 20;
	opts.hugepages = GYRE_HUGEPAGES_NEVER;
	opts.monitor &= monitor;
	must(gyre_start(&opts, &gyre));
	return gyre;
}

static void start_server(struct gyre *gyre, const char *address, char *bound)
{
	static const struct gyre_method methods[] = {
		{ .number = READ, .name = "read", .handler = answer },
		{ .number = KEEP, .name = "keep", .handler = keep },
		{ .number = STICK, .name = "stick", .handler = stick },
		/* With an escape, a C1 control, a turn of direction, and invalid UTF-8. */
		{ .number = ODD,
		  .name = "\"%s\\\n\033[2J\xc2\x9b\xe2\x80\x8f\xff \xe8\xaa\xad",
		  .handler = answer },
		{ .number = WATCH, .flags = GYRE_METHOD_STREAM, .name = "watch", .handler = watch },
	};
	struct gyre_server_opts opts;
	struct gyre_server *server;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = sizeof(methods) / sizeof(methods[0]);
	opts.manual_join = true;
	opts.session_timeout_ns = GYRE_TIMEOUT_MAX;
	must(gyre_server_create(gyre, &opts, &server));
	must(gyre_server_join(server, gyre_reactor_at(gyre, 0), NULL));
	must(gyre_server_listen(server, address, bound));
}

static struct gyre_channel *open_channel(struct gyre *gyre, const char *address)
{
	struct gyre_channel_opts opts;
	struct gyre_channel *channel;

	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.depth = 8;
	opts.timeout_ns = opts.connect_timeout_ns = GYRE_TIMEOUT_MAX;
	opts.heartbeat_ns = 0;
	opts.grace_ns = 10 * GYRE_MSEC;
	must(gyre_channel_open(gyre_reactor_at(gyre, 1), address, &opts, &channel));
	return channel;
}

static struct gyre_channel *fall_ill(struct gyre *gyre, const char *address)
{
	struct gyre_reactor *reactor = gyre_reactor_at(gyre, 1);
	struct gyre_channel *channel = open_channel(gyre, address);

	gyre_reactor_post_wait(reactor, start_keep, open_channel(gyre, "shm://gyre-top-nobody"));
	for (unsigned i = 0; i < 2; i++)
		gyre_reactor_post_wait(reactor, start_keep, channel);
	gyre_reactor_post_wait(reactor, start_traced_keep, channel);
	gyre_reactor_post_wait(reactor, start_watch, channel);
	for (unsigned i = 0; i < 5; i++)
		call(channel, READ);
	call(channel, ODD);
	return channel;
}

int main(int argc, char **argv)
{
	const char *variant = argc > 2 ? argv[2] : "";
	char bound[GYRE_ADDRESS_MAX];
	sigset_t signals;

	if (argc < 2)
		errx(2, "usage: patient ADDRESS [hidden | twins | CROWD]");
	sem_init(&unstuck, 0, 0);
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGUSR2);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	struct gyre *gyre = start_runtime(strcmp(variant, "hidden") != 0, true);
	struct gyre *twin = strcmp(variant, "twins") == 0 ? start_runtime(true, false) : NULL;

	start_server(gyre, argv[1], bound);

	struct gyre_channel *channel = fall_ill(gyre, bound);

	for (long i = strtol(variant, NULL, 10); i > 0; i--)
		call(open_channel(gyre, bound), READ);
	warnx("listening on %s", bound);

	for (int signal = 0; sigwait(&signals, &signal) == 0 && signal != SIGTERM;) {
		if (signal == SIGUSR1)
			gyre_reactor_post_wait(gyre_reactor_at(gyre, 1), start_stick, channel);
		else
			sem_post(&unstuck);
	}
	if (twin)
		gyre_stop(twin, 0);
	gyre_stop(gyre, 0);
}
