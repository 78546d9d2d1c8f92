/* SPDX-License-Identifier: BSD-3-Clause */

/* Runtimes, their reactors, and their control threads. */
#include "process.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "monitor/monitor.h"
#include "net.h"
#include "runtime/quota_watch.h"

#define CONTROL_DELAY_MAX_NS (20 * GYRE_MSEC)
#define IDLE_MAX             64U

struct control {
	struct inbox inbox;
};

static TAILQ_HEAD(, process) processes = TAILQ_HEAD_INITIALIZER(processes);
static struct worker *current;

/* Making a pool costs more than a whole run, so runtimes whose buffers all came back are kept. */
static struct gyre *idle[IDLE_MAX];

int control_start(const cpu_set_t *cores, struct control **control)
{
	*control = calloc(1, sizeof(**control));
	return *control ? 0 : fail_errno("cannot allocate a control thread");
}

static void run_one(struct inbox *inbox)
{
	inbox_take(inbox);
	inbox_run(inbox, 1);
}

static void control_catch_up(struct control *control)
{
	while (!inbox_empty(&control->inbox))
		run_one(&control->inbox);
}

void control_stop(struct control *control)
{
	control_catch_up(control);
	free(control);
}

/* Only functions that would block for ever ask, and the simulator calls none of them. */
bool control_is_current(const struct control *control)
{
	return false;
}

void control_post(struct control *control, struct job *job)
{
	inbox_post(&control->inbox, job);
}

int control_call(struct control *control, int (*fn)(void *arg), void *arg)
{
	control_catch_up(control);
	return fn(arg);
}

static void control_step(void *arg)
{
	struct process *process = arg;

	process_enter(process);
	process->control_due = NEVER;
	run_one(&process->gyre->control->inbox);
}

static struct gyre *take_runtime(size_t pool_bytes, uint32_t eager_bytes)
{
	struct gyre_opts opts;
	struct gyre *gyre;

	for (unsigned i = 0; i < IDLE_MAX; i++) {
		gyre = idle[i];
		if (gyre && gyre->opts.pool_bytes == pool_bytes &&
		    gyre->opts.eager_bytes == eager_bytes) {
			idle[i] = NULL;
			return gyre;
		}
	}
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = "";
	opts.hugepages = GYRE_HUGEPAGES_NEVER;
	opts.pool_bytes = pool_bytes;
	opts.eager_bytes = eager_bytes;
	must(gyre_start(&opts, &gyre));
	return gyre;
}

/* The real monitor needs sockets, which the simulated control thread cannot watch. */
void monitor_start(struct gyre *gyre)
{
}

/* A run must not depend on the real machine's CPU quota. */
int quota_watch_start(struct gyre *gyre)
{
	return 0;
}

static void return_runtime(struct gyre *gyre)
{
	struct gyre_pool_stats pool;

	gyre_pool_stats(gyre, &pool, sizeof(pool));
	check(pool.small.free == pool.small.total && pool.large.free == pool.large.total,
	      "all comes back", "%u of %u small buffers and %u of %u large ones are free",
	      pool.small.free, pool.small.total, pool.large.free, pool.large.total);
	check(LIST_EMPTY(&gyre->on_control.services), "all comes back", "a server was never freed");
	for (unsigned i = 0; i < IDLE_MAX; i++) {
		if (!idle[i]) {
			idle[i] = gyre;
			return;
		}
	}
	must(gyre_stop(gyre, 0));
}

void process_enter(struct process *process)
{
	current = NULL;
	sim.process = process;
	sim.actor = process->name;
}

void worker_enter(struct worker *worker)
{
	process_enter(worker->process);
	current = worker;
	sim.actor = worker->name;
}

static const void *identity(void)
{
	return current;
}

static bool poll_network(struct source *source)
{
	return net_poll(container_of(source, struct worker, source));
}

/* The reactors are in poll mode and have one source each, so this descriptor is never read. */
static int quiet_descriptor(void)
{
	static int fd = -1;

	if (fd < 0)
		fd = eventfd(0, EFD_CLOEXEC);
	return fd;
}

static void worker_start(struct process *process, unsigned index)
{
	static const struct source_ops network = { .poll = poll_network };
	struct worker *worker = &process->workers[index];
	struct gyre_reactor_opts opts;

	*worker = (struct worker){
		.process = process,
		.source = { .ops = &network, .fd = quiet_descriptor() },
	};
	snprintf(worker->name, sizeof(worker->name), "%.11s.%u", process->name, index);
	gyre_reactor_opts_init(&opts, sizeof(opts));
	opts.messages = 1;
	opts.identity = identity;
	worker_enter(worker);
	must(gyre_reactor_create(process->gyre, &opts, &worker->reactor));
	must(source_add(worker->reactor, &worker->source));
}

