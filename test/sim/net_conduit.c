/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A link's conduit. A piece leaves its sender's memory, lands in its receiver's, and completes at
 * each end, all at different times and in no order with the link's frames.
 */
#include <stdlib.h>

#include "net_internal.h"

static struct sim_conduit *conduit_of(const struct end *end)
{
	return &end->link->conduit;
}

static uint32_t reach(struct link *base, enum conduit_way way, struct vector *vector, uint32_t at,
		      uint32_t length)
{
	struct iovec entries[PIECES_MAX];

	if (vector->length % UNREGISTERED_MULTIPLE == 0)
		return 0;
	vector_slice(vector, at, &length, entries, sim_link_of(base)->end->path->conduit_entries);
	return length;
}

static void expect(struct end *end, enum conduit_news news)
{
	conduit_of(end)->news = news;
	conduit_of(end)->news_at = sim.now + path_delay(end->path);
}

/* Some attempts fail, and some get no answer. */
static void dial(struct link *base)
{
	struct end *end = sim_link_of(base)->end;

	if (one_in(16))
		expect(end, NEWS_REFUSED);
	else if (end->peer->link && !one_in(32))
		expect(end->peer, NEWS_CONNECTED);
}

/* As hold_take(), for a hold that the conduit has counted up already, once for each piece. */
static void note_hold(struct sim_link *link, struct hold *hold)
{
	uint32_t pieces = 0;

	for (unsigned way = 0; way < CONDUIT_WAYS; way++) {
		struct piece_queue *queue = &link->conduit.queues[way];

		for (uint32_t i = queue->retired; i != queue->added; i++)
			pieces += piece_at(queue, i)->hold == hold;
	}
	hold->count -= pieces;
	hold_take(hold, link);
	hold->count += pieces - 1;
}

static void post(struct link *base, enum conduit_way way, uint32_t first, uint32_t count)
{
	struct sim_link *link = sim_link_of(base);
	struct piece_queue *queue = &link->conduit.queues[way];

	check(first + count - queue->retired <= base->conduit.depth, "the transport's contract",
	      "the conduit of link %u is overfilled", link->end->connection->number);
	for (uint32_t i = first; i != first + count; i++) {
		const struct piece *piece = piece_at(queue, i);

		if (piece->vector &&
		    reach(base, way, piece->vector, piece->at, piece->length) < piece->length) {
			check(net.forged, "the protocol", "a piece does not suit its memory");
			link_fail(base, -EFAULT, "a piece does not suit its memory");
			return;
		}
		if (piece->hold)
			note_hold(link, piece->hold);
		link->conduit.posted[way]++;
	}
}

const struct conduit_ops sim_conduit_ops = { .reach = reach, .dial = dial, .post = post };

static uint64_t leave_due(const struct end *end)
{
	const struct sim_conduit *conduit = conduit_of(end);

	if (conduit->left == conduit->posted[CONDUIT_OUT] || end->path->narrow || !end->peer->link)
		return NEVER;
	return if_it_passes(end, MAX(conduit->leaves_at, sim.now));
}

static void leave(void *arg)
{
	struct end *end = arg;
	struct sim_conduit *conduit = conduit_of(end);
	const struct piece *piece = piece_at(&conduit->queues[CONDUIT_OUT], conduit->left++);
	uint32_t length = piece->vector ? piece->length : 0;
	struct packet *packet = packet_new("", 0, length);
	struct op timing = { .due = sim.now + path_delay(end->path) };

	sim.actor = end->worker->name;
	trace("link %u sends a piece of %u bytes", end->connection->number, length);
	net.pieces++;
	net.void_pieces += length == 0 && conduit->left > 1;
	vector_read(piece->vector, piece->at, packet->bytes, length);
	maybe_corrupt(end->link->link.checked, packet->bytes, length);
	op_occupy(&timing, end->path, length);
	packet->arrives = timing.due;
	conduit->leaves_at = end->path->rate > 0 ? end->path->busy_until : 0;
	/* As on iWARP, a send may complete long before its bytes arrive. */
	conduit->done_at[CONDUIT_OUT] = MAX(conduit->leaves_at, sim.now + path_delay(end->path));
	if (one_in(net.lag_odds))
		packet->arrives += chance_spread(GYRE_MSEC, LAG_MAX_NS);
	STAILQ_INSERT_TAIL(&conduit_of(end->peer)->arriving, packet, entry);
	connection_tempt(end->connection);
}

static uint64_t land_due(const struct end *end)
{
	const struct packet *packet = STAILQ_FIRST(&conduit_of(end)->arriving);

	return packet ? if_it_passes(end, MAX(packet->arrives, sim.now)) : NEVER;
}

