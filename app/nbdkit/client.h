/* SPDX-License-Identifier: BSD-3-Clause */

/* A block target's client for ordinary threads. Its functions block, and tell nbdkit of errors. */
#ifndef NBDKIT_CLIENT_H
#define NBDKIT_CLIENT_H

#include "boot.h"
#include "protocol.h"

#include <gyre/gyre.h>

struct client {
	/* Settings. */
	const char *address;
	const char *core; /* NULL: the one that the caller runs on */
	enum gyre_mode mode;
	uint64_t timeout_ns;

	struct block_info info; /* its size is 0 until the target has been asked */
	struct gyre *gyre;
	struct gyre_channel *channel;
	bool staging; /* payloads go through the pool */
	/* How many changes have ended without a reply, and how many of those are fenced. */
	_Atomic uint64_t doubts;
	_Atomic uint64_t fenced;
	/* Of the server that greeted last. The incarnation is written first, and read last. */
	_Atomic uint64_t incarnation;
	_Atomic bool wrong_service; /* it is no block target */
	_Atomic uint64_t boot;
	struct boot_watch watch;
};

/* Once `info` is known, it connects only to a target of that size. Stop it even if this fails. */
bool client_start(struct client *client);
void client_stop(struct client *client);

/* Fills in `info`. */
bool client_ask(struct client *client, uint64_t timeout_ns);

/* Carries out a request of any length, on any thread. Returns 0 or a negative errno. */
int client_request(struct client *client, enum block_method method, void *data, uint64_t offset,
		   uint64_t length, uint32_t flags);

#endif