struct process *process_start(const char *name, unsigned workers, size_t pool_bytes,
			      uint32_t eager_bytes)
{
	struct process *process = sim_alloc(sizeof(*process));
	uint64_t latency = net.paths->latency;

	snprintf(process->name, sizeof(process->name), "%s", name);
	process->gyre = take_runtime(pool_bytes, eager_bytes);
	process->clock = sim_clock_new();
	process->place = 1;
	process->turn_gap = one_in(2) ? 0 : chance_spread(latency / 4, 4 * latency);
	process->control_delay = chance_spread(latency / 4, (one_in(4) ? 128 : 8) * latency);
	process->control_delay = MIN(process->control_delay, CONTROL_DELAY_MAX_NS);
	process->control_due = NEVER;
	process->worker_count = process->users = workers;
	TAILQ_INSERT_TAIL(&processes, process, entry);
	for (unsigned i = 0; i < workers; i++)
		worker_start(process, i);
	process_enter(process);
	return process;
}

static void note_drained(int error, void *arg)
{
	((struct worker *)arg)->drained = true;
}

void process_end(struct process *process, uint64_t drain_ns)
{
	for (unsigned i = 0; i < process->worker_count; i++) {
		struct worker *worker = &process->workers[i];

		worker_enter(worker);
		must(gyre_reactor_drain(worker->reactor, drain_ns, note_drained, worker));
	}
}

void process_retain(struct process *process)
{
	process->users++;
}

void process_release(struct process *process)
{
	if (--process->users > 0)
		return;
	trace("the process ends");
	return_runtime(process->gyre);
	process->gyre = NULL;
	TAILQ_REMOVE(&processes, process, entry);
}

static void worker_step(void *arg)
{
	struct worker *worker = arg;

	worker_enter(worker);
	must(gyre_reactor_poll(worker->reactor) < 0);
	reactor_verify(worker->reactor);
	worker->stalled_until = sim.now + chance_between(0, worker->process->turn_gap);
	if (worker->process->after_turn)
		worker->process->after_turn(worker);
	if (worker->drained && worker->visitors == 0 &&
	    drain_reached(worker->reactor, DRAIN_ABANDON)) {
		must(gyre_reactor_destroy(worker->reactor));
		worker->reactor = NULL;
		process_release(worker->process);
	}
}

void worker_offer(struct worker *worker, uint64_t due)
{
	due = MAX(due, worker->stalled_until);
	sim_offer(MAX(due, worker->process->paused_until), worker_step, worker);
}

static uint64_t worker_due(const struct worker *worker)
{
	struct gyre_reactor *reactor = worker->reactor;

	if (!inbox_empty(&reactor->shared.inbox) || reactor_has_deferred_work(reactor))
		return 0;
	return sim_clock_reaches(&worker->process->clock, reactor->timers.due);
}

void processes_offer(void)
{
	struct process *process;

	TAILQ_FOREACH(process, &processes, entry) {
		if (process->control_due == NEVER && !inbox_empty(&process->gyre->control->inbox))
			process->control_due = sim.now + chance_spread(100, process->control_delay);
		sim_offer(MAX(process->control_due, process->paused_until), control_step, process);
		for (unsigned i = 0; i < process->worker_count; i++) {
			if (process->workers[i].reactor)
				worker_offer(&process->workers[i],
					     worker_due(&process->workers[i]));
		}
	}
}

bool processes_ended(void)
{
	return TAILQ_EMPTY(&processes);
}

struct process *process_pick(void)
{
	struct process *process;
	struct process *picked = NULL;
	unsigned count = 0;

	TAILQ_FOREACH(process, &processes, entry) {
		if (one_in(++count))
			picked = process;
	}
	return picked;
}

struct process *process_of(const struct gyre *gyre)
{
	struct process *process;

	TAILQ_FOREACH(process, &processes, entry) {
		if (process->gyre == gyre)
			return process;
	}
	abort();
}

struct worker *worker_of(const struct gyre_reactor *reactor)
{
	struct worker *worker = process_of(reactor->gyre)->workers;

	while (worker->reactor != reactor)
		worker++;
	return worker;
}
