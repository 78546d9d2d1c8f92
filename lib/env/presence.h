/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Lets a restarted server find out whether its previous run has ended. A run is a server from its
 * creation to its end, and is named by its random incarnation number.
 *
 * Each run holds a name in the kernel, called its marker, which disappears when it is withdrawn or
 * the process dies. A missing marker proves something only in the network namespace, and during
 * the boot, in which it was made; a hash of those two is its place. The simulator replaces this.
 */
#pragma once

#include "env/util.h"

struct presence {
	uint64_t place; /* 0 if the host allows no marker; then the descriptors are not open */
	int marker;     /* a socket that holds the name, or -1 once it is withdrawn */
	int lookup;     /* a socket for looking at other names */
};

/* Makes the marker of a run. If it cannot, it logs why, and the place is 0. */
void presence_init(struct presence *presence, uint64_t run);

/* Removes the marker. Any thread, once. A marker otherwise stays until the process ends. */
void presence_withdraw(struct presence *presence);

void presence_fini(struct presence *presence);

/* Whether a run whose marker was at `place` is known to have ended. Any thread; never blocks. */
bool presence_has_ended(const struct presence *presence, uint64_t run, uint64_t place);
