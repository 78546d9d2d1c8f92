/* SPDX-License-Identifier: BSD-3-Clause */

/* What the server's application shares with its handlers. */
#pragma once

#include "scenario.h"

/* One life of the server. */
struct instance {
	struct process *process;
	struct gyre_server *server; /* NULL once it is being closed */
	uint32_t idempotent_bit;    /* METHOD_IDEMPOTENT, or 0 if it declares no method so */
	unsigned held[WORKERS_MAX]; /* requests, by worker */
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
	unsigned requests; /* that are held, or whose reply is lent */
	LIST_ENTRY(guest) entry;
};

/* handler.c */
void handle(struct gyre_request *request, void *arg);
