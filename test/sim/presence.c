/* SPDX-License-Identifier: BSD-3-Clause */

/* The signs by which a run of a server can tell that another has ended. */
#include "env/presence.h"

#include "process.h"

#define SIGNS_MAX 256

static uint64_t signs[SIGNS_MAX];

void presence_init(struct presence *presence, uint64_t run)
{
	*presence = (struct presence){ .place = sim.process->place };
	while (signs[presence->sign] != 0)
		check(++presence->sign < SIGNS_MAX, "all comes back", "signs are never withdrawn");
	signs[presence->sign] = run;
}

void presence_withdraw(struct presence *presence)
{
	signs[presence->sign] = 0;
}

void presence_fini(struct presence *presence)
{
}

bool presence_has_ended(const struct presence *presence, uint64_t run, uint64_t place)
{
	for (unsigned i = 0; i < SIGNS_MAX; i++) {
		if (signs[i] == run)
			return false;
	}
	return place != 0 && place == presence->place;
}
