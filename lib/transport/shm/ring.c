/* SPDX-License-Identifier: BSD-3-Clause */

/* Frames through the rings of a link in shared memory. */
#include <rte_atomic.h>

#include "transport/shm/internal.h"

/* The reader says how far it is once this much is done, not for each frame. */
#define PUBLISH_BYTES (RING_BYTES / 8)

#define IDLE_NS (200 * GYRE_MSEC)

/* One poll takes so many frames; each BODY_UNIT of a body counts as one more. */
#define POLL_FRAMES 16
#define BODY_UNIT   (RING_BYTES / 2 / POLL_FRAMES)

static_assert(PUBLISH_BYTES + 2 * (CHUNK_MAX + PACK_MAX + 2 * LINE_PAIR) <= RING_BYTES,
	      "a ring that has been read has room for any frame, wherever it wraps");

static void ring_init(struct ring *ring, const struct shm_link *link, enum direction direction)
{
	ring->at = ring->data = link->memory->ring[direction];
	ring->stop = ring->at + PUBLISH_BYTES;
	ring->stamp = link->salt;
	ring->signals = &link->memory->signals[direction];
}

void rings_init(struct shm_link *link, enum direction outward)
{
	ring_init(&link->out, link, outward);
	ring_init(&link->in, link, outward == TO_SERVER ? TO_CLIENT : TO_SERVER);
}

static inline uint32_t body_offset(uint32_t head_len)
{
	return RTE_ALIGN_CEIL((uint32_t)sizeof(struct record) + head_len, CACHE_LINE);
}

static inline uint32_t record_len(uint32_t head_len, uint32_t body_len)
{
	return RTE_ALIGN_CEIL(body_offset(head_len) + body_len, LINE_PAIR);
}

static inline uint32_t bytes_to_end(const struct ring *ring)
{
	return RING_BYTES - (uint32_t)(ring->at - ring->data);
}

static inline void advance(struct ring *ring, uint32_t length)
{
	ring->at += length;
	ring->stamp += length;
}

static OUT_OF_LINE void ring_bell(struct shm_link *link)
{
	if (atomic_exchange(&link->out.signals->reader_asleep, 0))
		send(link->source.fd, "", 1, MSG_NOSIGNAL);
}

/* After a store that the peer must act on. With the barrier in arm(), one side sees the other. */
static inline void wake_peer(struct shm_link *link)
{
	rte_smp_mb();
	if (unlikely(atomic_load_explicit(&link->out.signals->reader_asleep, memory_order_relaxed)))
		ring_bell(link);
}

static inline void publish(struct ring *ring, uint64_t lengths, uint32_t length)
{
	struct record *record = (struct record *)ring->at;
	uint64_t stamp = ring->stamp;

	advance(ring, length);
	atomic_store_explicit(&record->lengths, lengths, memory_order_relaxed);
	atomic_store_explicit(&record->stamp, stamp, memory_order_release);
}

/*
 * The first line goes last and at one go: the reader keeps pulling at it, and each time that it won
 * it back would cost another trip between the cores.
 */
static inline void write_head(struct shm_link *link, size_t head_len)
{
	uint8_t *head = link->out.at + sizeof(struct record);

	if (head_len > SHORT_HEAD)
		memcpy(head + FIRST_LINE, link->head + FIRST_LINE, head_len - FIRST_LINE);
	else if (likely(head_len > FIRST_LINE))
		memcpy(head + FIRST_LINE, link->head + FIRST_LINE, CACHE_LINE);
	atomic_signal_fence(memory_order_seq_cst);
	memcpy(head, link->head, FIRST_LINE);
}

/* The body, if there is one, is in place. */
static void close_frame(struct shm_link *link, uint32_t body_len)
{
	struct link *base = &link->socket.link;
	uint32_t head_len = base->tx ? (uint32_t)(base->tx - link->head) : 0;

	base->tx = base->tx_end = NULL;
	if (head_len == 0)
		return;
	write_head(link, head_len);
	publish(&link->out, head_len | (uint64_t)body_len << 32, record_len(head_len, body_len));
	link->unannounced = true;
}

