/* SPDX-License-Identifier: BSD-3-Clause */

/* Frames through the rings of a link in shared memory. */
#include <rte_atomic.h>

#include "transport/shm/internal.h"

/* The reader says how far it is once this much is done, not for each frame. */
#define PUBLISH_BYTES (RING_BYTES / 8)
/* How much of a head lies in a record's first cache line, and in its first two. */
#define FIRST_LINE (CACHE_LINE - (uint32_t)sizeof(struct record))
#define SHORT_HEAD (FIRST_LINE + CACHE_LINE)

/* Short frames let the peer start on the first messages while we write the next. */
#define PACK_BYTES 1536U

#define POLL_FRAMES 16U
#define POLL_BYTES  (RING_BYTES / 2)

static_assert(PUBLISH_BYTES + 2 * (CHUNK_MAX + PACK_MAX + 2 * LINE_PAIR) <= RING_BYTES,
	      "a ring that has been read has room for any frame, wherever it wraps");

static inline uint32_t body_offset(uint32_t head_len)
{
	return RTE_ALIGN_CEIL((uint32_t)sizeof(struct record) + head_len, CACHE_LINE);
}

static inline uint32_t record_len(uint32_t head_len, uint32_t body_len)
{
	return RTE_ALIGN_CEIL(body_offset(head_len) + body_len, LINE_PAIR);
}

static inline struct record *record_at(const struct ring *ring)
{
	return (struct record *)(ring->data + ring->position % RING_BYTES);
}

static inline uint32_t bytes_to_end(const struct ring *ring)
{
	return RING_BYTES - (uint32_t)(ring->position % RING_BYTES);
}

/* After a store that the peer must act on. With the barrier in arm(), one side sees the other. */
static inline void wake_peer(struct shm_link *link)
{
	atomic_uint *asleep = &link->out.signals->reader_asleep;

	rte_smp_mb();
	if (unlikely(atomic_load_explicit(asleep, memory_order_relaxed)) &&
	    atomic_exchange(asleep, 0))
		send(link->source.fd, "", 1, MSG_NOSIGNAL);
}

static inline void publish(struct shm_link *link, uint32_t head_len, uint32_t body_len,
			   uint32_t length)
{
	struct record *record = record_at(&link->out);

	atomic_store_explicit(&record->head_len, head_len, memory_order_relaxed);
	atomic_store_explicit(&record->body_len, body_len, memory_order_relaxed);
	atomic_store_explicit(&record->stamp, link->out.position + link->salt,
			      memory_order_release);
	link->out.position += length;
	link->published = true;
}

/*
 * The body, if there is one, is in place. The first line goes last and at one go: the reader keeps
 * pulling at it, and each time that it won it back would cost another trip between the cores.
 */
static inline void close_frame(struct shm_link *link, uint32_t body_len)
{
	struct link *base = &link->socket.link;
	uint32_t head_len = (uint32_t)(base->tx - link->head);
	uint8_t *head = (uint8_t *)(record_at(&link->out) + 1);

	base->tx = base->tx_end = NULL;
	if (unlikely(head_len == 0))
		return;
	if (unlikely(head_len > SHORT_HEAD))
		memcpy(head + FIRST_LINE, link->head + FIRST_LINE, head_len - FIRST_LINE);
	else if (head_len > FIRST_LINE)
		memcpy(head + FIRST_LINE, link->head + FIRST_LINE, CACHE_LINE);
	atomic_signal_fence(memory_order_seq_cst);
	memcpy(head, link->head, FIRST_LINE);
	publish(link, head_len, body_len, record_len(head_len, body_len));
}

/* A `consumed` that is nonsense can only make the peer's own frames overwrite each other. */
static inline bool has_room(struct ring *ring, uint32_t length)
{
	if (likely(ring->position + length - ring->consumed <= RING_BYTES))
		return true;
	ring->consumed = atomic_load_explicit(&ring->signals->consumed, memory_order_acquire);
	return ring->position + length - ring->consumed <= RING_BYTES;
}

bool ring_open(struct link *base, uint32_t head_len, uint32_t body_len)
{
	struct shm_link *link = shm_link_of(base);

	if (base->tx)
		close_frame(link, 0);
	if (body_len == 0)
		head_len = MAX(head_len, PACK_BYTES);

	uint32_t length = record_len(head_len, MIN(body_len, CHUNK_MAX));
	uint32_t skipped = length > bytes_to_end(&link->out) ? bytes_to_end(&link->out) : 0;

	if (unlikely(!has_room(&link->out, skipped + length))) {
		link->blocked_on = skipped + length;
		source_heat(base->reactor, &link->source);
		return false;
	}
	if (unlikely(skipped > 0))
		publish(link, RECORD_WRAP, 0, skipped);
	base->tx = link->head;
	base->tx_end = link->head + head_len;
	return true;
}

uint32_t ring_attach(struct link *base, struct vector *vector, uint32_t at, uint32_t length,
		     struct hold *hold)
{
	struct shm_link *link = shm_link_of(base);
	uint32_t head_len = (uint32_t)(base->tx - link->head);

