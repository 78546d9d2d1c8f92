/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Showing other processes that a run of a server is still at work.
 *
 * The sign is a name in the kernel, which goes when it is withdrawn or its process dies. Its
 * absence proves something only where it could have been seen: in the same network namespace,
 * during the same boot. That is called its place. The simulator links signs of its own.
 */
#pragma once

#include "env/util.h"

struct presence {
	uint64_t place; /* 0 if the host allows no sign; then the descriptors are not open */
	int sign;       /* a socket that holds the name, or -1 once it is withdrawn */
	int probe;      /* a socket for looking at other names */
};

/* Puts up the sign of a run. If it cannot, it logs why, and the place is 0. */
void presence_init(struct presence *presence, uint64_t run);

/* Any thread, once. A sign that is never withdrawn stays until the process ends. */
void presence_withdraw(struct presence *presence);

void presence_fini(struct presence *presence);

/* Whether a run that put its sign up at `place` is known to have ended. Any thread; never blocks.
 */
bool presence_has_ended(const struct presence *presence, uint64_t run, uint64_t place);
