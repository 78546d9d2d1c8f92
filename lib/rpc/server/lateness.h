/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How long a request may have been on its way, although the two clocks differ by an unknown offset.
 *
 * A request carries the client's clock as a stamp. It was sent no later than it arrived, and no
 * earlier than the server's message that let the client send it. That bounds the server's time at
 * the stamp. Bounds carry over from one stamp to the next, and widen by the clocks' greatest drift.
 */
#pragma once

#include "rpc/wire.h"

/* Two clocks drift apart by no more than one part in 2^6. */
#define DRIFT_SHIFT 6
/* What is lost by counting a stamp and the time left in ticks. */
#define ROUNDING_NS (2 << WIRE_TICK_SHIFT)

/* When the client's clock read `stamp`, ours was between `earliest` and `latest`. */
struct client_clock {
	uint32_t stamp;
	int64_t earliest;
	int64_t latest;
};

#define CLIENT_CLOCK_UNKNOWN ((struct client_clock){ 0, INT64_MIN / 2, INT64_MAX / 2 })

/* Notes a request with that stamp, which was sent between our times `prompted_at` and `now`. */
static inline void client_clock_note(struct client_clock *clock, uint32_t stamp,
				     uint64_t prompted_at, uint64_t now)
{
	int64_t passed = (int64_t)(int32_t)(stamp - clock->stamp) * (1 << WIRE_TICK_SHIFT);
	int64_t drift = MAX(passed, -passed) >> DRIFT_SHIFT;
	int64_t earliest = clock->earliest + passed - drift;
	int64_t latest = clock->latest + passed + drift;

	/* Bounds that contradict what is certain come from a clock that has jumped or wrapped. */
	if (unlikely(earliest > (int64_t)now + ROUNDING_NS ||
		     latest < (int64_t)prompted_at - ROUNDING_NS)) {
		earliest = (int64_t)prompted_at;
		latest = (int64_t)now;
	}
	*clock = (struct client_clock){
		.stamp = stamp,
		.earliest = MAX(earliest, (int64_t)prompted_at),
		.latest = MIN(latest, (int64_t)now),
	};
}

/* A call's deadline, by our clock. */
struct call_times {
	int64_t start_by;  /* before this it has certainly not passed, so a handler may start */
	uint64_t deadline; /* the estimate that the handler is told */
	uint64_t expires;  /* from this on it has certainly passed */
};

/* Notes a REQUEST as client_clock_note() does. Those of one frame mostly share their stamp. */
static inline struct call_times client_clock_judge(struct client_clock *clock,
						   const struct wire_header *header,
						   uint64_t prompted_at, uint64_t now)
{
	if (header->sent_at != clock->stamp || clock->earliest < (int64_t)prompted_at)
		client_clock_note(clock, header->sent_at, prompted_at, now);

	int64_t left = (int64_t)header->time_left << WIRE_TICK_SHIFT;
	int64_t doubt = (left >> DRIFT_SHIFT) + ROUNDING_NS;

	return (struct call_times){
		.start_by = clock->earliest + left - doubt,
		.deadline = (uint64_t)(clock->latest + left),
		.expires = (uint64_t)(clock->latest + left + doubt),
	};
}
