/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A server without a key, which yet refuses clients with -EACCES: those from 127.0.0.9, and those
 * whose greeting is not "open". It runs until it is killed. Usage: picky ADDRESS
 */
#include <err.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <gyre/gyre.h>

static bool admit(const char *peer, void *arg)
{
	return !strstr(peer, "//127.0.0.9:");
}

static int on_open(struct gyre_session *session, const void *greeting, size_t length, void *arg)
{
	return length == 4 && memcmp(greeting, "open", length) == 0 ? 0 : -EACCES;
}

static void reply(struct gyre_request *request, void *arg)
{
	gyre_reply(request, &(struct gyre_reply){ 0 });
}

int main(int argc, char **argv)
{
	const char *const identities[] = { "alice", NULL };
	const struct gyre_method method = { .number = 1,
					    .handler = reply,
					    .identities = identities };
	struct gyre_opts runtime;
	struct gyre_server_opts opts;
	struct gyre_server *server;
	struct gyre *gyre;
	char bound[GYRE_ADDRESS_MAX];

	gyre_opts_init(&runtime, sizeof(runtime));
	runtime.cores = GYRE_CORES_UNPINNED;
	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = &method;
	opts.method_count = 1;
	opts.admit = admit;
	opts.on_open = on_open;
	if (gyre_start(&runtime, &gyre) || gyre_server_create(gyre, &opts, &server) ||
	    gyre_server_listen(server, argv[argc - 1], bound))
		errx(1, "%s", gyre_last_error());
	warnx("listening on %s", bound);
	pause();
}