/* A device does this even for a link that has ended, until that is destroyed. */
static void land(void *arg)
{
	struct end *end = arg;
	struct sim_conduit *conduit = conduit_of(end);
	struct packet *packet = STAILQ_FIRST(&conduit->arriving);
	const struct piece *piece = piece_at(&conduit->queues[CONDUIT_IN], conduit->landed);
	bool fits = conduit->landed != conduit->posted[CONDUIT_IN] &&
		    packet->body_len <= (piece->vector ? piece->length : 0);

	sim.actor = end->worker->name;
	check(fits || net.forged, "no piece meets a missing receive", "%u bytes on link %u",
	      packet->body_len, end->connection->number);
	STAILQ_REMOVE_HEAD(&conduit->arriving, entry);
	if (fits) {
		vector_write(piece->vector, piece->at, packet->bytes, packet->body_len);
		conduit->lengths[conduit->landed++ % CONDUIT_RING] = packet->body_len;
		conduit->done_at[CONDUIT_IN] = sim.now + path_delay(end->path) / 2;
	} else {
		connection_break(end->connection);
	}
	free(packet);
}

void conduit_offer(struct end *end)
{
	sim_offer(leave_due(end), leave, end);
	sim_offer(land_due(end), land, end);
}

static uint64_t completion_due(const struct end *end, enum conduit_way way)
{
	struct sim_conduit *conduit = conduit_of(end);
	struct piece_queue *queue = &conduit->queues[way];

	if (way == CONDUIT_IN)
		return queue->retired != conduit->landed ? conduit->done_at[way] : NEVER;
	for (uint32_t i = queue->retired; i != conduit->left; i++) {
		if (piece_at(queue, i)->signalled)
			return if_it_passes(end, conduit->done_at[way]);
	}
	return NEVER;
}

static uint64_t news_due(const struct end *end)
{
	return conduit_of(end)->news ? if_it_passes(end, conduit_of(end)->news_at) : NEVER;
}

uint64_t conduit_due(const struct end *end)
{
	return MIN(news_due(end),
		   MIN(completion_due(end, CONDUIT_IN), completion_due(end, CONDUIT_OUT)));
}

static void take_news(struct end *end)
{
	struct sim_conduit *conduit = conduit_of(end);
	struct link *link = &end->link->link;
	bool is_server = end == &end->connection->ends[TO_CLIENT];
	enum conduit_news news = conduit->news;

	conduit->news = NEWS_NONE;
	/* Only a forgery makes a client dial a server that has not asked for that. */
	if (news == NEWS_REFUSED || link->conduit.state == CONDUIT_NONE) {
		conduit_fail(link, -ECONNREFUSED, "the conduit is refused");
		return;
	}
	trace("link %u has its conduit", end->connection->number);
	conduit_adopt(link, is_server, conduit->queues, (uint32_t)chance_spread(1, CONDUIT_PIECES));
	if (is_server && end->peer->link)
		expect(end->peer, NEWS_CONNECTED);
}

void conduit_poll(struct end *end)
{
	struct sim_conduit *conduit = conduit_of(end);
	uint32_t next = conduit->queues[CONDUIT_IN].retired;
	bool sent = completion_due(end, CONDUIT_OUT) <= sim.now;

	if (news_due(end) <= sim.now)
		take_news(end);
	else if (completion_due(end, CONDUIT_IN) <= sim.now && (!sent || one_in(2)))
		conduit_received(&end->link->link, conduit->lengths[next % CONDUIT_RING]);
	else
		conduit_sent(&end->link->link);
}

/* The last moment at which a piece may land. */
void conduit_destroy(struct end *end)
{
	struct packet *packet;

	while (land_due(end) != NEVER && !one_in(4))
		land(end);
	while ((packet = STAILQ_FIRST(&conduit_of(end)->arriving))) {
		STAILQ_REMOVE_HEAD(&conduit_of(end)->arriving, entry);
		free(packet);
	}
}

static bool piece_reaches(const struct piece *piece, const void *memory, size_t length)
{
	for (uint32_t done = 0; piece->vector && done < piece->length;) {
		struct iovec run =
			vector_piece(piece->vector, piece->at + done, piece->length - done);

		if (overlaps(run, memory, length))
			return true;
		done += (uint32_t)run.iov_len;
	}
	return false;
}

bool conduit_reaches(struct sim_conduit *conduit, const void *memory, size_t length)
{
	const uint32_t finished[] = {
		[CONDUIT_IN] = conduit->landed, [CONDUIT_OUT] = conduit->left
	};

	for (unsigned way = 0; way < CONDUIT_WAYS; way++) {
		struct piece_queue *queue = &conduit->queues[way];

		for (uint32_t i = finished[way]; i != queue->added; i++) {
			if (piece_reaches(piece_at(queue, i), memory, length))
				return true;
		}
	}
	return false;
}
