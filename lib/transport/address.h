/* SPDX-License-Identifier: BSD-3-Clause */

/* Addresses: "rdma://host:port", "tcp://host:port" and "shm://name". */
#pragma once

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

/* Writes "host:port", after "scheme://" unless that is NULL, into GYRE_ADDRESS_MAX bytes. */
void address_format(char *text, const char *scheme, const struct sockaddr *address);
