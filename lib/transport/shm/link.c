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
#include "transport/shm/write.h"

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

/* The reactor first takes what the peer wrote before it went. */
static void note_hang_up(struct job *job)
{
	struct shm_link *link = container_of(job, struct shm_link, hang_up);

	link->hung_up = true;
	if (link->socket.link.state == LINK_OPEN)
		source_heat(link->socket.link.reactor, &link->source);
}

/* The control thread watches for this, so that a reactor that spins needs no system call. */
static void peer_hung_up(struct watch *watch)
{
	struct shm_link *link = container_of(watch, struct shm_link, socket.watch);

	control_watch(socket_control(&link->socket), watch, 0);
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
	link->source = (struct source){ .ops = &shm_source_ops, .fd = link->socket.watch.fd };
	link->short_max = link->socket.link.checked ? 0 : SHORT_HEAD;
	link->hang_up.run = note_hang_up;
	link->socket.watch.ready = peer_hung_up;
	return control_watch(socket_control(&link->socket), &link->socket.watch, EPOLLRDHUP);
}

static int accepted(struct socket_link *socket, int *memfd)
{
	struct shm_link *link = shm_link_of(&socket->link);

	*memfd = memfd_create("gyre-link", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (*memfd < 0 || ftruncate(*memfd, sizeof(*link->memory)) != 0 ||
	    fcntl(*memfd, F_ADD_SEALS, SEALS) != 0)
		return fail_errno("cannot create a link's memory");
	return map_memory(link, *memfd, TO_CLIENT);
}

static int connected(struct socket_link *socket, int memfd)
{
	struct shm_link *link = shm_link_of(&socket->link);
	struct stat status;

	if (memfd < 0)
		return fail(-EMFILE, "the link's memory did not arrive; raise the descriptor limit "
				     "(ulimit -n)");

	int seals = fcntl(memfd, F_GET_SEALS);

	if (seals < 0 || (seals & SEALS) != SEALS || fstat(memfd, &status) != 0 ||
	    status.st_size != sizeof(*link->memory))
		return fail(-EPROTO, "the server's memory is not sealed at the right size");
	return map_memory(link, memfd, TO_SERVER);
}

static const struct socket_family family = {
	.transport = &shm_transport,
	.identify = identify,
	.accepted = accepted,
	.connected = connected,
};

static int listen_on(struct listener *listener)
{
	struct sockaddr_un name;
	socklen_t length = name_socket(&listener->address, &name);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd >= 0 && bind(fd, (struct sockaddr *)&name, length) == 0)
		return socket_listen(listener, &family, fd);

	int error = fail_errno("cannot listen on %s", listener->address.text);

	if (fd >= 0)
		close(fd);
	return error;
}

static void connect_to(struct link *base)
{
	struct socket_link *link = &shm_link_of(base)->socket;
	struct sockaddr_un name;
	socklen_t length = name_socket(&base->address, &name);
	char server[GYRE_ADDRESS_MAX];
	int error = socket_open(link, AF_UNIX);

	if (!error)
		error = socket_connect(link, &family, (struct sockaddr *)&name, length);
	/* Any user can bind any abstract name, so the server is checked too, before we speak. */
	if (!error)
		error = identify(link->watch.fd, server);
	if (!error)
		return;
	if (link->has_socket)
		control_watch(socket_control(link), &link->watch, 0);
	link_break(base, error);
}

static int start(struct link *link)
{
	return source_add(link->reactor, &shm_link_of(link)->source);
}

static void stop(struct link *link)
{
	source_remove(link->reactor, &shm_link_of(link)->source);
}

static void destroy(struct link *base)
{
	struct shm_link *link = shm_link_of(base);

	socket_close(base);
	if (link->memory)
		munmap(link->memory, sizeof(*link->memory));
}

const struct transport shm_transport = {
	.scheme = "shm",
	.link_size = sizeof(struct shm_link),
	.listen = listen_on,
	.unlisten = socket_unlisten,
	.connect = connect_to,
	.start = start,
	.open = ring_open,
	.attach = ring_attach,
	.flush = ring_flush,
	.stop = stop,
	.destroy = destroy,
};
