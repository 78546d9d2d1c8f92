/* SPDX-License-Identifier: BSD-3-Clause */

/* store.h: the store's protocol, and the set-up that its programs share. */
#pragma once

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gyre/gyre.h>

/* A call's arguments are an object's name. The object is the payload of a put, or of a reply. */
#define PUT        1
#define GET        2
#define OBJECT_MAX (1 << 20)

static inline void must(int error)
{
	if (error)
		errx(1, "%s", gyre_last_error());
}

static inline struct gyre *start(void)
{
	struct gyre_opts opts;
	struct gyre *gyre;

	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = GYRE_CORES_UNPINNED; /* one reactor, which sleeps when it has no work */
	must(gyre_start(&opts, &gyre));
	return gyre;
}

/* The key in the file that $STORE_KEY names, or NULL. Step 6 explains it. */
static inline struct gyre_credentials *credentials(void)
{
	const struct gyre_key key = { .file = getenv("STORE_KEY") };
	static struct gyre_credentials *loaded;
	struct gyre_credentials_opts opts;

	gyre_credentials_opts_init(&opts, sizeof(opts));
	opts.keys = &key;
	opts.key_count = 1;
	if (key.file && !loaded)
		must(gyre_credentials_create(&opts, &loaded));
	return loaded;
}

static inline struct gyre_channel_opts channel_opts(void)
{
	struct gyre_channel_opts opts;

	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.credentials = credentials();
	return opts;
}

/* Serves until SIGINT or SIGTERM, and then gives the requests under way 5 s to finish. */
static inline void serve(struct gyre *gyre, const char *address, const struct gyre_method *methods,
			 size_t count)
{
	struct gyre_server_opts opts;
	struct gyre_server *server;
	sigset_t stop;

	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = count;
	opts.max_payload = OBJECT_MAX;
	opts.credentials = credentials();
	must(gyre_server_create(gyre, &opts, &server));
	must(gyre_server_listen(server, address, NULL));
	warnx("listening on %s", address);

	sigwait(&stop, &(int){ 0 });
	must(gyre_stop(gyre, 5 * GYRE_SEC));
}

/* Returns the name that a request carries. If that is no plain file name, it refuses the request.
 */
static inline const char *name_of(struct gyre_request *request)
{
	size_t length;
	const char *name = gyre_request_args(request, &length); /* padded with zeros */

	if (length && length < GYRE_ARGS_MAX && name[0] != '.' && strcspn(name, "/") == length)
		return name;
	gyre_reply_error(request, -EINVAL,
			 "a name has 1 to 255 bytes, no slash and no leading dot");
	return NULL;
}
