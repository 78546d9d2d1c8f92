/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing frames into the ring that the peer reads. The steps that a poll takes are inline. */
#pragma once

#include <rte_atomic.h>

#include "transport/shm/internal.h"

/* The transport's open(), attach() and flush(). */
bool ring_open(struct link *link, uint32_t head_len, uint32_t body_len);
uint32_t ring_attach(struct link *link, struct vector *vector, uint32_t at, uint32_t length,
		     struct hold *hold);
void ring_flush(struct link *link);

/* The slow paths of the inline functions below, and the steps that a poll does when idle. */
void ring_flush_any(struct shm_link *link);
void ring_claim(struct shm_link *link);
void ring_announce(struct shm_link *link);
void ring_send_wakeup(struct shm_link *link);
bool ring_find_space(struct shm_link *link, uint32_t length);
void ring_rewind_if_idle(struct shm_link *link);

static inline bool ring_has_space(struct shm_link *link, uint32_t length)
{
	return likely(link->out.stop - link->out.at >= length) || ring_find_space(link, length);
}

static inline void ring_wake_if_seen_asleep(struct shm_link *link)
{
	if (unlikely(atomic_load_explicit(&link->out.signals->reader_asleep, memory_order_relaxed)))
		ring_send_wakeup(link);
}

/* After a store that the peer must act on. With the reader's barrier, one side sees the other. */
static inline void ring_wake_peer(struct shm_link *link)
{
	rte_smp_mb();
	ring_wake_if_seen_asleep(link);
}

/* Takes `length` bytes of a ring that has the space, and returns the record at their start. */
static inline struct record *ring_take(struct ring *ring, uint32_t length, uint64_t *stamp)
{
	struct record *record = (struct record *)ring->at;

	*stamp = ring->stamp;
	ring_advance(ring, length);
	return record;
}

static inline void record_publish(struct record *record, uint64_t lengths, uint64_t stamp)
{
	atomic_store_explicit(&record->lengths, lengths, memory_order_relaxed);
	atomic_store_explicit(&record->stamp, stamp, memory_order_release);
}

/*
 * Publishes the open frame's head as a record of `length` bytes. The first line goes last and at
 * one go: the reader keeps pulling at it, and each time that it won it back would cost another trip
 * between the cores.
 */
static ALWAYS_INLINE void ring_publish(struct shm_link *link, size_t head_len, uint32_t body_len,
				       uint32_t length)
{
	uint64_t stamp;
	struct record *record = ring_take(&link->out, length, &stamp);
	uint8_t *head = (uint8_t *)(record + 1);

	if (unlikely(head_len > SHORT_HEAD))
		memcpy(head + FIRST_LINE, link->head + FIRST_LINE, head_len - FIRST_LINE);
	else if (head_len > FIRST_PAIR)
		memcpy(head + FIRST_LINE, link->head + FIRST_LINE, (size_t)2 * CACHE_LINE);
	else if (likely(head_len > FIRST_LINE))
		memcpy(head + FIRST_LINE, link->head + FIRST_LINE, CACHE_LINE);
	atomic_signal_fence(memory_order_seq_cst);
	memcpy(head, link->head, FIRST_LINE);
	record_publish(record, head_len | (uint64_t)body_len << 32, stamp);
}

/* Copies the open frame out as a record of `length` bytes, and leaves it open and empty. */
static ALWAYS_INLINE void ring_send_short(struct shm_link *link, size_t head_len, uint32_t length)
{
	link->socket.link.tx = link->head;
	ring_publish(link, head_len, 0, length);
	ring_wake_peer(link);
}

static ALWAYS_INLINE void ring_flush_inline(struct shm_link *link)
{
	size_t head_len = (uintptr_t)link->socket.link.tx - (uintptr_t)link->head;

	if (unlikely(head_len - 1 >= link->short_max ||
		     link->out.at + 2 * LINE_PAIR + PACK_RECORD > link->out.stop)) {
		if (head_len != 0 || link->unannounced)
			ring_flush_any(link);
	} else if (head_len <= FIRST_PAIR) {
		ring_send_short(link, head_len, LINE_PAIR);
	} else if (head_len <= SHORT_HEAD) {
		ring_send_short(link, head_len, 2 * LINE_PAIR);
	} else {
		__builtin_unreachable();
	}
}
