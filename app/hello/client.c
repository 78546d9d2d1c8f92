/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes one call, and prints the reply. */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include <gyre/gyre.h>

int main(int argc, char **argv)
{
	char text[512];
	const struct iovec reply = { text, sizeof(text) };
	struct gyre_call call = { .method = 1, .reply = &reply, .reply_count = 1 };
	struct gyre_channel *channel;
	struct gyre_result result;
	struct gyre_opts opts;
	struct gyre *gyre;

	if (argc != 3)
		errx(2, "usage: hello-client ADDRESS NAME");
	call.args = argv[2];
	call.args_len = strlen(argv[2]);
	call.flags = GYRE_CALL_FAIL_FAST;

	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = GYRE_CORES_UNPINNED; /* one reactor, which sleeps */
	if (gyre_start(&opts, &gyre) ||
	    gyre_channel_open(gyre_reactor_at(gyre, 0), argv[1], NULL, &channel) ||
	    gyre_call_blocking(channel, &call, &result, sizeof(result), NULL))
		errx(1, "%s", gyre_last_error());
	printf("%.*s\n", (int)result.payload_len, text);

	return gyre_stop(gyre, GYRE_SEC) != 0;
}