/* A `consumed` that is nonsense can only stall the peer's own link, or garble what it reads. */
static OUT_OF_LINE bool find_room(struct shm_link *link, uint32_t length)
{
	struct ring *ring = &link->out;
	uint64_t consumed = atomic_load_explicit(&ring->signals->consumed, memory_order_acquire);
	uint32_t room = RING_BYTES - (uint32_t)MIN(ring->stamp - link->salt - consumed, RING_BYTES);
	uint32_t tail = bytes_to_end(ring);

	if (room < length + (length > tail ? tail : 0))
		return false;
	if (length > tail) {
		if (tail > 0)
			publish(ring, RECORD_WRAP, tail);
		ring->at = ring->data;
		room -= tail;
	}
	ring->stop = ring->at + MIN(room, bytes_to_end(ring));
	return true;
}

static inline bool has_room(struct shm_link *link, uint32_t length)
{
	return likely(link->out.stop - link->out.at >= length) || find_room(link, length);
}

static inline void open_frame(struct shm_link *link, uint32_t head_len)
{
	link->socket.link.tx = link->head;
	link->socket.link.tx_end = link->head + head_len;
}

bool ring_open(struct link *base, uint32_t head_len, uint32_t body_len)
{
	struct shm_link *link = shm_link_of(base);

	close_frame(link, 0);
	if (body_len == 0)
		head_len = MAX(head_len, PACK_BYTES);

	uint32_t length = record_len(head_len, MIN(body_len, CHUNK_MAX));

	if (unlikely(!has_room(link, length))) {
		link->blocked_on = length;
		source_heat(base->reactor, &link->source);
		return false;
	}
	open_frame(link, head_len);
	return true;
}

uint32_t ring_attach(struct link *base, struct vector *vector, uint32_t at, uint32_t length,
		     struct hold *hold)
{
	struct shm_link *link = shm_link_of(base);
	uint32_t head_len = (uint32_t)(base->tx - link->head);

	length = MIN(length, CHUNK_MAX);
	vector_read(vector, at, link->out.at + body_offset(head_len), length);
	close_frame(link, length);
	if (length == CHUNK_MAX)
		wake_peer(link); /* it can copy this one out while we copy the next one in */
	return length;
}

/* While the peer is busy with these frames the next is opened, to be ready when it answers. */
OUT_OF_LINE void ring_flush(struct link *base)
{
	struct shm_link *link = shm_link_of(base);

	close_frame(link, 0);
	if (link->unannounced)
		wake_peer(link);
	link->unannounced = false;
	if (likely(link->blocked_on == 0 && has_room(link, record_len(PACK_BYTES, 0))))
		open_frame(link, PACK_BYTES);
}

/* The same, for a frame that was opened so. If it fits a pair of lines, it never really closes. */
static inline void flush_appended(struct shm_link *link)
{
	struct link *base = &link->socket.link;
	size_t head_len = (uintptr_t)base->tx - (uintptr_t)link->head;

	if (unlikely(head_len - 1 >= SHORT_HEAD ||
		     link->out.stop - link->out.at < LINE_PAIR + record_len(PACK_BYTES, 0))) {
		ring_flush(base);
		return;
	}
	write_head(link, head_len);
	publish(&link->out, head_len, LINE_PAIR);
	base->tx = link->head;
	wake_peer(link);
}

static inline bool has_frame(const struct shm_link *link)
{
	const struct record *record = (const struct record *)link->in.at;

	return atomic_load_explicit(&record->stamp, memory_order_acquire) == link->in.stamp;
}

static OUT_OF_LINE void tell_consumed(struct shm_link *link)
{
	struct ring *ring = &link->in;

	if (bytes_to_end(ring) == 0)
		ring->at = ring->data;
	ring->stop = ring->at + MIN(PUBLISH_BYTES, bytes_to_end(ring));
	atomic_store_explicit(&ring->signals->consumed, ring->stamp - link->salt,
			      memory_order_release);
	rte_smp_mb();
	if (atomic_load_explicit(&ring->signals->writer_blocked, memory_order_relaxed) &&
	    atomic_exchange(&ring->signals->writer_blocked, 0))
		wake_peer(link);
}

static inline void consume(struct shm_link *link, uint32_t length)
{
	advance(&link->in, length);
	if (unlikely(link->in.at >= link->in.stop))
		tell_consumed(link);
}

/* A frame costs no doorbell, so what answers it does not wait for the end of the turn. */
static ALWAYS_INLINE void deliver(struct shm_link *link, const struct frame *frame, uint32_t length)
{
	if (likely(link_deliver(&link->socket.link, frame)))
		flush_appended(link);
	else
		link_pump_early(&link->socket.link);
	consume(link, length);
}

static inline void take_short_frame(struct shm_link *link, uint32_t head_len)
{
	_Alignas(16) uint8_t head[SHORT_HEAD];

	memcpy(head, link->in.at + sizeof(struct record), sizeof(head));
	deliver(link, &(struct frame){ .head = head, .head_len = head_len }, LINE_PAIR);
}

