/* SPDX-License-Identifier: BSD-3-Clause */

/* Choosing the port through which a client's connection leaves: by the route, or by its source. */
#include <unistd.h>

#include "transport/egress.h"
#include "transport/rdma/cm.h"

/* An RDMA device that a source names. */
struct named_device {
	struct egress_device base;
	struct cm_service *service;
	const struct address_source *source;
};

/* Binding is the one way to get from an address to its port that works on every fabric. */
static bool device_has(const struct egress_device *base, struct sockaddr *address)
{
	const struct named_device *device = container_of(base, struct named_device, base);
	const struct address_source *source = device->source;
	struct rdma_cm_id *id;

	if (cm_create_id(device->service, NULL, &id) != 0)
		return false;

	bool has = rdma_bind_addr(id, address) == 0 && id->verbs &&
		   strcmp(ibv_get_device_name(id->verbs->device), source->device) == 0 &&
		   (source->device_port == 0 || source->device_port == id->port_num);

	rdma_destroy_id(id);
	return has;
}

static bool is_rdma_device(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	bool found = false;

	if (!devices)
		return false;
	for (struct ibv_device **device = devices; *device; device++)
		found |= strcmp(ibv_get_device_name(*device), name) == 0;
	ibv_free_device_list(devices);
	return found;
}

static int find_egress(struct cm_service *service, const struct address_source *source,
		       const struct sockaddr *peer, struct egress *egress)
{
	struct named_device device = { { device_has }, service, source };
	bool names_interface =
		!source->device[0] || (!source->device_port && if_nametoindex(source->device));

	if (!names_interface && !is_rdma_device(source->device))
		return fail(-ENODEV,
			    "the source %s is no device of this host; see: rdma link; ip link",
			    source->device);
	return egress_find(egress, source, names_interface ? NULL : &device.base, peer);
}

/*
 * For IPv6, rdma_cm and Soft-RoCE take the source's interface as a mere hint, and follow a route
 * through any other. Connecting a datagram socket sends nothing, and looks at that one's alone.
 */
static int check_route(const struct egress *egress, const struct sockaddr *peer)
{
	if (peer->sa_family != AF_INET6)
		return 0;

	int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return fail_errno("cannot create a socket");

	int error = egress_bind(egress, fd);

	if (!error && connect(fd, peer, address_length(peer)) != 0)
		error = fail_errno("%s has no route to the peer", egress->interface);
	close(fd);
	return error;
}

static int bind_to_source(struct cm_service *service, struct rdma_cm_id *id,
			  const struct address_source *source, const struct sockaddr *peer)
{
	struct egress egress;
	int error = find_egress(service, source, peer, &egress);

	if (error)
		return error;

	bool failed = rdma_bind_addr(id, (struct sockaddr *)&egress.address) != 0;

	if (failed && errno != ENODEV)
		return fail_errno("cannot use the source's address");
	if (failed || !id->verbs)
		return fail(-ENODEV, "the source's interface %s has no RDMA device; see: rdma link",
			    egress.interface[0] ? egress.interface : "lo");
	return check_route(&egress, peer);
}

int resolve_peer(struct cm_service *service, struct rdma_cm_id *id, const struct address *address,
		 struct sockaddr *peer)
{
	/* Without a source the route picks the device, the address and so the GID. */
	int error = address_has_source(address)
			    ? bind_to_source(service, id, &address->source, peer)
			    : 0;

	if (!error && rdma_resolve_addr(id, NULL, peer, RESOLVE_MS) != 0)
		return fail_errno("no RDMA port reaches the peer");
	return error;
}
