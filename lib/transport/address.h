/* SPDX-License-Identifier: BSD-3-Clause */

/* Addresses: "rdma://host:port[@source]", "tcp://host:port[@source]" and "shm://name". */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <gyre/base.h>

struct transport;

#define DEVICE_NAME_BYTES 64U /* of an RDMA device, with the NUL; an interface has fewer */

/* What follows the "@": an IP address, a device, or "address%interface". All zeros without one. */
struct address_source {
	sa_family_t family; /* of `ip`, or 0 if it names no address */
	uint8_t ip[sizeof(struct in6_addr)];
	char device[DEVICE_NAME_BYTES]; /* an interface, an RDMA device, or empty */
	uint8_t device_port;            /* of an RDMA device, as in "mlx4_0/2"; 0 stands for any */
};

struct address {
	const struct transport *transport;
	char text[GYRE_ADDRESS_MAX];
	char host[256]; /* without brackets; or the name */
	uint16_t port;
	struct address_source source;
};

static inline bool address_has_source(const struct address *address)
{
	return address->source.family || address->source.device[0];
}

/* Whether the host is "*", with which a server listens on every IPv4 and IPv6 address. */
bool address_is_any(const struct address *address);

/* The size of an IPv4 or IPv6 socket address. */
static inline socklen_t address_length(const struct sockaddr *address)
{
	return address->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6)
					      : sizeof(struct sockaddr_in);
}

/* Reads the first `length` bytes of `text`. */
int address_parse(struct address *address, const char *text, size_t length);

/* The transport with that scheme, or NULL. The simulator links a table of its own. */
const struct transport *transport_find(const char *scheme, size_t length);

/*
 * Writes "host:port", after "scheme://" unless that is NULL, into GYRE_ADDRESS_MAX bytes. An IPv4
 * address is written as such, also where an IPv6 socket shows it as ::ffff:192.0.2.1.
 */
void address_format(char *text, const char *scheme, const struct sockaddr *address);

/* Rewrites a listener's address as it is `bound`. The host "*" stays: no IP address says that. */
void address_note_bound(struct address *address, const struct sockaddr *bound);
