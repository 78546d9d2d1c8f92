/* SPDX-License-Identifier: BSD-3-Clause */

/* The markers by which a run of a server can tell that another has ended. */
#include "env/presence.h"

#include "process.h"

#define MARKERS_MAX 256

static uint64_t markers[MARKERS_MAX];

void presence_init(struct presence *presence, uint64_t run)
{
	*presence = (struct presence){ .place = sim.process->place };
	while (markers[presence->marker] != 0)
		check(++presence->marker < MARKERS_MAX, "all comes back",
		      "markers are never withdrawn");
	markers[presence->marker] = run;
}

void presence_withdraw(struct presence *presence)
{
	markers[presence->marker] = 0;
}

void presence_fini(struct presence *presence)
{
}

bool presence_has_ended(const struct presence *presence, uint64_t run, uint64_t place)
{
	for (unsigned i = 0; i < MARKERS_MAX; i++) {
		if (markers[i] == run)
			return false;
	}
	return place != 0 && place == presence->place;
}
