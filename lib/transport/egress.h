/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding the port of this host that a rail names as its source, and keeping a socket to it. */
#pragma once

#include <net/if.h>

#include "transport/address.h"

/* Where one connection leaves this host. */
struct egress {
	struct sockaddr_storage address; /* with port 0 */
	/* Empty for an address on the loopback interface, which belongs to no port. */
	char interface[IF_NAMESIZE];
};

/* How a transport tells which of this host's addresses are on a device that is no interface. */
struct egress_device {
	bool (*has)(const struct egress_device *device, struct sockaddr *address);
};

/*
 * Finds the address of `source` that suits `peer` best, as the host is now. The source's device is
 * the name of an interface, unless `device` is given. It fails if the source is absent or down.
 */
int egress_find(struct egress *egress, const struct address_source *source,
		const struct egress_device *device, const struct sockaddr *peer);

/* Has a socket that is not connected yet send through that port alone, whatever the routes say. */
int egress_bind(const struct egress *egress, int socket);
