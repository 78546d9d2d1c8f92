/* SPDX-License-Identifier: BSD-3-Clause */

/* What a link posts, and when that takes effect. */
#include <stdlib.h>

#include "net_internal.h"
#include "rpc/wire.h"

#define NARROW_BYTES 1500U

static void take_effect(void *arg);

struct packet *packet_new(const void *head, uint32_t head_len, uint32_t body_len)
{
	struct packet *packet = malloc(sizeof(*packet) + head_len + align8(body_len));

	check(packet, "no stray error", "cannot allocate a frame");
	*packet =
		(struct packet){ .posted = sim.steps, .head_len = head_len, .body_len = body_len };
	memcpy(packet->bytes, head, head_len);
	return packet;
}

/* `windows` is the transport's to use. Here it names the link that has the hold. */
void hold_take(struct hold *hold, struct sim_link *link)
{
	check(hold->count++ == 0 || hold->windows == link, "one link at a time",
	      "link %u is given memory that another can still touch",
	      link->end->connection->number);
	hold->windows = link;
}

struct op *op_post(struct sim_link *link, enum op_kind kind, struct hold *hold)
{
	struct op *op = malloc(sizeof(*op));

	check(op, "no stray error", "cannot allocate an operation");
	*op = (struct op){ .kind = kind,
			   .due = sim.now + path_delay(link->end->path),
			   .hold = hold };
	if (hold)
		hold_take(hold, link);
	link->op_count++;
	STAILQ_INSERT_TAIL(&link->posted, op, entry);
	return op;
}

/* On a path with a rate, the operation waits for its turn and then takes its time. */
void op_occupy(struct op *op, struct path *path, uint32_t bytes)
{
	if (path->rate == 0)
		return;
	path->busy_until = MAX(path->busy_until, sim.now) + bytes * GYRE_SEC / path->rate;
	op->due = MAX(op->due, path->busy_until);
}

void op_gather(const struct op *op, uint8_t *to)
{
	for (unsigned i = 0; i < op->piece_count; i++)
		to = mempcpy(to, op->pieces[i].iov_base, op->pieces[i].iov_len);
}

/* Says whether it has flipped a bit. An unchecked link promises nothing about damage. */
bool maybe_corrupt(bool checked, void *bytes, size_t length)
{
	if (!checked || length == 0 || !one_in(net.corrupt_odds))
		return false;

	uint64_t bit = chance_between(0, 8 * length - 1);

	trace("bit %" PRIu64 " of %zu bytes flips", bit, length);
	net.corruptions++;
	((uint8_t *)bytes)[bit / 8] ^= (uint8_t)(1U << bit % 8);
	return true;
}

static struct iovec add_check(struct link *link, struct packet *packet)
{
	uint8_t *body = packet->bytes + packet->head_len;
	struct frame frame = { packet->bytes, body, packet->head_len, packet->body_len, 0, 0 };

	packet->preamble.head_len = packet->head_len;
	packet->preamble.body_len = packet->body_len;
	packet->preamble.check = check_make(link, &frame, check_sum(0, body, packet->body_len));
	return (struct iovec){ &packet->preamble, sizeof(packet->preamble) };
}

static struct iovec add_seal(struct link *link, struct packet *packet)
{
	struct iovec body = { packet->bytes + packet->head_len, packet->body_len };
	struct vector plain = { .iov = &body, .length = packet->body_len };

	seal_frame(link, &packet->seal, packet->bytes, packet->head_len,
		   (struct seal_body){ &plain, 0, packet->body_len }, body.iov_base);
	return (struct iovec){ &packet->seal, sizeof(packet->seal) };
}

/* Adds the check or the seal, and then perhaps damages any one part of the frame. */
static void guard(struct link *link, struct packet *packet)
{
	const struct iovec parts[] = {
		packet->sealed ? add_seal(link, packet) : add_check(link, packet),
		{ packet->bytes, packet->head_len },
		{ packet->bytes + packet->head_len, packet->body_len },
	};
	const struct iovec *part = &parts[chance_below(RTE_DIM(parts))];

	packet->damaged = maybe_corrupt(true, part->iov_base, part->iov_len);
}

