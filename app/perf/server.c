/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of gyre-perf's server: start, listen, wait for a signal, drain. */
#include "server.h"

#include "console.h"
#include "system.h"

#include <errno.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/param.h>

#define DRAIN_NS (5 * GYRE_SEC)
/* A pool that the user did not size holds this many of the largest payloads. */
#define POOL_PAYLOADS 4

int server_status_of_error(int error)
{
	return error == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}

int server_start(struct server *server, const struct options *options)
{
	bool follow = options->command != COMMAND_SERVE || options->mode_count == 0;
	struct core_list_text cores = core_list_format(&options->server_cores, false);
	struct gyre_server_opts opts;
	struct gyre_opts runtime;

	*server = (struct server){ 0 };
	sigemptyset(&server->stop_signals);
	sigaddset(&server->stop_signals, SIGTERM);
	sigaddset(&server->stop_signals, SIGINT);
	pthread_sigmask(SIG_BLOCK, &server->stop_signals, NULL);

	gyre_opts_init(&runtime, sizeof(runtime));
	runtime.cores = cores.text;
	runtime.reactor.mode = follow ? SERVICE_RESTING_MODE : options->modes[0];
	runtime.relaxed_ordering = !options->strict_ordering;
	runtime.pool_bytes =
		options->pool_bytes ?: MAX(runtime.pool_bytes, POOL_PAYLOADS * options->max_size);
	int error = gyre_start(&runtime, &server->gyre);

	if (error)
		return error;
	gyre_server_opts_init(&opts, sizeof(opts));
	service_init(&server->service, follow, &opts);
	opts.max_payload = options->max_size;
	opts.depth = GYRE_DEPTH_MAX;
	opts.link = options->link;
	opts.credentials = options->credentials;
	return gyre_server_create(server->gyre, &opts, &server->server);
}

void server_wait(struct server *server)
{
	int received;

	console_release_log();
	sigwait(&server->stop_signals, &received);
}

void server_stop(struct server *server, uint64_t drain_ns)
{
	if (server->gyre && gyre_stop(server->gyre, drain_ns) == -ETIMEDOUT && drain_ns)
		console_say("stopped with calls unfinished: a client did not answer in time");
	service_fini(&server->service);
}

/* An address may be a list with commas, so that one string serves both ends. */
static int listen_on_all(struct server *server, const struct options *options)
{
	char bound[GYRE_ADDRESS_MAX];

	for (unsigned i = 0; i < options->address_count; i++) {
		for (char *list = options->addresses[i]; list;) {
			int error = gyre_server_listen(server->server, strsep(&list, ","), bound);

			if (error)
				return error;
			printf("listening on %s\n", bound);
		}
	}
	return 0;
}

int server_command(const struct options *options)
{
	struct server server;

	/* A script that waits for the first line finds every address ready. */
	setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
	console_hold_log(GYRE_LOG_NOTICE, "");
	int error = server_start(&server, options) ?: listen_on_all(&server, options);

	if (error) {
		__fpurge(stdout);
		console_say("%s", gyre_last_error());
		server_stop(&server, 0);
		return server_status_of_error(error);
	}
	fflush(stdout);
	server_wait(&server);
	server_stop(&server, DRAIN_NS);
	return EXIT_SUCCESS;
}