/* Returns what its body counts against the budget. */
static OUT_OF_LINE int take_long_frame(struct shm_link *link, uint32_t head_len, uint32_t body_len)
{
	_Alignas(16) uint8_t head[PACK_MAX];
	struct frame frame = { .head = head, .head_len = head_len, .body_len = body_len };

	if (unlikely(head_len == RECORD_WRAP)) {
		consume(link, bytes_to_end(&link->in));
		return 0;
	}
	if (unlikely(head_len > PACK_MAX || body_len > CHUNK_MAX ||
		     record_len(head_len, body_len) > bytes_to_end(&link->in))) {
		link_fail(&link->socket.link, -EPROTO, "the peer wrote a malformed frame");
		return 0;
	}
	memcpy(head, link->in.at + sizeof(struct record), head_len);
	if (body_len > 0)
		frame.body = link->in.at + body_offset(head_len);
	deliver(link, &frame, record_len(head_len, body_len));
	return (int)(body_len / BODY_UNIT);
}

static OUT_OF_LINE bool attend(struct shm_link *link)
{
	struct link *base = &link->socket.link;

	if (link->hung_up && !has_frame(link) && base->state == LINK_OPEN) {
		link_fail(base, -ECONNRESET, "the peer closed the link, or its process ended");
		return true;
	}
	if (link->blocked_on == 0 || !has_room(link, link->blocked_on))
		return false;
	link->blocked_on = 0;
	link_schedule(base);
	return true;
}

static OUT_OF_LINE bool disarm_and_attend(struct shm_link *link)
{
	if (link->armed)
		atomic_store_explicit(&link->in.signals->reader_asleep, 0, memory_order_relaxed);
	link->armed = false;
	return attend(link);
}

static inline bool tend(struct shm_link *link)
{
	return unlikely(link->blocked_on > 0 || link->armed || link->hung_up) &&
	       disarm_and_attend(link);
}

/* There is at least one. */
static OUT_OF_LINE bool take_frames(struct shm_link *link)
{
	int budget = POLL_FRAMES;

	while (likely(link->socket.link.state == LINK_OPEN)) {
		const struct record *record = (const struct record *)link->in.at;
		uint64_t lengths = atomic_load_explicit(&record->lengths, memory_order_relaxed);

		if (likely(lengths <= SHORT_HEAD))
			take_short_frame(link, (uint32_t)lengths);
		else
			budget -= take_long_frame(link, (uint32_t)lengths, lengths >> 32);
		if (!has_frame(link) || --budget <= 0)
			break;
	}
	tend(link);
	return true;
}

static bool poll_ring(struct source *source)
{
	struct shm_link *link = container_of(source, struct shm_link, source);

	/* So that a frame's second line comes beside its first, and not after it. */
	__builtin_prefetch(link->in.at + CACHE_LINE);
	return has_frame(link) ? take_frames(link) : tend(link);
}

/* Heartbeats alone would in time go all round the ring, and make each of its pages resident. */
static void rewind_if_idle(struct shm_link *link)
{
	struct link *base = &link->socket.link;
	struct ring *ring = &link->out;
	uint32_t tail = bytes_to_end(ring);
	bool idle = link->armed_at != 0 && base->reactor->now >= link->armed_at + IDLE_NS;

	link->armed_at = base->reactor->now;
	if (likely(!idle) || base->state != LINK_OPEN || base->task.queued || tail == 0 ||
	    RING_BYTES - tail < PAGE_BYTES || !has_room(link, tail))
		return;
	publish(ring, RECORD_WRAP, tail);
	ring->at = ring->stop = ring->data;
	link->unannounced = true;
	ring_flush(base);
}

static bool arm(struct source *source)
{
	struct shm_link *link = container_of(source, struct shm_link, source);
	uint8_t rings[64];

	if (source->signalled && recv(source->fd, rings, sizeof(rings), 0) == 0)
		link->hung_up = true;
	source->signalled = false;
	rewind_if_idle(link);
	link->armed = true;
	atomic_store_explicit(&link->in.signals->reader_asleep, 1, memory_order_relaxed);
	if (link->blocked_on > 0)
		atomic_store_explicit(&link->out.signals->writer_blocked, 1, memory_order_relaxed);
	rte_smp_mb();
	return !has_frame(link) && !attend(link);
}

const struct source_ops shm_source_ops = { .poll = poll_ring, .arm = arm };
