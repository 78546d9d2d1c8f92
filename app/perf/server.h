/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of gyre-perf's server: start, listen, wait for a signal, drain. */
#ifndef PERF_SERVER_H
#define PERF_SERVER_H

#include "options.h"
#include "service.h"

#include <signal.h>

struct server {
	struct gyre *gyre;
	struct gyre_server *server;
	struct service service;
	sigset_t stop_signals;
};

/*
 * Makes a server that listens nowhere yet. If it fails, gyre_last_error() has the cause, and
 * server_stop() must follow all the same.
 */
int server_start(struct server *server, const struct options *options);

/* Returns on SIGTERM or SIGINT. */
void server_wait(struct server *server);

void server_stop(struct server *server, uint64_t drain_ns);

/* The exit status for an error of the library while starting. */
int server_status_of_error(int error);

/* `gyre-perf serve`. Returns the exit status. */
int server_command(const struct options *options);

#endif
