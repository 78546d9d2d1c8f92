/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing frames into the ring that the peer reads. */
#include "transport/shm/ring.h"

#define IDLE_NS (200 * GYRE_MSEC)
/* For one poll: about as many lines as a core can have stores waiting for. */
#define CLAIM_BYTES 4096U

OUT_OF_LINE void ring_send_wakeup(struct shm_link *link)
{
	if (atomic_exchange(&link->out.signals->reader_asleep, 0))
		send(link->socket.source.fd, "", 1, MSG_NOSIGNAL);
}

void ring_announce(struct shm_link *link)
{
	if (link->unannounced)
		ring_wake_peer(link);
	link->unannounced = link->announce_late = false;
}

/*
 * Expects the next record to be as long as the shorter of the last two long ones. So a single long
 * record, such as a link's MTU probe, makes no more pages resident. The first pair of lines is left
 * to the reader, which polls it.
 */
static inline void plan_claim(struct shm_link *link, uint32_t length)
{
	link->claim_start = LINE_PAIR;
	link->claim_length = MIN(length - LINE_PAIR, link->last_excess);
	link->last_excess = length - LINE_PAIR;
}

static inline uint32_t open_head_len(const struct shm_link *link)
{
	return (uint32_t)(link->socket.link.tx - link->head);
}

/* Appends the check to the open frame's head, and returns its length. */
static OUT_OF_LINE uint32_t append_check(struct shm_link *link, uint32_t head_len,
					 struct vector *body, uint32_t at, uint32_t body_len)
{
	struct frame frame = { .head = link->head, .head_len = head_len, .body_len = body_len };
	struct frame_check check = check_make(&link->socket.link, &frame,
					      body ? check_sum_vector(body, at, body_len) : 0);

	memcpy(link->head + head_len, &check, sizeof(check));
	return sizeof(check);
}

/* Ends the open frame, and publishes it. Its body, if any, is already in the ring. */
static ALWAYS_INLINE void publish_frame(struct shm_link *link, uint32_t head_len, uint32_t body_len)
{
	uint32_t length = record_len(head_len, body_len);

	link->socket.link.tx = link->socket.link.tx_end = NULL;
	link->unannounced = true;
	if (length > LINE_PAIR)
		plan_claim(link, length);
	ring_publish(link, head_len, body_len, length);
}

static OUT_OF_LINE void publish_pack(struct shm_link *link)
{
	uint32_t head_len = open_head_len(link);

	if (unlikely(link->socket.link.checked))
		head_len += append_check(link, head_len, NULL, 0, 0);
	publish_frame(link, head_len, 0);
}

static inline bool has_unsent_pack(const struct shm_link *link)
{
	return (uintptr_t)link->socket.link.tx > (uintptr_t)link->head;
}

/* Ends the open frame, if there is one, without a body. An empty one is dropped. */
static inline void close_pack(struct shm_link *link)
{
	struct link *base = &link->socket.link;

	if (!base->tx)
		return;
	if (base->tx != link->head)
		publish_pack(link);
	base->tx = base->tx_end = NULL;
}

static void publish_wrap(struct ring *ring, uint32_t tail)
{
	uint64_t stamp;
	struct record *record = ring_take(ring, tail, &stamp);

	record_publish(record, RECORD_WRAP, stamp);
}

/* A `consumed` that is nonsense can only stall the peer's own link, or garble what it reads. */
OUT_OF_LINE bool ring_find_space(struct shm_link *link, uint32_t length)
{
	struct ring *ring = &link->out;
	uint64_t consumed = atomic_load_explicit(&ring->signals->consumed, memory_order_acquire);
	uint32_t space =
		RING_BYTES - (uint32_t)MIN(ring->stamp - link->salt - consumed, RING_BYTES);
	uint32_t tail = bytes_to_end(ring);

	if (space < length + (length > tail ? tail : 0))
		return false;
	if (length > tail) {
		if (tail > 0)
			publish_wrap(ring, tail);
		ring->at = ring->data;
		space -= tail;
	}
	ring->stop = ring->at + MIN(space, bytes_to_end(ring));
	return true;
}

static inline void open_frame(struct shm_link *link, uint32_t head_len)
{
	link->socket.link.tx = link->head;
	link->socket.link.tx_end = link->head + head_len;
}

