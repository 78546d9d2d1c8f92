/* SPDX-License-Identifier: BSD-3-Clause */

/* Setting up, polling and ending a TCP link. */
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "transport/tcp/internal.h"

/* For how long the peer may take no data at all. */
#define STALL_MS 60000
/* A congested path has queues, and has brought some packet lately. */
#define QUEUE_US       10000U
#define DELAYED_ACK_US 50000U /* so much of a round trip may be the peer's doing */
#define LATELY_MS      800U

void tcp_check_failure(struct tcp_link *link, ssize_t result)
{
	int error = errno;

	if (result == 0)
		link_fail(&link->socket.link, -ECONNRESET, "the peer closed the link");
	else if (error != EAGAIN && error != EINTR)
		link_fail(&link->socket.link, -error, "the connection failed: %s", strerror(error));
}

static ALWAYS_INLINE bool poll_socket(struct source *source, bool (*read)(struct tcp_link *link))
{
	struct tcp_link *link = container_of(source, struct tcp_link, socket.source);
	const struct link *base = &link->socket.link;
	bool wrote = unlikely(source->wants_output) && link_is_open(base) && output_write(link);

	/* A write drops holds, and their callbacks may close the link. */
	return (link_is_open(base) && read(link)) || wrote;
}

static bool poll_plain(struct source *source)
{
	return poll_socket(source, input_read);
}

static bool poll_sealed(struct source *source)
{
	return poll_socket(source, input_read_sealed);
}

/* epoll is level-triggered here, so there is nothing to arm and no need for a last poll. */
static bool arm(struct source *source)
{
	return true;
}

/* The buffers are not cleared, so that an idle link leaves their pages untouched. */
static int prepare(struct socket_link *socket, bool is_server, int *passed_fd)
{
	struct tcp_link *link = tcp_link_of(&socket->link);

	socket_set_option(socket->source.fd, IPPROTO_TCP, TCP_NODELAY, 1);
	socket_set_option(socket->source.fd, IPPROTO_TCP, TCP_USER_TIMEOUT, STALL_MS);
	link->out.quota.bytes = QUOTA_FIRST;
	output_apply_quota(link);
	link->prefix_len = offsetof(struct prefix, check) + check_len(&socket->link);
	link->in.buffer = malloc(BUFFER_BYTES);
	link->out.buffer = malloc(BUFFER_BYTES);
	if (!link->in.buffer || !link->out.buffer)
		return fail(-ENOMEM, "cannot allocate a link's buffers");
	return 0;
}

static int identify(int socket, char *peer)
{
	struct sockaddr_storage address = { 0 };

	if (getpeername(socket, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }) != 0)
		return fail_errno("cannot tell who the peer is");
	address_format(peer, "tcp", (struct sockaddr *)&address);
	return 0;
}

static const struct source_ops source_ops = { .poll = poll_plain, .arm = arm, .costly = true };
static const struct socket_family family = { &tcp_transport, &source_ops, identify, prepare };

static int listen_on(struct listener *listener)
{
	struct sockaddr *name = (struct sockaddr *)&listener->resolved;
	int error = lookup_listener(listener);

	if (!error)
		error = accept_start(listener, &family, name, address_length(name));
	if (!error)
		address_note_bound(&listener->address, name);
	return error;
}

static int connect_to_peer(struct link *link, struct sockaddr_storage *peer)
{
	const struct sockaddr *name = (struct sockaddr *)peer;

	return connect_start(link, &family, name, address_length(name));
}

static int connect_to(struct link *link)
{
	return lookup_start(link, connect_to_peer);
}

static void locate(struct link *link, bool is_server, struct sockaddr_storage *address)
{
	int fd = socket_link_of(link)->on_control.watch.fd;
	socklen_t length = sizeof(*address);

	if (is_server)
		getsockname(fd, (struct sockaddr *)address, &length);
	else
		getpeername(fd, (struct sockaddr *)address, &length);
}

