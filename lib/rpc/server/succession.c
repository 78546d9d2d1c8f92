/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether an earlier run has ended, and showing when this one has. */
#include "rpc/server/succession.h"

void succession_init(struct succession *succession, uint64_t incarnation)
{
	succession->incarnation = incarnation;
	succession->workers = 1;
	presence_init(&succession->presence, incarnation);
}

void succession_remove_worker(struct succession *succession)
{
	if (--succession->workers == 0)
		presence_withdraw(&succession->presence);
}

bool succession_has_ended(const struct succession *succession, struct server_run run)
{
	if (run.incarnation == succession->incarnation)
		return succession->stragglers == 0;
	return succession->vouched ||
	       presence_has_ended(&succession->presence, run.incarnation, run.place);
}