static OUT_OF_LINE bool open_any(struct shm_link *link, uint32_t head_len, uint32_t body_len)
{
	struct link *base = &link->socket.link;

	close_pack(link);
	if (body_len == 0)
		head_len = MAX(head_len, PACK_BYTES);

	uint32_t length = record_len(head_len + check_len(base), MIN(body_len, CHUNK_MAX));

	if (unlikely(!ring_has_space(link, length))) {
		link->blocked_on = length;
		source_heat(base->reactor, &link->socket.source);
		return false;
	}
	open_frame(link, head_len);
	return true;
}

static_assert(HEAD_MAX <= PACK_BYTES, "the space for a pack is enough for the head of any frame");

/* Mostly nothing has been written since the last flush, and the ring has space for any head. */
bool ring_open(struct link *base, uint32_t head_len, uint32_t body_len)
{
	struct shm_link *link = shm_link_of(base);

	if (unlikely(has_unsent_pack(link) || body_len == 0 ||
		     (size_t)(link->out.stop - link->out.at) < LINE_PAIR + PACK_RECORD + body_len))
		return open_any(link, head_len, body_len);
	open_frame(link, head_len);
	return true;
}

/* For a frame that is checked, has a long head, or takes a whole chunk of a bulk payload. */
static OUT_OF_LINE uint32_t attach_any(struct shm_link *link, struct vector *vector, uint32_t at,
				       uint32_t length)
{
	uint32_t head_len = open_head_len(link);

	length = MIN(length, CHUNK_MAX);
	if (link->socket.link.checked)
		head_len += append_check(link, head_len, vector, at, length);

	uint8_t *body = link->out.at + body_offset(head_len);

	if (length == CHUNK_MAX)
		bulk_copy(&link->bulk, vector, at, body, length);
	else
		vector_read(vector, at, body, length);
	publish_frame(link, head_len, length);
	if (length == CHUNK_MAX)
		ring_wake_peer(link); /* it can copy this one out while we copy the next one in */
	return length;
}

uint32_t ring_attach(struct link *base, struct vector *vector, uint32_t at, uint32_t length,
		     struct hold *hold)
{
	struct shm_link *link = shm_link_of(base);

	if (unlikely(length >= CHUNK_MAX || open_head_len(link) > link->short_max))
		return attach_any(link, vector, at, length);
	vector_read(vector, at, link->out.at + body_offset(open_head_len(link)), length);
	assume(open_head_len(link) <= SHORT_HEAD);
	publish_frame(link, open_head_len(link), length);
	return length;
}

/*
 * While there is nothing to read: takes the lines for the next record out of the peer's cache, so
 * that the copy will not wait for them. A prefetch for writing was measured to gain nothing,
 * so this stores, at each line's end, where no stamp can lie.
 */
OUT_OF_LINE void ring_claim(struct shm_link *link)
{
	uint8_t *record = link->out.at;
	uint32_t start = link->claim_start;
	uint32_t length = MIN(link->claim_length, CLAIM_BYTES);
	uint32_t end = MIN(start + length, (uint32_t)(link->out.stop - record));

	for (uint32_t last = start + CACHE_LINE - 1; last < end; last += CACHE_LINE)
		record[last] = 0;
	link->claim_start += length;
	link->claim_length -= length;
}

/* While the peer is busy with these frames the next is opened, to be ready when it answers. */
OUT_OF_LINE void ring_flush_any(struct shm_link *link)
{
	close_pack(link);
	if (!link->announce_late)
		ring_announce(link);
	else if (link->unannounced)
		ring_wake_if_seen_asleep(link);
	if (likely(link->blocked_on == 0 && ring_has_space(link, PACK_RECORD)))
		open_frame(link, PACK_BYTES);
}

void ring_flush(struct link *base)
{
	ring_flush_inline(shm_link_of(base));
}

/*
 * Heartbeats alone would in time go all round the ring, and make each of its pages resident. The
 * space for an unsent pack lies where the ring is now: at its start the peer may still be reading.
 */
void ring_rewind_if_idle(struct shm_link *link)
{
	struct link *base = &link->socket.link;
	struct ring *ring = &link->out;
	uint32_t tail = bytes_to_end(ring);
	bool idle = link->armed_at != 0 && base->reactor->now >= link->armed_at + IDLE_NS;

	link->armed_at = base->reactor->now;
	if (likely(!idle) || !link_is_open(base) || base->task.queued || has_unsent_pack(link) ||
	    tail == 0 || RING_BYTES - tail < PAGE_BYTES || !ring_has_space(link, tail))
		return;
	publish_wrap(ring, tail);
	ring->at = ring->stop = ring->data;
	link->unannounced = true;
	ring_flush_any(link);
}
