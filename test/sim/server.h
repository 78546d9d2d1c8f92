/* SPDX-License-Identifier: BSD-3-Clause */

/* What the server's application shares with its handlers. */
#pragma once

#include "scenario.h"

/* Where the lives of one server follow each other. */
struct post {
	unsigned number; /* of its path, if each has a server of its own */
	enum site site;
	struct instance *latest;
	struct timer successor;
};

/* One life of a server. */
struct instance {
	struct post *post;
	struct process *process;
	struct gyre_server *server; /* NULL once it is being closed */
	uint32_t idempotent_bit;    /* METHOD_IDEMPOTENT, or 0 if it declares no method so */
	unsigned held[WORKERS_MAX]; /* requests, by worker */
	/* Requests that were answered away from a worker, since its inbox was last empty. */
	unsigned homebound[WORKERS_MAX];
	void *handlers;                             /* the scenario's own */
	struct gyre_request *answered[WORKERS_MAX]; /* the latest, by worker */
	bool leaving[WORKERS_MAX];
	bool exiting;
	struct timer exit;
	struct instance *predecessor; /* or NULL */
	struct timer lock;            /* until it tries again whether it may vouch */
};

/* A session's user data. */
struct guest {
	struct gyre_session *session;
	struct instance *instance;
	struct caller *caller;
	unsigned worker;
	unsigned requests; /* that are held, or whose reply is lent or buffer held */
	unsigned streams;  /* whose on_end is yet to run */
	unsigned hooked;   /* requests whose after_handler is yet to run */
	LIST_ENTRY(guest) entry;
};

static inline struct guest *guest_of(const struct gyre_request *request)
{
	return gyre_session_user(gyre_request_session(request));
}

/* Each scenario has this. It fills in the methods and the hooks of a server that is to start. */
void methods_declare(struct instance *instance, struct gyre_server_opts *opts);

/* handler.c: the handler, whose `arg` leads to its method's kind; and the two hooks. */
void handle(struct gyre_request *request, void *arg);
void before_handler(struct gyre_request *request, void *arg);
void after_handler(const struct gyre_answer *answer, void *arg);

/* writer.c: answers a request with a stream, and returns the error of gyre_stream_accept(). */
int writer_start(struct gyre_request *request, struct record *record);
