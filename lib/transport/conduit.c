/* SPDX-License-Identifier: BSD-3-Clause */

/* A conduit's states, and the accounts of its pieces. */
#include "env/log.h"
#include "transport/transport.h"

/* Less than a request may wait for its client before the session counts as slow. */
#define PATIENCE_NS (150 * GYRE_MSEC)

static_assert(CONDUIT_RING > 2 * CONDUIT_PIECES, "a client has space for all that it is told of");

static const uint8_t conduit_moves[CONDUIT_STATES] = {
	[CONDUIT_NONE] = STATES(CONDUIT_AWAITED, CONDUIT_OPENING, CONDUIT_FAILED),
	[CONDUIT_AWAITED] = STATES(CONDUIT_OPENING, CONDUIT_OPEN, CONDUIT_FAILED),
	[CONDUIT_OPENING] = STATES(CONDUIT_OPEN, CONDUIT_FAILED),
	[CONDUIT_OPEN] = STATES(CONDUIT_FAILED),
};

static void conduit_move(struct link *link, enum conduit_state to)
{
	if (link->conduit.state == CONDUIT_AWAITED) {
		reactor_timer(link->reactor, &link->conduit.patience, NEVER);
		link_schedule(link);
	}
	STATE_MOVE(conduit_state, &link->conduit, conduit_moves, to);
}

/* The bytes from an offset in a payload to the next cut. */
static uint32_t to_next_cut(uint32_t offset, uint8_t grain)
{
	return (1U << grain) - offset % (1U << grain);
}

/* A run that fits a piece still does when it is cut further, so no run is looked at again. */
uint8_t conduit_grain(struct link *link, enum conduit_way way, struct chunk_memory memory)
{
	const struct conduit *conduit = &link->conduit;
	struct vector *vector = memory.vector;
	uint8_t grain = GRAIN_MAX;

	if (!conduit->ops || conduit->state == CONDUIT_FAILED || vector->length < CONDUIT_BYTES_MIN)
		return 0;
	for (uint32_t at = 0; at < vector->length;) {
		uint32_t run = MIN(vector->length - at, to_next_cut(memory.start + at, grain));

		if (conduit->ops->reach(link, way, vector, at, run) == run)
			at += run;
		else if (--grain < GRAIN_MIN)
			return 0;
	}
	return grain;
}

static void stop_waiting(struct timer *timer)
{
	struct link *link = container_of(timer, struct link, conduit.patience);

	if (link_is_open(link))
		conduit_move(link, CONDUIT_OPENING);
}

void conduit_await(struct link *link)
{
	conduit_move(link, CONDUIT_AWAITED);
	timer_init(&link->conduit.patience, stop_waiting);
	reactor_timer(link->reactor, &link->conduit.patience, link->reactor->now + PATIENCE_NS);
}

bool conduit_dial(struct link *link, const struct conduit_token *token)
{
	struct conduit *conduit = &link->conduit;

	if (!conduit->ops || conduit->state != CONDUIT_NONE)
		return false;
	conduit->token = *token;
	conduit_move(link, CONDUIT_OPENING);
	conduit->ops->dial(link);
	return true;
}

static void add_piece(struct piece_queue *queue, struct piece piece)
{
	*piece_at(queue, queue->added++) = piece;
	queue->moving += piece.length;
	if (piece.hold)
		piece.hold->count++;
}

/* The caller drops the piece's hold, once the queue may be seen by whatever that leads to. */
static struct piece retire_piece(struct piece_queue *queue)
{
	struct piece piece = *piece_at(queue, queue->retired++);

	queue->moving -= piece.length;
	queue->stalls = 0;
	return piece;
}

static void post_pieces(struct link *link, enum conduit_way way)
{
	struct conduit *conduit = &link->conduit;
	struct piece_queue *queue = &conduit->queues[way];
	uint32_t first = queue->posted;
	uint32_t waiting = (way == CONDUIT_IN ? queue->added : queue->cleared) - first;
	uint32_t count = MIN(waiting, conduit->depth - (first - queue->retired));

	if (count == 0 || !link_is_open(link))
		return;
	queue->posted += count;
	piece_at(queue, queue->posted - 1)->signalled = true;
	conduit->ops->post(link, way, first, count);
}