/* One lost packet holds back all that comes behind it, and on such a path for a long time. */
static bool congested(const struct link *base)
{
	struct tcp_info info = { .tcpi_snd_wnd = UINT32_MAX }; /* Linux tells it from 5.4 on */

	getsockopt(tcp_link_of(base)->socket.source.fd, IPPROTO_TCP, TCP_INFO, &info,
		   &(socklen_t){ sizeof(info) });
	/* All has arrived, and the peer does not read it. Its kernel still answers the probes. */
	if (info.tcpi_unacked == 0 && info.tcpi_snd_wnd < info.tcpi_snd_mss)
		return false;

	/* A delayed acknowledgement can draw a retransmission, which the peer reports as needless.
	 */
	bool loses = info.tcpi_total_retrans > info.tcpi_dsack_dups || info.tcpi_rcv_ooopack ||
		     info.tcpi_ca_state != TCP_CA_Open;

	return info.tcpi_rtt >=
		       (loses ? QUEUE_US : info.tcpi_min_rtt + DELAYED_ACK_US + QUEUE_US) &&
	       MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) < LATELY_MS;
}

static void verify(const struct link *base)
{
	const struct tcp_link *link = tcp_link_of(base);
	const struct input *in = &link->in;

	output_verify(&link->out);
	assert(link->socket.source.wants_output == (link->out.queued > 0));
	assert(!base->tx || (uint8_t *)link->out.frame == link->out.buffer + link->out.used);
	assert(link->prefix_len == (base->seal ? sizeof(struct frame_seal)
					       : offsetof(struct prefix, check) + check_len(base)));
	assert(in->start <= in->end && in->end <= BUFFER_BYTES);
	assert(in->start <= BUFFER_BYTES - FRAME_MAX);
	assert(!in->streaming || (in->start == 0 && in->stream.placed <= in->stream.taken));
}

/*
 * Input that meets a closed socket resets the connection, and the kernel then drops its unsent
 * output. So the socket stays open, and discards its input, until the peer has acknowledged all.
 */
static bool finish(struct link *base)
{
	struct tcp_link *link = tcp_link_of(base);
	int fd = link->socket.source.fd;
	int unacknowledged = 0;
	ssize_t got = recv(fd, link->in.buffer, BUFFER_BYTES, 0);

	if (got == 0 || (got < 0 && errno != EAGAIN))
		return true;
	if (link->out.queued > 0)
		output_write(link);
	if (link->out.queued > 0)
		return false;
	/*
	 * A FIN makes the peer close, which is quicker than waiting for its delayed ACK. SIOCOUTQ
	 * counts the FIN as one byte.
	 */
	shutdown(fd, SHUT_WR);
	ioctl(fd, SIOCOUTQ, &unacknowledged);
	return unacknowledged <= 1;
}

static void release(struct link *base)
{
	struct tcp_link *link = tcp_link_of(base);

	free(link->in.buffer);
	free(link->out.buffer);
}

static void seal(struct link *base);

/* A sealed link has a table of its own, so that a plain one pays nothing for sealing. */
#define TCP_TRANSPORT(...)                                                                         \
	{                                                                                          \
		.scheme = "tcp", .has_ports = true, .checked_by_default = true,                    \
		.link_size = sizeof(struct tcp_link), .listen = listen_on,                         \
		.unlisten = accept_stop, .connect = connect_to, .locate = locate,                  \
		.start = socket_start, .seal = seal, .congested = congested, .verify = verify,     \
		.finish = finish, .stop = socket_stop, .destroy = socket_destroy,                  \
		.reclaim = output_abandon, .release = release, __VA_ARGS__                         \
	}

const struct transport tcp_transport =
	TCP_TRANSPORT(.open = output_open, .attach = output_attach, .flush = output_flush);
static const struct transport sealed_transport =
	TCP_TRANSPORT(.open = output_open_sealed, .attach = output_attach_sealed,
		      .flush = output_flush_sealed);

static void seal(struct link *base)
{
	static const struct source_ops sealed_ops = { .poll = poll_sealed,
						      .arm = arm,
						      .costly = true };
	struct tcp_link *link = tcp_link_of(base);

	base->tx = base->tx_end = NULL;
	base->transport = &sealed_transport;
	link->socket.source.ops = &sealed_ops;
	link->prefix_len = sizeof(struct frame_seal);
	/* The peer waits for this end's next frame. Nothing plain may pass for sealed. */
	if (link->in.end > 0)
		link_fail(base, -EBADMSG, "bytes were added to the handshake on its way");
}
