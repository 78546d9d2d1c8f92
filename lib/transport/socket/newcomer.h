/* SPDX-License-Identifier: BSD-3-Clause */

/* Accepted sockets that have not finished their handshake, and so may have to make way. */
#pragma once

#include "transport/transport.h"

/* Private to newcomer.c. All zeros is one that is not listed. */
struct newcomer {
	int socket;
	const struct link *link; /* NULL until its connect request has been admitted */
	uint64_t since;
	bool listed;
	TAILQ_ENTRY(newcomer) entry;
};

/* All of these are for control threads. A socket must be removed before it is closed. */
void newcomer_add(struct newcomer *newcomer, int socket, const struct link *link);
void newcomer_remove(struct newcomer *newcomer);

/* Answers a socket that has no link with `error`, and gyre_last_error() as the cause. */
void newcomer_refuse(int socket, int error);

/*
 * If `error` is a lack of descriptors, hangs up on the oldest silent sockets of the process, and
 * returns whether there were any. Their owners close them soon after.
 */
bool newcomers_make_way(int error);

/* The same test of `error`. It also sets gyre_last_error() to what a client is to be told. */
bool newcomers_explain_shortage(int error);