/* The client sends first, as iWARP demands, and so the server knows that both ends are ready. */
void conduit_adopt(struct link *link, bool is_server, struct piece_queue queues[CONDUIT_WAYS],
		   uint32_t depth)
{
	struct conduit *conduit = &link->conduit;
	enum conduit_way way = is_server ? CONDUIT_IN : CONDUIT_OUT;

	assert(depth > 0 && depth <= CONDUIT_PIECES && !conduit->queues);
	conduit->is_server = is_server;
	conduit->queues = queues;
	conduit->depth = depth;
	queues[CONDUIT_IN].flight = queues[CONDUIT_OUT].flight = FLIGHT_FIRST;
	add_piece(&queues[way], (struct piece){ 0 });
	queues[way].cleared++;
	if (!is_server)
		conduit_move(link, CONDUIT_OPEN);
	post_pieces(link, way);
}

void conduit_limit(struct link *link, enum conduit_way way, struct chunk *chunk)
{
	struct conduit *conduit = &link->conduit;
	struct piece_queue *queue = &conduit->queues[way];
	uint32_t space = conduit->depth - (queue->added - queue->retired);
	/* Two chunks fill the conduit, so that one is under way while the next is being agreed. */
	uint32_t pieces = MIN(space, (conduit->depth + 1) / 2), half = queue->flight.limit / 2;
	bool full = queue->moving >= queue->flight.limit;

	queue->flight.limited |= full || chunk->length >= half;
	if (full || pieces == 0) {
		conduit->blocked = true;
		chunk->length = 0;
		return;
	}
	chunk->length = MIN(MIN(chunk->length, half), to_next_cut(chunk->offset, chunk->grain) +
							      ((pieces - 1) << chunk->grain));
}

bool conduit_add(struct link *link, enum conduit_way way, struct chunk chunk,
		 struct chunk_memory memory, bool cleared)
{
	struct conduit *conduit = &link->conduit;

	if (conduit->state == CONDUIT_FAILED) {
		link_fail(link, -ECONNRESET, "the peer uses a second connection that has failed");
		return true;
	}
	if (conduit->state != CONDUIT_OPEN || chunk.length == 0 || chunk.grain < GRAIN_MIN ||
	    chunk.grain > GRAIN_MAX)
		return false;

	struct piece_queue *queue = &conduit->queues[way];

	conduit->used = true;
	for (uint32_t done = 0, length; done < chunk.length; done += length) {
		uint32_t offset = chunk.offset + done;

		if (queue->added - queue->retired == CONDUIT_RING)
			return false;
		length = MIN(chunk.length - done, to_next_cut(offset, chunk.grain));
		add_piece(queue, (struct piece){ memory.vector, memory.hold, offset - memory.start,
						 length, done + length == chunk.length });
	}
	if (cleared)
		queue->cleared = queue->added;
	flight_note_post(&queue->flight, queue->added, link->reactor->now);
	post_pieces(link, way);
	return true;
}

struct clearance conduit_next_clearance(struct link *link)
{
	struct piece_queue *queue = &link->conduit.queues[CONDUIT_IN];
	struct clearance next = { .is_void = !piece_at(queue, queue->cleared)->vector };

	while (queue->cleared + next.pieces != queue->posted &&
	       !piece_at(queue, queue->cleared + next.pieces)->vector == next.is_void)
		next.pieces++;
	return next;
}

void conduit_note_cleared(struct link *link, struct clearance clearance)
{
	link->conduit.queues[CONDUIT_IN].cleared += clearance.pieces;
}

bool conduit_clear(struct link *link, struct clearance clearance)
{
	struct piece_queue *queue = link->conduit.used ? &link->conduit.queues[CONDUIT_OUT] : NULL;

	if (!queue || clearance.pieces > queue->added - queue->cleared)
		return false;
	for (uint32_t i = 0; i < clearance.pieces && clearance.is_void; i++)
		piece_at(queue, queue->cleared + i)->vector = NULL;
	queue->cleared += clearance.pieces;
	post_pieces(link, CONDUIT_OUT);
	return true;
}

uint32_t conduit_count_stall(struct conduit *conduit)
{
	uint32_t longest = 0;

	for (unsigned way = 0; way < CONDUIT_WAYS && conduit->used; way++) {
		struct piece_queue *queue = &conduit->queues[way];

		queue->stalls += queue->retired != queue->added;
		longest = MAX(longest, queue->stalls);
	}
	return longest;
}

