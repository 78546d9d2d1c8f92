/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Stands for nodes of app/store that have every key, but leave the first read without an answer.
 * Usage: mute ADDRESS...
 */
#include <err.h>
#include <unistd.h>

#include "store.gyre.h"

static void stat_copy(struct gyre_request *request, const Store__Key *key, void *arg)
{
	Store__Entry entry = STORE__ENTRY__INIT;

	entry.version = 1;
	store__replica__stat__reply(request, &entry, NULL);
}

/* The size in its reply is the number of the read. */
static void read_copy(struct gyre_request *request, const Store__Key *key, void *arg)
{
	static Store__Entry entry = STORE__ENTRY__INIT;

	if (++entry.size > 1)
		store__replica__read__reply(request, &entry, NULL);
}

static void scan(struct gyre_request *request, const Store__ScanRequest *wish, void *arg)
{
	gyre_reply(request, &(struct gyre_reply){ 0 });
}

int main(int argc, char **argv)
{
	const struct store__replica__handlers handlers = { NULL, stat_copy, read_copy, scan };
	const struct gyre_service service = store__replica__service(&handlers, NULL);
	struct gyre_server *server;
	struct gyre_opts opts;
	struct gyre *gyre;

	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = GYRE_CORES_UNPINNED;
	if (gyre_start(&opts, &gyre))
		errx(1, "%s", gyre_last_error());
	/* Each address has a server of its own, since a hedge never goes to the same server. */
	for (int i = 1; i < argc; i++) {
		if (gyre_proto_server_create(gyre, &service, 1, NULL, NULL, &server) ||
		    gyre_server_listen(server, argv[i], NULL))
			errx(1, "%s", gyre_last_error());
	}
	warnx("listening on all addresses");
	pause();
}
