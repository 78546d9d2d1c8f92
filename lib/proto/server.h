/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A typed server is an ordinary one, whose handler for each typed method is request_dispatch().
 *
 * server.c   makes its table of methods, and answers reflection
 * request.c  finds memory for a request, decodes it and runs the application's handler
 * reply.c    packs replies, and the messages of streams
 */
#pragma once

#include <stdatomic.h>

#include "arenas.h"
#include "decode.h"
#include "parcel.h"

/* A method of one server. It is the `arg` of request_dispatch(). */
struct binding {
	struct typed_server *server;
	const struct gyre_proto_schema *schema;
	const struct gyre_proto_method *method;
	gyre_proto_any_fn handler;
	void *arg;
	const char *const *identities; /* valid only while the server is created */
};

/* The context of a struct gyre_server. */
struct typed_server {
	struct gyre *gyre;
	struct gyre_proto_opts opts;
	/* Each class has its own, so that waiting for a higher class cannot deadlock. */
	struct arenas arenas[GYRE_CLASSES];
	atomic_size_t reply_bytes; /* counted against opts.reply_bytes */
	size_t binding_count;
	struct binding bindings[];
};

/*
 * The context of a struct gyre_request. It lies at the start of the memory in which the message is
 * decoded.
 */
struct typed_request {
	const struct binding *binding;
	struct gyre_request *request;
	struct gyre_reactor *home;
	struct layout layout;
	enum tier tier; /* of its memory */
	struct bump memory;
	struct iovec *attachment;
	size_t attachment_count;
	struct iovec long_message; /* its packed bytes, in `memory` */
	struct scratch scratch;    /* for the array of gyre_proto_fetch() */
	struct arena *arena;       /* in TIER_ARENA */
};

void request_dispatch(struct gyre_request *request, void *binding);

/* Returns NULL, with the last error set, for a request that has been answered or is not typed. */
struct typed_request *request_find(const struct gyre_request *request);

/* Frees the context ahead of the reply, for a request that nothing else can answer. */
void request_detach(struct gyre_request *request, struct typed_request *typed);
