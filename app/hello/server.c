/* SPDX-License-Identifier: BSD-3-Clause */

/* Greets every caller, until it is interrupted. */
#include <err.h>
#include <signal.h>
#include <stdio.h>

#include <gyre/gyre.h>

static void greet(struct gyre_request *request, void *arg)
{
	char text[GYRE_ARGS_MAX + sizeof("Hello, !")];
	size_t length;
	const char *name = gyre_request_args(request, &length);

	length = (size_t)snprintf(text, sizeof(text), "Hello, %.*s!", (int)length, name);
	gyre_reply(request, &(struct gyre_reply){ .payload = text, .payload_len = length });
}

int main(int argc, char **argv)
{
	const struct gyre_method method = { .number = 1, .name = "greet", .handler = greet };
	struct gyre_opts runtime;
	struct gyre_server_opts opts;
	struct gyre_server *server;
	struct gyre *gyre;
	char bound[GYRE_ADDRESS_MAX];
	sigset_t stop;

	if (argc != 2)
		errx(2, "usage: hello-server ADDRESS");
	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);

	gyre_opts_init(&runtime, sizeof(runtime));
	runtime.reactor.mode = GYRE_MODE_ADAPTIVE; /* the default spins on every core */
	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = &method;
	opts.method_count = 1;
	if (gyre_start(&runtime, &gyre) || gyre_server_create(gyre, &opts, &server) ||
	    gyre_server_listen(server, argv[1], bound))
		errx(1, "%s", gyre_last_error());
	warnx("listening on %s", bound);

	sigwait(&stop, &(int){ 0 });
	return gyre_stop(gyre, GYRE_SEC) != 0;
}
