/* SPDX-License-Identifier: BSD-3-Clause */

/* A block target's client for ordinary threads. Its functions block, and tell nbdkit of errors. */
#ifndef NBDKIT_CLIENT_H
#define NBDKIT_CLIENT_H

#include "block/client.h"

#include <gyre/gyre.h>

struct client {
	/* Settings. */
	const char *address;
	const char *core; /* NULL: the one that the caller runs on */
	enum gyre_mode mode;
	uint64_t timeout_ns;
	struct block_security security;

	struct block_info
		known; /* the volume to keep to: as given, and then as client_ask() found it */
	struct gyre *gyre;
	struct block_remote *remote;
	struct block_client *link;
	bool staging; /* payloads go through the pool */
};

/* Has the library's log go to nbdkit's. */
void client_take_log(void);

/* Stop it even if this fails. */
bool client_start(struct client *client);
void client_stop(struct client *client);

/* Asks the target what it is now. */
bool client_ask(struct client *client, uint64_t timeout_ns, struct block_info *info);

/* Carries out a request of any length, on any thread. Returns 0 or a negative errno. */
int client_request(struct client *client, enum block_method method, void *data, uint64_t offset,
		   uint64_t length, uint32_t flags);

#endif
