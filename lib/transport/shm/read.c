/* SPDX-License-Identifier: BSD-3-Clause */

/* Polling a link: reading the peer's frames, and noticing space to write or the peer's end. */
#include "transport/shm/ring.h"

/* One poll takes so many frames; each BODY_UNIT of their bytes counts as one more. */
#define POLL_FRAMES 16
#define BODY_UNIT   (RING_BYTES / 2 / POLL_FRAMES)

static inline bool has_frame(const struct shm_link *link)
{
	const struct record *record = (const struct record *)link->in.at;

	return atomic_load_explicit(&record->stamp, memory_order_acquire) == link->in.stamp;
}

static OUT_OF_LINE void publish_consumed(struct shm_link *link)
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
		ring_wake_peer(link);
}

static inline void consume(struct shm_link *link, uint32_t length)
{
	ring_advance(&link->in, length);
	if (unlikely(link->in.at >= link->in.stop))
		publish_consumed(link);
}

/* A frame costs no doorbell, so what answers it does not wait for the end of the turn. */
static ALWAYS_INLINE void deliver(struct shm_link *link, const struct frame *frame)
{
	if (unlikely(!link_deliver(&link->socket.link, frame)))
		link_pump_early(&link->socket.link);
	else if (link->socket.link.tx != link->head)
		ring_flush_inline(link);
}

/* False, with nothing done, if the record might run over the end of the ring. */
static ALWAYS_INLINE bool take_short_frame(struct shm_link *link, uint32_t head_len)
{
	const uint8_t *from = link->in.at + sizeof(struct record);

	memcpy(link->short_head, from, FIRST_PAIR);
	if (head_len <= FIRST_PAIR) {
		consume(link, LINE_PAIR);
	} else if (likely(link->in.at + 2 * LINE_PAIR <= link->in.stop)) {
		memcpy(link->short_head + FIRST_PAIR, from + FIRST_PAIR, CACHE_LINE);
		consume(link, 2 * LINE_PAIR);
	} else {
		return false;
	}
	link->short_frame.head_len = head_len;
	deliver(link, &link->short_frame);
	return true;
}

static OUT_OF_LINE void take_long_frame(struct shm_link *link, uint32_t head_len, uint32_t body_len)
{
	struct link *base = &link->socket.link;
	_Alignas(16) uint8_t head[RECORD_HEAD_MAX];
	struct frame frame = { .head = head, .head_len = head_len, .body_len = body_len };

	if (unlikely(head_len == RECORD_WRAP)) {
		consume(link, bytes_to_end(&link->in));
		return;
	}
	if (unlikely(head_len > PACK_MAX + check_len(base) || body_len > CHUNK_MAX ||
		     record_len(head_len, body_len) > bytes_to_end(&link->in))) {
		if (base->checked)
			check_mismatch(base, "the start of a frame");
		else
			link_fail(base, -EPROTO, "the peer wrote a malformed frame");
		return;
	}
	move_bytes(head, link->in.at + sizeof(struct record), head_len);
	if (body_len > 0)
		frame.body = link->in.at + body_offset(head_len);
	if (unlikely(base->checked) && !check_and_strip(base, &frame))
		return;
	frame.next = (uintptr_t)link->in.at + record_len(head_len, body_len);
	/* A barrier waits for the answers' cache misses, which the next frame's work can hide. */
	link->announce_late = true;
	deliver(link, &frame);
	link->announce_late = link->unannounced;
	consume(link, record_len(head_len, body_len));
}

/* Acts on the peer's hang-up, or on the space that the owner waits for. True if it found one. */
static OUT_OF_LINE bool check_waits(struct shm_link *link)
{
	struct link *base = &link->socket.link;

	if (link->hung_up && !has_frame(link) && link_is_open(base)) {
		link_fail(base, -ECONNRESET, "the peer closed the link, or its process ended");
		return true;
	}
	if (link->blocked_on == 0 || !ring_has_space(link, link->blocked_on))
		return false;
	link->blocked_on = 0;
	link_schedule(base);
	return true;
}

/* Does what a poll puts off until it has read the ring. True if that was work. */
static OUT_OF_LINE bool do_deferred(struct shm_link *link)
{
	if (link->announce_late)
		ring_announce(link);
	if (link->armed)
		atomic_store_explicit(&link->in.signals->reader_asleep, 0, memory_order_relaxed);
	link->armed = false;
	return link->deferred_work && check_waits(link);
}

static inline bool finish_poll(struct shm_link *link)
{
	return unlikely(link->deferred_work) && do_deferred(link);
}

static ALWAYS_INLINE void take_frame(struct shm_link *link)
{
	const struct record *record = (const struct record *)link->in.at;
	uint64_t lengths = atomic_load_explicit(&record->lengths, memory_order_relaxed);

	if (unlikely(lengths - 1 >= link->short_max || !take_short_frame(link, (uint32_t)lengths)))
		take_long_frame(link, (uint32_t)lengths, lengths >> 32);
}

/* Delivers the frames behind the first, up to the budget of one poll. */
static OUT_OF_LINE bool take_more_frames(struct shm_link *link)
{
	for (int budget = POLL_FRAMES - 1;
	     budget > 0 && has_frame(link) && link_is_open(&link->socket.link);) {
		uint64_t before = link->in.stamp;

		take_frame(link);
		budget -= 1 + (int)((link->in.stamp - before) / BODY_UNIT);
	}
	finish_poll(link);
	return true;
}

/* Delivers the record that the caller has seen, and any behind it. */
static OUT_OF_LINE bool take_frames(struct shm_link *link)
{
	if (link_is_open(&link->socket.link))
		take_frame(link);
	if (unlikely(has_frame(link)))
		return take_more_frames(link);
	finish_poll(link);
	return true;
}

static bool poll_ring(struct source *source)
{
	struct shm_link *link = container_of(source, struct shm_link, socket.source);

	/* So that a frame's second line comes beside its first, and not after it. */
	__builtin_prefetch(link->in.at + CACHE_LINE);
	if (has_frame(link))
		return take_frames(link);
	if (unlikely(link->claim_length > 0))
		ring_claim(link);
	return finish_poll(link);
}

static bool arm(struct source *source)
{
	struct shm_link *link = container_of(source, struct shm_link, socket.source);
	uint8_t wakeups[64];

	if (source->signalled && recv(source->fd, wakeups, sizeof(wakeups), 0) == 0)
		link->hung_up = true;
	source->signalled = false;
	ring_rewind_if_idle(link);
	link->armed = true;
	atomic_store_explicit(&link->in.signals->reader_asleep, 1, memory_order_relaxed);
	if (link->blocked_on > 0)
		atomic_store_explicit(&link->out.signals->writer_blocked, 1, memory_order_relaxed);
	rte_smp_mb();
	return !has_frame(link) && !check_waits(link);
}

const struct source_ops read_source_ops = { .poll = poll_ring, .arm = arm };