static struct op *close_frame(struct sim_link *link, uint32_t body_len, struct hold *hold)
{
	struct link *base = &link->link;
	uint32_t head_len = base->tx ? (uint32_t)(base->tx - link->head) : 0;
	struct op *op = head_len > 0 ? op_post(link, OP_SEND, hold) : NULL;

	check(base->tx <= base->tx_end && head_len % 8 == 0, "the transport's contract",
	      "a head of %u bytes does not suit its frame", head_len);
	if (op) {
		op->packet = packet_new(link->head, head_len, body_len);
		op->packet->has_credit = true;
		op->packet->sealed = base->seal;
		link->end->credits--;
		op_occupy(op, link->end->path, head_len + body_len);
	}
	base->tx = base->tx_end = NULL;
	return op;
}

bool send_has_room(struct sim_link *link)
{
	bool room = link->op_count < link->end->path->queue_depth;

	link->blocked |= !room;
	return room;
}

bool send_open(struct link *base, uint32_t head_len, uint32_t body_len)
{
	struct sim_link *link = sim_link_of(base);

	check(head_len <= HEAD_MAX, "the transport's contract", "a head has %u bytes", head_len);
	close_frame(link, 0, NULL);
	link->blocked |= link->end->credits == 0;
	if (link->end->credits == 0 || !send_has_room(link))
		return false;
	base->tx = link->head;
	base->tx_end = link->head + (body_len > 0 ? head_len : PACK_MAX);
	return true;
}

static uint32_t longest_body(const struct sim_link *link)
{
	if (link->end->path->rate > 0 && link->end->path->fabric != FABRIC_RDMA)
		return MAX(link->link.eager_bytes, LIMITED_CHUNK);
	switch (link->end->path->fabric) {
	case FABRIC_RDMA:
		return link->link.eager_bytes;
	case FABRIC_TCP:
		if (link->link.seal)
			return EAGER_MAX;
		return (uint32_t)chance_between(EAGER_MAX, UINT64_C(4) * EAGER_MAX);
	default:
		return (uint32_t)chance_between(link->link.eager_bytes, EAGER_MAX);
	}
}

uint32_t send_attach(struct link *base, struct vector *vector, uint32_t at, uint32_t length,
		     struct hold *hold)
{
	struct sim_link *link = sim_link_of(base);
	uint32_t longest = longest_body(link);
	uint32_t taken = MIN(length, longest);
	uint32_t mapped = taken;
	struct iovec pieces[PIECES_MAX];
	unsigned count = vector_slice(vector, at, &mapped, pieces, PIECES_MAX);
	bool held = hold && mapped == taken && link->end->path->fabric != FABRIC_SHM && !one_in(4);
	struct op *op = close_frame(link, taken, held ? hold : NULL);

	check(op, "the transport's contract", "a body has no head");
	if (held) {
		memcpy(op->pieces, pieces, count * sizeof(*pieces));
		op->piece_count = count;
	} else {
		vector_read(vector, at, op->packet->bytes + op->packet->head_len, taken);
	}
	return taken;
}

void send_with_invalidation(struct link *base, uint32_t key)
{
	struct sim_link *link = sim_link_of(base);
	struct op *op, *last = NULL;

	close_frame(link, 0, NULL);
	STAILQ_FOREACH(op, &link->posted, entry)
		last = op;
	check(last && last->packet && !last->packet->closes, "the transport's contract",
	      "link %u has no new frame to close a window with", link->end->connection->number);
	last->packet->closes = key;
}

