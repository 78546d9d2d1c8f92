/* SPDX-License-Identifier: BSD-3-Clause */

#include <err.h>
#include <stdio.h>
#include <unistd.h>

#include "greeter.gyre.h"

static void greet(struct gyre_request *request, const Hello__Person *person, void *arg)
{
	Hello__Greeting greeting = HELLO__GREETING__INIT;
	char text[100];

	greeting.text = text;
	if (snprintf(text, sizeof(text), "Hello, %s!", person->name) < (int)sizeof(text))
		hello__greeter__greet__reply(request, &greeting, NULL);
	else
		gyre_reply_error(request, GYRE_CODE_INVALID_ARGUMENT, "that name is too long");
}

int main(int argc, char **argv)
{
	const struct hello__greeter__handlers handlers = { .greet = greet };
	const struct gyre_service service = hello__greeter__service(&handlers, NULL);
	char bound[GYRE_ADDRESS_MAX];
	struct gyre_server *server;
	struct gyre_opts opts;
	struct gyre *gyre;

	gyre_opts_init(&opts, sizeof(opts));
	opts.reactor.mode = GYRE_MODE_ADAPTIVE; /* the default spins on every core */
	if (argc != 2)
		errx(2, "usage: greeter-server ADDRESS");
	if (gyre_start(&opts, &gyre) ||
	    gyre_proto_server_create(gyre, &service, 1, NULL, NULL, &server) ||
	    gyre_server_listen(server, argv[1], bound))
		errx(1, "%s", gyre_last_error());
	warnx("listening on %s", bound);
	pause();
}
