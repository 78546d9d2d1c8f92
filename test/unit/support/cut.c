/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Breaks this process's own links beneath Gyre. Sockets are found among its descriptors. RDMA
 * connections are noted as Gyre makes them, by standing in front of two rdma_cm functions.
 */
#include "fixture.h"

#include <dlfcn.h>
#include <netinet/in.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <sys/socket.h>
#include <sys/un.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct connection {
	struct rdma_cm_id *id;
	uint16_t port;
} connections[256];

static void replace_connection(const struct rdma_cm_id *old, struct connection new)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < COUNT_OF(connections); i++) {
		if (connections[i].id == old) {
			connections[i] = new;
			break;
		}
	}
	pthread_mutex_unlock(&lock);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	typeof(rdma_connect) *real = dlsym(RTLD_NEXT, __func__);
	uint16_t port = ntohs(id->route.addr.dst_sin.sin_port);

	/* A link's conduit has another magic, and ends with its link. */
	if (conn_param->private_data_len < 4 || memcmp(conn_param->private_data, "gyre", 4) != 0)
		replace_connection(NULL, (struct connection){ id, port });
	return real(id, conn_param);
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
	typeof(rdma_destroy_qp) *real = dlsym(RTLD_NEXT, __func__);

	replace_connection(id, (struct connection){ 0 });
	real(id);
}

static unsigned cut_queue_pairs(uint16_t port)
{
	typeof(rdma_disconnect) *disconnect = dlsym(RTLD_NEXT, "rdma_disconnect");
	unsigned count = 0;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < COUNT_OF(connections); i++)
		if (connections[i].id && connections[i].port == port)
			count += disconnect(connections[i].id) == 0;
	pthread_mutex_unlock(&lock);
	return count;
}

static bool leads_to(int fd, const char *address)
{
	union {
		struct sockaddr any;
		struct sockaddr_in inet; /* IPv6 has its port in the same place */
		struct sockaddr_un local;
	} peer = { 0 };
	socklen_t length = sizeof(peer);

	if (getpeername(fd, &peer.any, &length) != 0)
		return false;
	if (peer.any.sa_family != AF_UNIX)
		return ntohs(peer.inet.sin_port) == port_of(address);

	const char *name = strrchr(address, '/') + 1;

	return memmem(peer.local.sun_path, sizeof(peer.local.sun_path), name, strlen(name) + 1);
}

unsigned cut_links(const char *address)
{
	unsigned count = 0;

	if (!strncmp(address, "rdma", 4))
		return cut_queue_pairs(port_of(address));
	for (int fd = -1; (fd = descriptor_after(fd)) >= 0;)
		if (leads_to(fd, address))
			count += shutdown(fd, SHUT_RDWR) == 0;
	return count;
}