	length = MIN(length, CHUNK_MAX);
	vector_read(vector, at, (uint8_t *)record_at(&link->out) + body_offset(head_len), length);
	close_frame(link, length);
	if (length == CHUNK_MAX)
		wake_peer(link); /* it can copy this one out while we copy the next one in */
	return length;
}

void ring_flush(struct link *base)
{
	struct shm_link *link = shm_link_of(base);

	if (likely(base->tx))
		close_frame(link, 0);
	if (likely(link->published))
		wake_peer(link);
	link->published = false;

	/*
	 * While the peer is busy with that, the next frame is opened, to be ready when it answers.
	 */
	if (likely(link->blocked_on == 0 && bytes_to_end(&link->out) >= record_len(PACK_BYTES, 0) &&
		   has_room(&link->out, record_len(PACK_BYTES, 0)))) {
		base->tx = link->head;
		base->tx_end = link->head + PACK_BYTES;
	}
}

static inline bool has_frame(const struct shm_link *link)
{
	return atomic_load_explicit(&record_at(&link->in)->stamp, memory_order_acquire) ==
	       link->in.position + link->salt;
}

static void tell_consumed(struct shm_link *link)
{
	struct ring *ring = &link->in;

	ring->consumed = ring->position;
	atomic_store_explicit(&ring->signals->consumed, ring->position, memory_order_release);
	rte_smp_mb();
	if (atomic_load_explicit(&ring->signals->writer_blocked, memory_order_relaxed) &&
	    atomic_exchange(&ring->signals->writer_blocked, 0))
		wake_peer(link);
}

static inline void take_frame(struct shm_link *link)
{
	struct link *base = &link->socket.link;
	const struct record *record = record_at(&link->in);
	_Alignas(16) uint8_t head[PACK_MAX];
	struct frame frame = {
		.head = head,
		.head_len = atomic_load_explicit(&record->head_len, memory_order_relaxed),
		.body_len = atomic_load_explicit(&record->body_len, memory_order_relaxed),
	};

	if (unlikely(frame.head_len == RECORD_WRAP)) {
		link->in.position += bytes_to_end(&link->in);
	} else if (likely(frame.head_len <= PACK_MAX && frame.body_len <= CHUNK_MAX &&
			  record_len(frame.head_len, frame.body_len) <= bytes_to_end(&link->in))) {
		memcpy(head, record + 1, SHORT_HEAD);
		if (unlikely(frame.head_len > SHORT_HEAD))
			memcpy(head + SHORT_HEAD, (const uint8_t *)(record + 1) + SHORT_HEAD,
			       frame.head_len - SHORT_HEAD);
		if (frame.body_len > 0)
			frame.body = (const uint8_t *)record + body_offset(frame.head_len);
		base->events->receive(base, &frame);
		link->in.position += record_len(frame.head_len, frame.body_len);
	} else {
		link_fail(base, -EPROTO, "the peer wrote a malformed frame");
	}
	if (unlikely(link->in.position - link->in.consumed >= PUBLISH_BYTES))
		tell_consumed(link);
}

static bool attend(struct shm_link *link)
{
	struct link *base = &link->socket.link;

	if (link->hung_up && !has_frame(link) && base->state == LINK_OPEN) {
		link_fail(base, -ECONNRESET, "the peer closed the link, or its process ended");
		return true;
	}
	if (link->blocked_on == 0 || !has_room(&link->out, link->blocked_on))
		return false;
	link->blocked_on = 0;
	link_schedule(base);
	return true;
}

static __attribute__((noinline)) bool take_frames(struct shm_link *link)
{
	uint64_t start = link->in.position;
	unsigned frames = 0;

	if (unlikely(link->armed)) {
		link->armed = false;
		atomic_store_explicit(&link->in.signals->reader_asleep, 0, memory_order_relaxed);
	}
	while (has_frame(link) && likely(link->socket.link.state == LINK_OPEN)) {
		take_frame(link);
		link_send_now(&link->socket.link); /* a frame costs us no doorbell, so why wait */
		if (++frames == POLL_FRAMES || link->in.position - start >= POLL_BYTES)
			break;
	}
	if (unlikely(link->blocked_on > 0 || link->hung_up))
		return attend(link) || frames > 0;
	return frames > 0;
}

static bool poll_ring(struct source *source)
{
	struct shm_link *link = container_of(source, struct shm_link, source);

	/* So that a frame's second line comes beside its first, and not after it. */
	__builtin_prefetch((const uint8_t *)record_at(&link->in) + CACHE_LINE);
	if (!has_frame(link) && likely(!link->armed && !link->hung_up && link->blocked_on == 0))
		return false;
	return take_frames(link);
}

static bool arm(struct source *source)
{
	struct shm_link *link = container_of(source, struct shm_link, source);
	uint8_t rings[64];

	if (source->signalled && recv(source->fd, rings, sizeof(rings), 0) == 0)
		link->hung_up = true;
	source->signalled = false;
	link->armed = true;
	atomic_store_explicit(&link->in.signals->reader_asleep, 1, memory_order_relaxed);
	if (link->blocked_on > 0)
		atomic_store_explicit(&link->out.signals->writer_blocked, 1, memory_order_relaxed);
	rte_smp_mb();
	return !has_frame(link) && !attend(link);
}

const struct source_ops shm_source_ops = { .poll = poll_ring, .arm = arm };
