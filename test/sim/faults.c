/* SPDX-License-Identifier: BSD-3-Clause */

/* The storm: faults at chance times, each of which passes. */
#include "scenario.h"

#define HOARD_MAX 512U
/* By then every end that will ever learn of a break has, and slow frames have arrived. */
#define AFTERMATH_NS (LAG_MAX_NS + GYRE_SEC)

/* A fault that lasts for a while. */
struct spell {
	struct timer timer;
	void (*lift)(struct spell *spell);
	struct path *path;
	struct process *process;
	void **hoard;
	unsigned hoard_count;
};

static unsigned spells;

static void end_spell(struct timer *timer)
{
	struct spell *spell = container_of(timer, struct spell, timer);

	spells--;
	if (spell->lift)
		spell->lift(spell);
}

/* Some outlast the library's own time limits, however short the storm is. */
static struct spell *cast(void (*lift)(struct spell *spell))
{
	struct spell *spell = sim_alloc(sizeof(*spell));

	spell->lift = lift;
	timer_init(&spell->timer, end_spell);
	sim_after(&spell->timer,
		  one_in(4) ? chance_spread(10 * GYRE_MSEC, 4 * GYRE_SEC) : some_time());
	spells++;
	return spell;
}

static void mend_path(struct spell *spell)
{
	trace("%s is mended", spell->path->address);
	spell->path->cut_at = NEVER;
	spell->path->narrow = spell->path->slow = false;
}

static struct path *damage_path(const char *how)
{
	struct path *path = &net.paths[one_in(2) ? 0 : chance_below(net.path_count)];

	trace("%s is %s", path->address, how);
	cast(mend_path)->path = path;
	return path;
}

static void cut(void)
{
	struct path *path = damage_path("cut");

	path->cut_at = MIN(path->cut_at, sim.now);
	net_break_path(path, 3);
}

/* The channels must resume, and one gives its first attempt up while the PROOF of that is on its
 * way. */
static void hold_proof(void)
{
	struct spell *spell = cast(NULL);
	uint64_t limit = run.plan.channel.connect_timeout_ns;

	sim_after(&spell->timer, chance_between(limit, 3 * limit));
	net.proof_held_until = spell->timer.due;
	for (unsigned i = 0; i < net.path_count; i++)
		net_break_path(&net.paths[i], 1);
}

static void stall(void)
{
	struct process *process = process_pick();
	struct worker *worker = &process->workers[chance_below(process->worker_count)];
	uint64_t until = cast(NULL)->timer.due;

	worker->stalled_until = MAX(worker->stalled_until, until);
	trace("%s stalls until %.6f", worker->name, (double)until / GYRE_SEC);
}

static void pause_draining_server(void)
{
	struct process *process = server_restart(2 * PATIENT_NS, false);

	if (!process)
		return;
	sim_pass(some_time(), chance_spread(1, 64));
	process->paused_until = cast(NULL)->timer.due;
	trace("%s pauses until %.6f", process->name, (double)process->paused_until / GYRE_SEC);
}

/* The name gets either site, or both. A channel looks it up again only when its link ends. */
static void change_name(void)
{
	unsigned index = chance_below(net.path_count);
	struct path *path = &net.paths[index];
	uint64_t sites = chance_between(1, (1U << SITES) - 1);

	if (path->fabric == FABRIC_SHM)
		return;
	trace("%s names the sites %#" PRIx64, path->address, sites);
	for (enum site site = 0; site < SITES; site++)
		path->named_since[site] =
			sites & 1U << site ? MIN(path->named_since[site], sim.now) : NEVER;
	clients_note_name(index);
	net_break_path(path, 2);
}

static void feed(struct spell *spell)
{
	process_enter(spell->process);
	trace("%u buffers come back", spell->hoard_count);
	for (unsigned i = 0; i < spell->hoard_count; i++)
		must(gyre_buffer_free(spell->process->gyre, NULL, spell->hoard[i]));
	process_release(spell->process);
}

