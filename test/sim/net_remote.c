/* SPDX-License-Identifier: BSD-3-Clause */

/* Windows, READ and WRITE. */
#include "net_internal.h"

static unsigned count_segments(struct link *link, struct vector *vector, enum direction direction,
			       unsigned max)
{
	unsigned count = 0;

	if (vector->length % UNREGISTERED_MULTIPLE == 0)
		return 0;
	for (uint32_t at = 0; at < vector->length; count++)
		at += (uint32_t)vector_piece(vector, at, vector->length - at).iov_len;
	return count <= max ? count : 0;
}

static int prepare(struct link *base, unsigned count)
{
	struct sim_link *link = sim_link_of(base);
	unsigned windows = link->end->path->windows;
	unsigned unused = 0;

	if (count > windows)
		return -ENOTSUP;
	if (one_in(8)) {
		link_schedule_next_turn(base);
		return -EAGAIN;
	}
	for (unsigned i = 0; i < windows; i++)
		unused += !link->windows[i].hold;
	link->wants_windows |= count > unused;
	if (count > unused)
		return -ENOBUFS;
	return send_has_room(link) ? 0 : -EAGAIN;
}

static void expose(struct link *base, struct vector *vector, enum direction direction,
		   struct remote_segment *segments, struct hold *hold)
{
	struct sim_link *link = sim_link_of(base);
	struct window *window = link->windows;

	for (uint32_t at = 0; at < vector->length; at += segments++->length) {
		while (window->hold)
			window++;
		*window = (struct window){
			.hold = hold,
			.memory = vector_piece(vector, at, vector->length - at),
			.key = ++link->last_key,
			.direction = direction,
			.open = true,
		};
		hold_take(hold, link);
		/* Addresses count from each window's start, so no frame depends on malloc(). */
		*segments =
			(struct remote_segment){ 0, window->key, (uint32_t)window->memory.iov_len };
	}
}

static void revoke_windows(struct link *base, struct hold *hold)
{
	struct sim_link *link = sim_link_of(base);

	for (struct window *w = link->windows; w < link->windows + link->end->path->windows; w++) {
		if (w->hold != hold || w->revoked)
			continue;
		w->revoked = true;
		if (w->open) {
			op_post(link, OP_INVALIDATE, NULL)->window = w;
		} else {
			window_free(link, w);
		}
	}
}

struct window *window_close(struct sim_link *link, uint32_t key)
{
	for (struct window *w = link->windows; w < link->windows + link->end->path->windows; w++) {
		if (w->open && !w->revoked && w->key == key) {
			w->open = false;
			return w;
		}
	}
	check(net.forged, "no window is closed twice", "window %u of link %u", key,
	      link->end->connection->number);
	link_fail(&link->link, -EIO, "a reply names a window that is not open");
	return NULL;
}

void window_free(struct sim_link *link, struct window *window)
{
	struct hold *hold = window->hold;

	*window = (struct window){ 0 };
	link->blocked |= link->wants_windows;
	link->wants_windows = false;
	hold_drop(hold);
}

static uint32_t move(struct link *base, enum direction direction, struct vector *vector,
		     uint32_t at, struct remote_segment remote, struct hold *hold)
{
	struct sim_link *link = sim_link_of(base);

	if (!send_has_room(link))
		return 0;

	struct op *op = op_post(link, direction == TO_SERVER ? OP_READ : OP_WRITE, hold);

	if (one_in(2))
		remote.length = (uint32_t)chance_between(1, remote.length);
	if (link->end->path->rate > 0)
		remote.length = MIN(remote.length, LIMITED_CHUNK);
	op->piece_count = vector_slice(vector, at, &remote.length, op->pieces, PIECES_MAX);
	op->remote = remote;
	op_occupy(op, link->end->path, remote.length);
	return remote.length;
}

const struct remote_ops sim_remote_ops = {
	.segments = count_segments,
	.prepare = prepare,
	.expose = expose,
	.revoke = revoke_windows,
	.move = move,
	.invalidate = send_with_invalidation,
};

static uint8_t *remote_memory(const struct end *peer, const struct op *op)
{
	const struct remote_segment *remote = &op->remote;

	for (unsigned i = 0; i < peer->path->windows; i++) {
		const struct window *window = &peer->link->windows[i];

		if (window->open && window->key == remote->key &&
		    window->direction == (op->kind == OP_READ ? TO_SERVER : TO_CLIENT) &&
		    remote->address <= window->memory.iov_len &&
		    remote->length <= window->memory.iov_len - remote->address)
			return (uint8_t *)window->memory.iov_base + remote->address;
	}
	return NULL;
}

/* False if the peer has no such window, which costs the link. */
bool remote_transfer(struct end *end, const struct op *op)
{
	uint8_t *memory = remote_memory(end->peer, op);

	trace("link %u %s %u bytes at %" PRIu64 " of window %u", end->connection->number,
	      op->kind == OP_READ ? "reads" : "writes", op->remote.length, op->remote.address,
	      op->remote.key);
	check(memory || net.forged, "no transfer meets a closed window", "window %u of link %u",
	      op->remote.key, end->connection->number);
	if (!memory)
		return false;
	if (op->kind == OP_WRITE) {
		op_gather(op, memory);
		maybe_corrupt(end->link->link.checked, memory, op->remote.length);
		return true;
	}
	for (unsigned i = 0; i < op->piece_count; memory += op->pieces[i++].iov_len)
		memcpy(op->pieces[i].iov_base, memory, op->pieces[i].iov_len);

	const struct iovec *piece = &op->pieces[chance_below(op->piece_count)];

	maybe_corrupt(end->link->link.checked, piece->iov_base, piece->iov_len);
	return true;
}
