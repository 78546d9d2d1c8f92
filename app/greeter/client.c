/* SPDX-License-Identifier: BSD-3-Clause */

#include <err.h>
#include <stdio.h>

#include "greeter.gyre.h"

int main(int argc, char **argv)
{
	Hello__Person person = HELLO__PERSON__INIT;
	const Hello__Greeting *greeting;
	struct gyre_channel *channel;
	struct gyre_opts opts;
	struct gyre *gyre;

	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = GYRE_CORES_UNPINNED; /* one reactor, which sleeps */
	if (argc != 3)
		errx(2, "usage: greeter-client ADDRESS NAME");
	person.name = argv[2];
	if (gyre_start(&opts, &gyre) ||
	    gyre_channel_open(gyre_reactor_at(gyre, 0), argv[1], NULL, &channel) ||
	    hello__greeter__greet__blocking(channel, &person, NULL, &greeting, NULL))
		errx(1, "%s", gyre_last_error());
	puts(greeting->text);
	gyre_proto_free(greeting);
	return gyre_stop(gyre, GYRE_SEC) != 0;
}
