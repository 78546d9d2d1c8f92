/* SPDX-License-Identifier: BSD-3-Clause */

/* Setting up and ending a link in shared memory. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "env/random.h"
#include "transport/shm/ring.h"

/* Memory that could shrink would be a SIGBUS that the peer can cause. */
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

/* Each user has names of their own. */
static socklen_t name_socket(const struct address *address, struct sockaddr_un *name)
{
	*name = (struct sockaddr_un){ .sun_family = AF_UNIX };

	int length = snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "gyre/%u/%.80s",
			      geteuid(), address->host);

	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int identify(int socket, char *peer)
{
	struct ucred who;

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){ sizeof(who) }) != 0)
		return fail_errno("cannot tell who the peer is");
	if (who.uid != geteuid())
		return fail(-EACCES, "shm:// is for one user, and these are %u and %u; use tcp://",
			    geteuid(), who.uid);
	snprintf(peer, GYRE_ADDRESS_MAX, "shm://pid-%d", who.pid);
	return 0;
}

/* On the reactor. The poll fails the link, once it has delivered what the peer wrote before. */
static void note_hang_up(struct job *job)
{
	struct shm_link *link = container_of(job, struct shm_link, hang_up);

	link->hung_up = true;
	if (link_is_open(&link->socket.link))
		source_heat(link->socket.link.reactor, &link->socket.source);
}

/* The control thread watches for this, so that a reactor that spins needs no system call. */
static void peer_hung_up(struct watch *watch)
{
	struct shm_link *link = container_of(watch, struct shm_link, socket.on_control.watch);

	control_watch(link_control(&link->socket.link), watch, 0);
	reactor_post(link->socket.link.reactor, &link->hang_up);
}

static void ring_init(struct ring *ring, const struct shm_link *link, enum direction direction)
{
	ring->at = ring->data = link->memory->ring[direction];
	ring->stop = ring->at + PUBLISH_BYTES;
	ring->stamp = link->salt;
	ring->signals = &link->memory->signals[direction];
}

static int map_memory(struct shm_link *link, int memfd, enum direction outward)
{
	struct shared_memory *memory =
		mmap(NULL, sizeof(*memory), PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);

	if (memory == MAP_FAILED)
		return fail_errno("cannot map a link's memory");
	madvise(memory, sizeof(*memory), MADV_DONTFORK);
	link->memory = memory;
	if (outward == TO_CLIENT) {
		random_fill(&link->salt, sizeof(link->salt));
		link->salt |= 1; /* so that no stamp is 0, as new memory is */
		memory->salt = link->salt;
	} else {
		link->salt = memory->salt;
	}
	ring_init(&link->out, link, outward);
	ring_init(&link->in, link, outward == TO_SERVER ? TO_CLIENT : TO_SERVER);
	link->short_max = link->socket.link.checked ? 0 : SHORT_HEAD;
	link->short_frame.head = link->short_head;
	link->hang_up.run = note_hang_up;
	link->socket.on_control.watch.ready = peer_hung_up;
	return control_watch(link_control(&link->socket.link), &link->socket.on_control.watch,
			     EPOLLRDHUP);
}

/* The server creates the memory. The client checks that it is what a server would create. */
static int prepare(struct socket_link *socket, bool is_server, int *memfd)
{
	struct stat status;

	if (is_server) {
		*memfd = memfd_create("gyre-link", MFD_CLOEXEC | MFD_ALLOW_SEALING);
		if (*memfd < 0 || ftruncate(*memfd, sizeof(struct shared_memory)) != 0 ||
		    fcntl(*memfd, F_ADD_SEALS, SEALS) != 0)
			return fail_errno("cannot create a link's memory");
		return map_memory(shm_link_of(&socket->link), *memfd, TO_CLIENT);
	}
	if (*memfd < 0) {
		errno = EMFILE;
		return fail_errno("the link's memory did not arrive");
	}

	int seals = fcntl(*memfd, F_GET_SEALS);

	if (seals < 0 || (seals & SEALS) != SEALS || fstat(*memfd, &status) != 0 ||
	    status.st_size != sizeof(struct shared_memory))
		return fail(-EPROTO, "the server's memory is not sealed at the right size");
	return map_memory(shm_link_of(&socket->link), *memfd, TO_SERVER);
}

static const struct socket_family family = { &shm_transport, &read_source_ops, identify, prepare };

static int listen_on(struct listener *listener)
{
	struct sockaddr_un name;
	socklen_t length = name_socket(&listener->address, &name);

	return accept_start(listener, &family, (struct sockaddr *)&name, length);
}

static int connect_to(struct link *link)
{
	struct sockaddr_un name;
	socklen_t length = name_socket(&link->address, &name);

	return connect_start(link, &family, (struct sockaddr *)&name, length);
}

/* A ring's place and its stamp advance together. */
static void verify_ring(const struct ring *ring, uint64_t salt)
{
	size_t offset = (size_t)(ring->at - ring->data);

	assert(ring->at <= ring->stop && ring->stop <= ring->data + RING_BYTES);
	assert(offset % LINE_PAIR == 0 && (ring->stamp - salt) % RING_BYTES == offset % RING_BYTES);
}

static void verify(const struct link *base)
{
	const struct shm_link *link = shm_link_of(base);

	verify_ring(&link->in, link->salt);
	verify_ring(&link->out, link->salt);
	assert(link->short_max == (base->checked ? 0 : SHORT_HEAD));
	assert(!link->announce_late);
	assert(!base->tx || (base->tx >= link->head && base->tx_end <= link->head + PACK_MAX));
}

static void destroy(struct link *base)
{
	struct shm_link *link = shm_link_of(base);

	socket_destroy(base);
	if (link->memory)
		munmap(link->memory, sizeof(*link->memory));
}

const struct transport shm_transport = {
	.scheme = "shm",
	.link_size = sizeof(struct shm_link),
	.listen = listen_on,
	.unlisten = accept_stop,
	.connect = connect_to,
	.start = socket_start,
	.open = ring_open,
	.attach = ring_attach,
	.flush = ring_flush,
	.verify = verify,
	.stop = socket_stop,
	.destroy = destroy,
};
