/* SPDX-License-Identifier: BSD-3-Clause */

/* Connections: making, breaking and ending them. */
#include <stdio.h>
#include <stdlib.h>

#include "net_internal.h"
#include "rpc/handshake.h"

#define SLOWDOWN     100U
#define LEARN_MAX_NS GYRE_SEC

struct net net;

static TAILQ_HEAD(, connection) connections = TAILQ_HEAD_INITIALIZER(connections);
static unsigned connection_count;

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare */
#define for_each_end(each)                                                                         \
	for (struct connection *each_ = TAILQ_FIRST(&connections); each_;                          \
	     each_ = TAILQ_NEXT(each_, entry))                                                     \
		for (struct end *each = each_->ends; each < each_->ends + DIRECTIONS; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

uint64_t path_delay(const struct path *path)
{
	return chance_spread(path->latency / 16, path->latency * (path->slow ? SLOWDOWN : 1));
}

static struct path *path_at(const struct address *address)
{
	return &net.paths[address->host[0] - '0'];
}

/* A listener's address has two digits: the path's, and the site's. */
static struct listener **listener_at(const struct address *address)
{
	return &path_at(address)->listeners[address->host[1] - '0'];
}

static int start_listening(struct listener *listener)
{
	if (*listener_at(&listener->address))
		return fail(-EADDRINUSE, "%s is in use", listener->address.text);
	*listener_at(&listener->address) = listener;
	return 0;
}

static void stop_listening(struct listener *listener)
{
	*listener_at(&listener->address) = NULL;
}

static void end_adopt(struct end *end, struct link *base)
{
	struct sim_link *link = sim_link_of(base);

	end->link = link;
	end->worker = worker_of(base->reactor);
	link->end = end;
	STAILQ_INIT(&link->posted);
	STAILQ_INIT(&link->done);
	if (end->path->has_remote[end - end->connection->ends])
		base->remote = &sim_remote_ops;
	STAILQ_INIT(&link->conduit.arriving);
	if (end->path->conduit_entries > 0 && !one_in(16))
		base->conduit.ops = &sim_conduit_ops;
	base->replies_invalidate = base->remote && !one_in(4);
}

/* Shared memory looks nothing up, and its name has one site for good. */
static enum site look_up(const struct path *path, struct lookup *lookup)
{
	struct endpoints found = { 0 };

	for (enum site site = 0; site < SITES; site++) {
		if (path->named_since[site] != NEVER)
			found.ids[found.count++] = site;
	}

	uint64_t chosen = found.ids[found.count > 1 ? lookup->attempt % found.count : 0];

	if (path->fabric != FABRIC_SHM) {
		lookup->chosen = chosen;
		lookup->found = found;
		lookup->complete = true;
	}
	return (enum site)chosen;
}

static int start_connecting(struct link *link)
{
	struct connection *connection = sim_alloc(sizeof(*connection));
	struct path *path = path_at(&link->address);

	connection->number = ++connection_count;
	connection->site = look_up(path, &link->lookup);
	connection->dialled_at = sim.now;
	connection->due = sim.now + path_delay(path);
	for (unsigned side = 0; side < DIRECTIONS; side++) {
		connection->ends[side] = (struct end){
			.connection = connection,
			.peer = &connection->ends[!side],
			.path = path,
			.credits = path->credits,
			.learns_at = NEVER,
		};
		STAILQ_INIT(&connection->ends[side].arriving);
	}
	end_adopt(&connection->ends[TO_SERVER], link);
	connection->broken_at = worker_of(link->reactor)->process->crashed ? 0 : NEVER;
	TAILQ_INSERT_HEAD(&connections, connection, entry);
	trace("link %u dials %s at site %u", connection->number, path->address, connection->site);
	return 0;
}

static struct verdict admit(struct end *end, const struct link *client)
{
	struct listener *listener = end->path->listeners[end->connection->site];
	struct connect_request request;

	if (!listener)
		return verdict_make(NULL, fail(-ECONNREFUSED, "nothing listens there"));

	struct link *link = link_new(client->transport);

	process_enter(process_of(listener->gyre));
	snprintf(link->address.text, sizeof(link->address.text), "link %u",
		 end->connection->number);
	memcpy(&request, client->request, CONNECT_BYTES);
	end->connection->damaged = maybe_corrupt(request.checked, &request, CONNECT_BYTES);

	struct verdict verdict = verdict_make(link, link_admit(link, listener, &request));

	if (verdict.error) {
		free(link);
		return verdict;
	}
	end_adopt(end, link);
	link_connected(link, 0);
	return verdict;
}

/* The request reaches the server's control thread, or the answer the client's. */
static void continue_connecting(void *arg)
{
	struct connection *connection = arg;
	struct end *client = &connection->ends[TO_SERVER];
	struct verdict *verdict = &connection->verdict;

	if (connection->state++ == CONNECTION_REQUESTED) {
		*verdict = admit(client->peer, &client->link->link);
		if (verdict->error)
			trace("link %u is refused: %s", connection->number, verdict->text);
		connection->damaged |= maybe_corrupt(verdict->checked, verdict, sizeof(*verdict));
		connection->due = sim.now + path_delay(client->path);
		connection_tempt(connection);
		return;
	}
	process_enter(client->worker->process);

	int error = verdict_read(&client->link->link, verdict);

	check(connection->damaged == (error == -EBADMSG), "damage is noticed",
	      "the connect of link %u gave %d", connection->number, error);
	link_connected(&client->link->link, error);
}

static int start(struct link *base)
{
	struct sim_link *link = sim_link_of(base);

	if (link->end->path->fabric != FABRIC_RDMA)
		return 0;
	link->landing = reactor_get_small(base->reactor);
	return link->landing ? 0 : fail(-ENOBUFS, "the pool has no buffer for another link");
}

static void stop(struct link *base)
{
	check(base->error != -EPROTO || net.forged, "the protocol", "%s", base->cause);
	if (sim_link_of(base)->landing)
		reactor_put(base->reactor, sim_link_of(base)->landing);
}

static void destroy(struct link *base)
{
	struct end *end = sim_link_of(base)->end;
	struct connection *connection = end->connection;
	struct packet *packet;

	trace("link %u is destroyed", connection->number);
	send_linger(end->link);
	conduit_destroy(end);
	end->link = NULL;
	while ((packet = STAILQ_FIRST(&end->arriving))) {
		STAILQ_REMOVE_HEAD(&end->arriving, entry);
		free(packet);
	}
	if (!end->peer->link)
		TAILQ_REMOVE(&connections, connection, entry);
	else if (connection->broken_at == NEVER)
		end->peer->learns_at = sim.now + path_delay(end->path);
}

static void reclaim(struct link *base)
{
	struct sim_link *link = sim_link_of(base);

	send_abandon(link);
	conduit_abandon(base);
	for (unsigned i = 0; i < link->end->path->windows; i++) {
		if (link->windows[i].hold)
			window_free(link, &link->windows[i]);
	}
}

/* READ, WRITE and a conduit would pass the seal by. */
static void seal(struct link *link)
{
	link->remote = NULL;
	link->conduit.ops = NULL;
}

static void verify(const struct link *link)
{
	conduit_verify(&link->conduit);
}

#define TRANSPORT(name, ...)                                                                       \
	{                                                                                          \
		.scheme = (name), .link_size = sizeof(struct sim_link), .listen = start_listening, \
		.unlisten = stop_listening, .connect = start_connecting, .start = start,           \
		.open = send_open, .attach = send_attach, .flush = send_flush, .stop = stop,       \
		.destroy = destroy, .reclaim = reclaim, __VA_ARGS__                                \
	}

static const struct transport transports[FABRICS] = {
	[FABRIC_RDMA] =
		TRANSPORT("rdma", .exchange = receive_exchange, .verify = verify, .seal = seal),
	[FABRIC_TCP] = TRANSPORT("tcp", .checked_by_default = true, .seal = seal),
	[FABRIC_SHM] = TRANSPORT("shm", .checked_by_default = false),
};

const struct transport *transport_find(const char *scheme, size_t length)
{
	for (unsigned i = 0; i < FABRICS; i++) {
		if (strncmp(transports[i].scheme, scheme, length) == 0)
			return &transports[i];
	}
	return NULL;
}

void connection_break(struct connection *connection)
{
	if (connection->broken_at != NEVER)
		return;
	trace("link %u breaks", connection->number);
	net.breaks++;
	connection->broken_at = sim.now;
	for (struct end *end = connection->ends; end < connection->ends + DIRECTIONS; end++) {
		uint64_t limit = one_in(4) ? LEARN_MAX_NS : end->path->latency * 4;

		if (end->learns_at == NEVER && !(net.silent_breaks && one_in(4)))
			end->learns_at = sim.now + chance_spread(100, limit);
	}
}

void connection_tempt(struct connection *connection)
{
	if (one_in(net.break_odds))
		connection_break(connection);
}

/* A peer's close travels like a frame, and on a stream it comes behind them. */
uint64_t end_learns_at(const struct end *end)
{
	if (end->connection->broken_at != NEVER)
		return end->learns_at;
	if (end->path->fabric != FABRIC_RDMA && !STAILQ_EMPTY(&end->arriving))
		return NEVER;
	return if_it_passes(end, end->learns_at);
}

/* A server has given the link to a session, and has closed the one which that had. */
void end_note_claim(struct end *end, const struct packet *proof)
{
	end->claimed = proof->posted;
	for_each_end(other)
	{
		if (other->link && other->link->link.state == LINK_CLOSING &&
		    other->link->link.owner == end->link->link.owner)
			check(other->claimed <= end->claimed || net.forged, "the newest link wins",
			      "link %u took a session from link %u, which had asked for it later",
			      end->connection->number, other->connection->number);
	}
}

static void break_from_control(void *arg)
{
	struct end *end = arg;

	process_enter(end->worker->process);
	end->learns_at = NEVER;
	link_break(&end->link->link, fail(-ECONNRESET, "link %u is over", end->connection->number));
}

void net_offer(void)
{
	for_each_end(end)
	{
		struct connection *connection = end->connection;

		if (!end->link)
			continue;
		if (connection->state != CONNECTION_SETTLED && end == &connection->ends[TO_SERVER])
			sim_offer(if_it_passes(end, connection->due), continue_connecting,
				  connection);
		send_offer(end->link);
		conduit_offer(end);
		if (end->link->link.state == LINK_OPEN)
			worker_offer(end->worker, receive_due(end));
		if (end->link->link.state != LINK_OPEN || end->path->fabric == FABRIC_RDMA)
			sim_offer(end_learns_at(end), break_from_control, end);
	}
}

bool net_poll(struct worker *worker)
{
	bool worked = false;

	for_each_end(end)
	{
		if (end->link && end->worker == worker)
			worked |= receive_poll(end);
	}
	return worked;
}

void net_begin(void)
{
	net = (struct net){ 0 };
	connection_count = 0;
}

bool net_is_empty(void)
{
	return TAILQ_EMPTY(&connections);
}

void net_add_path(enum fabric fabric, uint64_t latency)
{
	struct path *path = &net.paths[net.path_count];

	*path = (struct path){ .fabric = fabric, .latency = latency, .cut_at = NEVER };
	path->named_since[SITE_RIVAL] = NEVER;
	path->credits = (unsigned)chance_spread(1, 64);
	path->queue_depth = (unsigned)chance_spread(2, 128);
	if (fabric == FABRIC_RDMA) {
		path->windows = (unsigned)chance_spread(2, SEGMENTS_MAX);
		path->has_remote[TO_SERVER] = !one_in(3);
		path->has_remote[TO_CLIENT] = !one_in(10);
		path->conduit_entries = one_in(8) ? 0 : (unsigned)chance_between(2, PIECES_MAX);
	}
	snprintf(path->address, sizeof(path->address), "%s://%c", transports[fabric].scheme,
		 '0' + net.path_count++);
	trace("%s has %u credits, a queue of %u and %u windows", path->address, path->credits,
	      path->queue_depth, path->windows);
}

void net_limit_path(struct path *path, uint64_t rate)
{
	path->rate = rate;
	path->queue_depth = 2;
	path->credits = MAX(path->credits, 4);
	trace("%s carries %" PRIu64 " bytes/s", path->address, rate);
}

void net_listen_at(struct gyre_server *server, unsigned path, enum site site)
{
	char address[GYRE_ADDRESS_MAX];

	snprintf(address, sizeof(address), "%s%u", net.paths[path].address, site);
	must(gyre_server_listen(server, address, NULL));
}

void net_listen(struct gyre_server *server)
{
	for (unsigned i = 0; i < net.path_count; i++)
		net_listen_at(server, i, SITE_MAIN);
}

const char *net_addresses(void)
{
	static char list[PATHS_MAX * sizeof(net.paths[0].address)];
	int used = 0;

	for (unsigned i = 0; i < net.path_count; i++)
		used += sprintf(list + used, "%s%s", i > 0 ? "," : "", net.paths[i].address);
	return list;
}

void net_break_path(const struct path *path, unsigned odds)
{
	struct connection *connection;

	TAILQ_FOREACH(connection, &connections, entry) {
		if (connection->ends[0].path == path && one_in(odds))
			connection_break(connection);
	}
}

void net_crash(struct process *process)
{
	process->crashed = true;
	for_each_end(end)
	{
		if (end->link && end->worker->process == process)
			connection_break(end->connection);
	}
}

void net_inject(enum direction direction, const struct frame *frame)
{
	net.forged = true;
	for_each_end(sender)
	{
		if (sender != &sender->connection->ends[direction] || !sender->peer->link)
			continue;

		/* On RDMA a frame cannot be longer than the buffer that receives it. */
		uint32_t body_len = sender->path->fabric == FABRIC_RDMA
					    ? MIN(frame->body_len, EAGER_MIN)
					    : frame->body_len;
		struct packet *packet = packet_new(frame->head, frame->head_len, body_len);

		packet->forged = true;
		copy_bytes(packet->bytes + frame->head_len, frame->body, body_len);
		STAILQ_INSERT_TAIL(&sender->peer->arriving, packet, entry);
		return;
	}
}

static bool link_reaches(struct sim_link *link, const void *memory, size_t length)
{
	const struct op *op;

	for (unsigned i = 0; i < link->end->path->windows; i++) {
		if (link->windows[i].open && overlaps(link->windows[i].memory, memory, length))
			return true;
	}
	STAILQ_FOREACH(op, &link->posted, entry) {
		for (unsigned i = 0; i < op->piece_count; i++) {
			if (overlaps(op->pieces[i], memory, length))
				return true;
		}
	}
	return conduit_reaches(&link->conduit, memory, length);
}

bool net_reaches(const void *memory, size_t length)
{
	for_each_end(end)
	{
		if (end->link && link_reaches(end->link, memory, length))
			return true;
	}
	return false;
}

struct link_history net_history(const void *owner)
{
	for_each_end(end)
	{
		if (!end->link || end->link->link.owner != owner ||
		    end->link->link.state != LINK_OPEN)
			continue;
		return (struct link_history){
			.path = (unsigned)(end->path - net.paths),
			.site = end->connection->site,
			.dialled_at = end->connection->dialled_at,
			.round_trips = MIN(end->full_frames, end->peer->full_frames),
		};
	}
	return (struct link_history){ 0 };
}
