/* SPDX-License-Identifier: BSD-3-Clause */

/* Mistreats this process's TCP connections, from in front of the C library's socket functions. */
#pragma once

#include "dice.h"

enum socket_fault {
	SOCKET_CUT, /* the connection ends before some byte */
	SOCKET_FLIP /* one bit of that byte flips */
};

struct socket_plan {
	/* One in so many reads and writes stops at a random byte, or moves none. 0: none does. */
	unsigned stop_odds;

	enum socket_fault fault;
	unsigned faults;     /* how many there are to be, at most */
	unsigned fault_odds; /* one in so many writes has a fault at a random byte; or, if 0, ... */
	size_t fault_at;     /* the byte that has it, counted over all writes of all connections */
};

struct socket_counts {
	unsigned stops;
	unsigned faults;
	size_t written; /* bytes, since sockets_mistreat() */
};

/* Follows the plan until the clean-up reaches this point. The counts start from zero. */
void sockets_mistreat(uint64_t *dice, struct socket_plan plan);

struct socket_counts socket_counts(void);