/* When the link's next operation can take effect. */
static uint64_t effect_due(const struct sim_link *link)
{
	const struct op *op = STAILQ_FIRST(&link->posted);
	const struct end *end = link->end;

	if (!op || op->kind == OP_INVALIDATE)
		return op ? op->due : NEVER;
	if (end->path->narrow &&
	    (!op->packet || op->packet->head_len + op->packet->body_len > NARROW_BYTES))
		return NEVER;
	if (end->path->fabric == FABRIC_RDMA ? !end->peer->link
					     : op->hold && !STAILQ_EMPTY(&end->peer->arriving))
		return NEVER;
	return if_it_passes(end, MAX(op->due, sim.now));
}

/* A socket may take what is queued at once, and then lets go of its memory inside the flush. */
void send_flush(struct link *base)
{
	struct sim_link *link = sim_link_of(base);

	close_frame(link, 0, NULL);
	if (link->blocked)
		return;
	while (link->end->path->fabric == FABRIC_TCP && link->end->path->rate == 0 &&
	       effect_due(link) != NEVER && !one_in(4)) {
		take_effect(link);
		send_complete(link);
	}
	if (base->state == LINK_OPEN && link->end->credits > 0 &&
	    link->op_count < link->end->path->queue_depth && !one_in(4))
		send_open(base, 0, 0);
}

static void transmit(struct end *end, struct op *op)
{
	struct packet *packet = op->packet;

	op->packet = NULL;
	if (!end->peer->link) {
		free(packet);
		return;
	}
	op_gather(op, packet->bytes + packet->head_len);
	packet->arrives = sim.now + path_delay(end->path);
	if (one_in(net.lag_odds))
		packet->arrives += chance_spread(GYRE_MSEC, LAG_MAX_NS);
	if (packet->bytes[0] == MSG_PROOF) {
		packet->arrives = MAX(packet->arrives, net.proof_held_until);
		net.proof_held_until = 0;
	}
	if (packet->sealed || end->link->link.checked)
		guard(&end->link->link, packet);
	STAILQ_INSERT_TAIL(&end->peer->arriving, packet, entry);
}

static void take_effect(void *arg)
{
	struct sim_link *link = arg;
	struct end *end = link->end;
	struct op *op = STAILQ_FIRST(&link->posted);

	sim.actor = end->worker->name;
	if (op->kind == OP_SEND) {
		transmit(end, op);
	} else if (op->kind == OP_INVALIDATE) {
		op->window->open = false;
	} else if (!remote_transfer(end, op)) {
		connection_break(end->connection);
		return;
	}
	op->due = sim.now + (end->path->fabric == FABRIC_RDMA ? path_delay(end->path) : 0);
	STAILQ_REMOVE_HEAD(&link->posted, entry);
	STAILQ_INSERT_TAIL(&link->done, op, entry);
	connection_tempt(end->connection);
}

void send_offer(struct sim_link *link)
{
	sim_offer(effect_due(link), take_effect, link);
}

/* On RDMA the acknowledgement can be lost, although the operation took effect. */
uint64_t send_completion_due(const struct sim_link *link)
{
	const struct op *op = STAILQ_FIRST(&link->done);

	if (!op)
		return NEVER;
	return link->end->path->fabric == FABRIC_RDMA ? if_it_passes(link->end, op->due) : op->due;
}

static void retire(struct sim_link *link, struct op_queue *queue, bool completed)
{
	struct op *op = STAILQ_FIRST(queue);

	STAILQ_REMOVE_HEAD(queue, entry);
	link->op_count--;
	if (completed && op->window)
		window_free(link, op->window);
	if (completed && op->hold)
		op->hold->moved += op->remote.length;
	if (op->hold)
		hold_drop(op->hold);
	free(op->packet);
	free(op);
}

void send_complete(struct sim_link *link)
{
	retire(link, &link->done, true);
}

/* The last moment at which anything may take effect. A stream's frames can arrive long after. */
void send_linger(struct sim_link *link)
{
	while (effect_due(link) != NEVER && !one_in(4))
		take_effect(link);
}

void send_abandon(struct sim_link *link)
{
	while (!STAILQ_EMPTY(&link->done))
		retire(link, &link->done, false);
	while (!STAILQ_EMPTY(&link->posted))
		retire(link, &link->posted, false);
}