/* A piece has completed, so another may be posted, or a chunk be added. */
static void use_space(struct link *link, enum conduit_way way)
{
	struct conduit *conduit = &link->conduit;
	struct piece_queue *queue = &conduit->queues[way];

	flight_note_completion(&queue->flight, queue->retired, link->reactor->now);
	post_pieces(link, way);
	if (conduit->blocked)
		link_schedule(link);
	conduit->blocked = false;
}

void conduit_received(struct link *link, uint32_t length)
{
	struct conduit *conduit = &link->conduit;
	struct piece_queue *queue = &conduit->queues[CONDUIT_IN];
	const struct piece *next = piece_at(queue, queue->retired);

	if (conduit->state == CONDUIT_FAILED)
		return;
	/* Only a client may find that it no longer has the bytes of a piece which was cleared. */
	if (queue->retired == queue->cleared ||
	    (length != (next->vector ? next->length : 0) && (length > 0 || !conduit->is_server))) {
		link_fail(link, -EPROTO,
			  "the peer sent a piece of a payload that was not asked for");
		return;
	}

	struct piece piece = retire_piece(queue);

	if (conduit->state != CONDUIT_OPEN) {
		conduit_move(link, CONDUIT_OPEN);
		return;
	}
	conduit->delivered = true;
	link->reactor->counters.conduit_bytes += length;
	use_space(link, CONDUIT_IN);
	if (link_is_open(link))
		link->events->landed(link, length > 0 ? piece.hold : NULL, piece.at, length);
	if (piece.hold)
		hold_drop(piece.hold);
}

void conduit_sent(struct link *link)
{
	struct conduit *conduit = &link->conduit;
	struct piece piece;

	do {
		piece = retire_piece(&conduit->queues[CONDUIT_OUT]);
		conduit->delivered |= piece.length > 0;
		link->reactor->counters.conduit_bytes += piece.vector ? piece.length : 0;
		if (piece.hold)
			hold_drop(piece.hold);
	} while (!piece.signalled);
	use_space(link, CONDUIT_OUT);
}

void conduit_fail(struct link *link, int error, const char *cause)
{
	struct conduit *conduit = &link->conduit;

	if (!link_is_open(link) || conduit->state == CONDUIT_FAILED)
		return;
	if (conduit->used) {
		link_fail(link, error, "%s", cause);
		return;
	}
	if (conduit->state != CONDUIT_OPEN)
		log_line(GYRE_LOG_NOTICE,
			 "%s: there is no second connection for bulk payloads, so those without "
			 "memory windows travel as frames: %s",
			 link->address.text, cause);
	conduit_move(link, CONDUIT_FAILED);
}

void conduit_abandon(struct link *link)
{
	if (link->conduit.state == CONDUIT_AWAITED)
		reactor_timer(link->reactor, &link->conduit.patience, NEVER);
	for (unsigned way = 0; way < CONDUIT_WAYS && link->conduit.queues; way++) {
		struct piece_queue *queue = &link->conduit.queues[way];

		while (queue->retired != queue->added) {
			struct hold *hold = retire_piece(queue).hold;

			if (hold)
				hold_drop(hold);
		}
	}
}

void conduit_verify(const struct conduit *conduit)
{
	assert(conduit->state != CONDUIT_AWAITED || conduit->patience.due != NEVER);
	assert(!conduit->used || conduit->state == CONDUIT_OPEN);
	for (unsigned way = 0; way < CONDUIT_WAYS && conduit->queues; way++) {
		struct piece_queue *queue = &conduit->queues[way];
		uint32_t added = queue->added - queue->retired, moving = 0;
		uint32_t posted = queue->posted - queue->retired;
		uint32_t cleared = queue->cleared - queue->retired;

		assert(added <= (conduit->is_server ? conduit->depth : CONDUIT_RING));
		assert(posted == MIN(way == CONDUIT_IN ? added : cleared, conduit->depth));
		assert(cleared <= (way == CONDUIT_IN ? posted : added));
		for (uint32_t i = queue->retired; i != queue->added; i++) {
			const struct piece *piece = piece_at(queue, i);

			assert(piece->hold ? piece->hold->count > 0 : !piece->vector);
			moving += piece->length;
		}
		assert(queue->moving == moving);
	}
}
