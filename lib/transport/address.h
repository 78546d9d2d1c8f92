/* SPDX-License-Identifier: BSD-3-Clause */

/* Addresses: "rdma://host:port", "tcp://host:port" and "shm://name". */
#pragma once

#include <stdatomic.h>
#include <sys/socket.h>

#include <gyre/base.h>

struct transport;

struct address {
	const struct transport *transport;
	char text[GYRE_ADDRESS_MAX];
	char host[256]; /* without brackets; or the name */
	uint16_t port;
};

/* Reads the first `length` bytes of `text`. */
int address_parse(struct address *address, const char *text, size_t length);

/* The transport with that scheme, or NULL. The simulator links a table of its own. */
const struct transport *transport_find(const char *scheme, size_t length);

#define ENDPOINTS_MAX 16U

/* Some of the IP addresses behind one name, each hashed to a number. */
struct endpoints {
	unsigned count;
	uint64_t ids[ENDPOINTS_MAX];
};

/* One lookup of a name. Where a transport looks nothing up, it stays all zeros. */
struct lookup {
	unsigned attempt;       /* input: picks one of the name's addresses, in rotation */
	uint64_t chosen;        /* the id of the address that was picked */
	struct endpoints found; /* the name's addresses, up to ENDPOINTS_MAX */
	atomic_bool complete;   /* `found` has been written, and lacks none */
};

/* Looks the host up, on the control thread. */
int address_resolve(const struct address *address, struct lookup *lookup,
		    struct sockaddr_storage *resolved);

/* Writes "host:port", after "scheme://" unless that is NULL, into GYRE_ADDRESS_MAX bytes. */
void address_format(char *text, const char *scheme, const struct sockaddr *address);
