/* SPDX-License-Identifier: BSD-3-Clause */

/* client.c: puts or gets one object. */
#include "command.h"

int main(int argc, char **argv)
{
	const struct gyre_channel_opts opts = channel_opts();
	struct gyre_channel *channel;
	struct gyre_result result;
	struct gyre_call call;
	struct gyre *gyre;

	if (argc != 4)
		errx(2, "usage: client put|get NAME ADDRESS");
	call = describe(argv[1], argv[2]);
	gyre = start();
	must(gyre_channel_open(gyre_reactor_at(gyre, 0), argv[3], &opts, &channel));
	must(gyre_call_blocking(channel, &call, &result, sizeof(result), NULL));
	print(&result);
	must(gyre_stop(gyre, GYRE_SEC));
}