static void starve(void)
{
	struct spell *spell = cast(feed);
	const size_t sizes[] = { 1, GYRE_BUFFER_MAX };

	spell->process = process_pick();
	spell->hoard = sim_alloc_raw(HOARD_MAX * sizeof(*spell->hoard));
	process_retain(spell->process);
	process_enter(spell->process);
	for (size_t i = 0; i < RTE_DIM(sizes); i++) {
		bool spared = one_in(4);

		while (!spared && spell->hoard_count < HOARD_MAX &&
		       gyre_buffer_alloc(spell->process->gyre, NULL, sizes[i],
					 &spell->hoard[spell->hoard_count]) == 0)
			spell->hoard_count++;
	}
	trace("the application takes %u buffers", spell->hoard_count);
}

static void strike(enum fault fault)
{
	sim.actor = "storm";
	switch (fault) {
	case FAULT_BREAK:
		net_break_path(&net.paths[chance_below(net.path_count)], 2);
		break;
	case FAULT_CUT:
		cut();
		break;
	case FAULT_NARROW:
		damage_path("narrow")->narrow = true;
		break;
	case FAULT_DELAY:
		damage_path("slow")->slow = true;
		break;
	case FAULT_LATE_PROOF:
		hold_proof();
		break;
	case FAULT_STALL:
		stall();
		break;
	case FAULT_SERVER_CRASH:
		server_restart(0, true);
		break;
	case FAULT_HASTY_DRAIN:
		server_restart(some_time(), false);
		break;
	case FAULT_DRAIN:
		server_restart(2 * PATIENT_NS, false);
		break;
	case FAULT_PAUSED_DRAIN:
		pause_draining_server();
		break;
	case FAULT_RIVAL:
		change_name();
		break;
	case FAULT_CLIENT_CRASH:
	case FAULT_CLIENT_CLOSE:
		client_restart(fault == FAULT_CLIENT_CRASH);
		break;
	case FAULT_EVICT:
		server_evict_one();
		break;
	case FAULT_SHARD_LEAVES:
		server_cycle_shard(2 * PATIENT_NS);
		break;
	case FAULT_HASTY_LEAVE:
		server_cycle_shard(some_time());
		break;
	case FAULT_STARVE:
		starve();
		break;
	case FAULT_CANCEL:
		client_cancel_one();
		break;
	case FAULT_ROTATE_KEY:
		server_rotate_key();
		break;
	default: /* corruption strikes frames, not moments */
		break;
	}
}

static enum fault pick_fault(void)
{
	enum fault picked = FAULTS;
	unsigned count = 0;

	for (enum fault fault = 0; fault < FAULTS; fault++) {
		if (run.plan.faults[fault] && one_in(++count))
			picked = fault;
	}
	return picked;
}

void storm(void)
{
	const struct plan *plan = &run.plan;
	uint64_t strikes = chance_spread(2, 32);

	net.break_odds = plan->faults[FAULT_BREAK] ? (unsigned)chance_spread(8, 200) : 0;
	net.lag_odds = plan->faults[FAULT_DELAY] ? (unsigned)chance_spread(8, 200) : 0;
	net.corrupt_odds = plan->faults[FAULT_CORRUPT] ? (unsigned)chance_spread(4, 64) : 0;
	for (uint64_t i = 0; i < strikes; i++) {
		sim_pass(chance_between(0, plan->storm_ns / strikes), UINT64_MAX);
		/* Counting steps finds the moments at which much is going on. */
		sim_pass(plan->storm_ns / strikes, chance_spread(1, 256));
		strike(pick_fault());
	}
	net.break_odds = net.lag_odds = net.corrupt_odds = 0;
	sim_until(spells == 0);
	trace("the storm is over");
	run.calm = true;
	run.calm_at = sim.now + AFTERMATH_NS;
}
