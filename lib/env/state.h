/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * State machines. An object keeps its state in the member `state`, and only one function changes
 * it, through STATE_MOVE(). No code relies on the order of the states' values.
 */
#pragma once

#include <assert.h>

#if __has_include(<sys/sdt.h>)
#include <sys/sdt.h>
#else
#define DTRACE_PROBE2(provider, name, a, b)
#define DTRACE_PROBE3(provider, name, a, b, c)
#endif

/* A set of up to nine states, as bits. Bit 31 is the filler for those that are not given. */
#define STATES(...) STATES_OF_NINE(__VA_ARGS__, 31, 31, 31, 31, 31, 31, 31, 31, 31)
#define STATES_OF_NINE(a, b, c, d, e, f, g, h, i, ...)                                             \
	((1U << (a) | 1U << (b) | 1U << (c) | 1U << (d) | 1U << (e) | 1U << (f) | 1U << (g) |      \
	  1U << (h) | 1U << (i)) &                                                                 \
	 ~(1U << 31))

#define state_in(state, ...) ((STATES(__VA_ARGS__) >> (state)&1) != 0)

/*
 * `moves` holds, for each state, the set of those that may follow it. The USDT probe gyre:PROBE
 * gets the object, its old state and its new one.
 */
#define STATE_MOVE(probe, object, moves, to)                                                       \
	do {                                                                                       \
		assert((moves)[(object)->state] >> (to)&1);                                        \
		DTRACE_PROBE3(gyre, probe, object, (object)->state, to);                           \
		(object)->state = (to);                                                            \
	} while (0)
