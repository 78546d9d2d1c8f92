/* SPDX-License-Identifier: BSD-3-Clause */

/* The course of a run of gyre-sim. */
#include "scenario.h"

/* Only a client that is gone leaves the server to wait for the session timeout. */
static void await_acknowledgements(void)
{
	uint64_t limit = MAX(sim.now, run.calm_at) + LONG_SESSION_NS / 2;

	sim_until(!server_has_requests());
	check(sim.now < limit || run.plan.faults[FAULT_CLIENT_CRASH] ||
		      run.plan.faults[FAULT_CLIENT_CLOSE] || run.plan.faults[FAULT_RIVAL],
	      "all comes back", "the server kept a request or a stream long after its end");
}

void scenario_run(uint64_t seed, struct tally *tally)
{
	run_begin(seed, tally, 1);
	run.plan.classes = 2;
	server_start();
	clients_start();

	storm();
	sim_until(run.record_count == run.plan.calls && run.unfinished == 0);
	await_acknowledgements();
	/* Time for channels to return to the rails they prefer, and to show that they stay. */
	if (one_in(4))
		sim_pass(chance_spread(GYRE_SEC, 10 * GYRE_SEC), UINT64_MAX);

	clients_close();
	sim_until(server_is_whole() && !server_has_sessions());
	run_end();
}
