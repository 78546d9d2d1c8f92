/* SPDX-License-Identifier: BSD-3-Clause */

/* Starting and stopping a runtime. */
#include <stdlib.h>
#include <unistd.h>

#include "env/clock.h"
#include "env/cores.h"
#include "env/eal.h"
#include "env/log.h"
#include "env/sized.h"
#include "env/standard_fds.h"
#include "env/workers.h"
#include "monitor/monitor.h"
#include "runtime/quota_watch.h"
#include "support/cpu_quota.h"

#define POOL_MIN ((size_t)2 << 20)
#define POOL_MAX ((size_t)1 << 40)

#define BUSY_WAIT_US 1000U

/* The job with which gyre_stop() has one reactor run one stage of the drain. */
struct stage_job {
	struct job job;
	struct gyre_reactor *reactor;
	enum drain_stage stage;
	uint64_t deadline;
	struct latch finished;
	pthread_barrier_t *together; /* of all the reactors */
};

struct runtime {
	struct gyre gyre;
	struct stage_job stage_jobs[]; /* one for each of its own reactors */
};

void gyre_opts_init(struct gyre_opts *opts, size_t size)
{
	struct gyre_opts defaults = {
		.pool_bytes = (size_t)64 << 20,
		.small_percent = 25,
		.eager_bytes = PAGE_BYTES,
		.receive_budget = 256,
		.monitor = true,
		.relaxed_ordering = true,
		.memory_windows = true,
	};

	gyre_reactor_opts_init(&defaults.reactor, sizeof(defaults.reactor));
	sized_init(opts, size, &defaults, sizeof(defaults));
}

static int check_opts(const struct gyre_opts *opts)
{
	if (opts->pool_bytes < POOL_MIN || opts->pool_bytes > POOL_MAX)
		return fail(-EINVAL, "pool_bytes is %zu; it must be from 2 MiB to 1 TiB",
			    opts->pool_bytes);
	if ((uintptr_t)opts->pool_memory % PAGE_BYTES)
		return fail(-EINVAL, "pool_memory is %p; it must be 4 KiB-aligned",
			    opts->pool_memory);
	if (opts->small_percent < 5 || opts->small_percent > 95)
		return fail(-EINVAL, "small_percent is %u; it must be from 5 to 95",
			    opts->small_percent);
	if (opts->eager_bytes == 0 || opts->eager_bytes % PAGE_BYTES ||
	    opts->eager_bytes > EAGER_MAX)
		return fail(-EINVAL,
			    "eager_bytes is %u; it must be a multiple of 4 KiB up to 64 KiB",
			    opts->eager_bytes);
	if (opts->hugepages != GYRE_HUGEPAGES_AUTO && opts->hugepages != GYRE_HUGEPAGES_REQUIRED &&
	    opts->hugepages != GYRE_HUGEPAGES_NEVER)
		return fail(-EINVAL, "hugepages is %d, which is no gyre_hugepages",
			    opts->hugepages);
	if (opts->reactor.identity)
		return fail(-EINVAL, "reactor.identity is only for reactors that the host runs");
	return reactor_check_opts(&opts->reactor);
}

/*
 * Fits the default reactors to a CPU quota, and returns whether it leaves them no time to poll.
 *
 * A process with more cores than quota shares those cores, typically with containers that were
 * given the same list. Pinned, their reactors would all crowd onto the first few.
 */
static bool fit_to_quota(struct core_list *cores, enum gyre_mode mode)
{
	struct cpu_quota quota;

	if (cpu_quota_read("", &quota) != 0 || !cpu_quota_binds(&quota, cores->count))
		return false;

	unsigned count = MAX((unsigned)(quota.quota_ns / quota.period_ns), 1U);
	bool cannot_poll = mode == GYRE_MODE_POLL && count > cpu_quota_spinners(&quota);

	log_line(GYRE_LOG_NOTICE,
		 "the CPU quota is %.3g on %u core%s, so starting %u unpinned reactor%s%s",
		 cpu_quota_cpus(&quota), cores->count, cores->count == 1 ? "" : "s", count,
		 count == 1 ? "" : "s", cannot_poll ? " in adaptive mode, not poll mode" : "");
	cores->count = count;
	for (unsigned i = 0; i < count; i++)
		cores->core[i] = (unsigned)GYRE_CORE_ANY;
	return cannot_poll;
}

static int destroy_services(void *arg)
{
	struct gyre *gyre = arg;
	struct service *service;

	while ((service = LIST_FIRST(&gyre->on_control.services))) {
		LIST_REMOVE(service, entry);
		service->type->destroy(service);
	}
	return 0;
}

/* Frees a runtime that is idle, however far its start got. */
static void runtime_free(struct gyre *gyre)
{
	for (unsigned i = 0; i < gyre->own_reactor_count; i++)
		turn_stop_thread(gyre->own_reactors[i]);
	for (unsigned i = 0; i < gyre->own_reactor_count; i++)
		reactor_free(gyre->own_reactors[i]);
	if (gyre->control) {
		control_call(gyre->control, destroy_services, gyre);
		control_stop(gyre->control);
	}
	attachment_free_all(&gyre->on_control.attachments);
	regions_fini(&gyre->regions);
	pool_fini(&gyre->pool);
	free(container_of(gyre, struct runtime, gyre));
}

static int runtime_build(struct gyre *gyre, const struct core_list *cores, bool cannot_poll)
{
	cores_spare(cores, &gyre->spare_cores);

	int error = control_start(&gyre->spare_cores, &gyre->control);

	if (!error)
		error = pool_init(&gyre->pool, gyre->control, &gyre->opts, cores);
	if (!error)
		error = regions_init(&gyre->regions, &gyre->pool.slab);
	gyre->opts.receive_budget =
		MIN(gyre->opts.receive_budget, gyre->pool.classes[BUFFER_SMALL].count / 4);

	for (unsigned i = 0; i < cores->count && !error; i++) {
		struct gyre_reactor *reactor;

		error = reactor_new(gyre, &gyre->opts.reactor, &reactor);
		if (error)
			break;
		gyre->own_reactors[gyre->own_reactor_count++] = reactor;
		if (cannot_poll)
			reactor_avoid_polling(reactor);
		pool_cache_move(&reactor->cache, node_of_core((int)cores->core[i]));
		error = turn_start_thread(reactor, (int)cores->core[i]);
	}
	if (!error)
		error = quota_watch_start(gyre);
	if (!error && gyre->opts.monitor)
		monitor_start(gyre);
	return error;
}

int gyre_start(const struct gyre_opts *given, struct gyre **result)
{
	struct gyre_opts opts;
	struct core_list cores;

	gyre_opts_init(&opts, sizeof(opts));

	int error = sized_import(&opts, sizeof(opts), given, "gyre_opts");

	if (!error)
		error = check_opts(&opts);
	if (!error)
		error = cores_parse(opts.cores, eal_is_the_hosts(), &cores);
	if (!error)
		error = standard_fds_reserve();
	if (!error)
		error = eal_start();
	if (error)
		return error;

	struct runtime *runtime =
		calloc(1, sizeof(*runtime) + cores.count * sizeof(struct stage_job));

	if (!runtime)
		return fail_errno("cannot allocate a runtime");

	struct gyre *gyre = &runtime->gyre;

	gyre->opts = opts;
	gyre->opts.cores = NULL;
	/* Poll mode is the default, and a thread without a core of its own must not spin. */
	if (cores.count == 1 && (int)cores.core[0] == GYRE_CORE_ANY &&
	    opts.reactor.mode == GYRE_MODE_POLL)
		gyre->opts.reactor.mode = GYRE_MODE_EVENT;

	bool cannot_poll = !opts.cores && fit_to_quota(&cores, opts.reactor.mode);

	error = runtime_build(gyre, &cores, cannot_poll);
	if (error) {
		runtime_free(gyre);
		return error;
	}
	error_set("%s", ""); /* it may have got over a failure, such as a lack of hugepages */
	*result = gyre;
	return 0;
}

static int quiesce_services(void *arg)
{
	struct gyre *gyre = arg;
	struct service *service;

	for (unsigned i = gyre->own_reactor_count; i < REACTORS_MAX; i++) {
		if (gyre->on_control.reactors[i])
			return fail(-EBUSY, "a reactor of the host's exists; drain and destroy it");
	}
	LIST_FOREACH(service, &gyre->on_control.services, entry) {
		if (service->type->quiesce)
			service->type->quiesce(service);
	}
	return 0;
}

static int check_services_idle(void *arg)
{
	struct gyre *gyre = arg;
	struct service *service;

	LIST_FOREACH(service, &gyre->on_control.services, entry) {
		if (service->type->is_busy && service->type->is_busy(service))
			return -EAGAIN;
	}
	return 0;
}

static void run_stage(struct job *inner)
{
	struct stage_job *job = container_of(inner, struct stage_job, job);

	/* A request that has moved can be taken away only while no reactor is using it. */
	if (job->stage == DRAIN_ABANDON)
		pthread_barrier_wait(job->together);
	drain_begin(job->reactor, job->stage, job->stage, job->deadline, latch_done,
		    &job->finished);
	if (job->stage == DRAIN_ABANDON)
		pthread_barrier_wait(job->together);
}

/* Takes every reactor through one stage. None starts the next until all have finished this. */
static int drain_stage(struct gyre *gyre, enum drain_stage stage, uint64_t deadline)
{
	struct stage_job *jobs = container_of(gyre, struct runtime, gyre)->stage_jobs;
	pthread_barrier_t together;
	int error = 0;

	pthread_barrier_init(&together, NULL, MAX(gyre->own_reactor_count, 1));
	for (unsigned i = 0; i < gyre->own_reactor_count; i++) {
		jobs[i] = (struct stage_job){
			.job.run = run_stage,
			.reactor = gyre->own_reactors[i],
			.stage = stage,
			.deadline = deadline,
			.together = &together,
		};
		latch_init(&jobs[i].finished);
		reactor_post(jobs[i].reactor, &jobs[i].job);
	}
	for (unsigned i = 0; i < gyre->own_reactor_count; i++) {
		if (latch_wait(&jobs[i].finished) != 0)
			error = -ETIMEDOUT;
	}
	pthread_barrier_destroy(&together);
	return error;
}

int gyre_stop(struct gyre *gyre, uint64_t drain_ns)
{
	uint64_t deadline = time_after(clock_now(), drain_ns);

	if (runtime_owns_thread(gyre) || workers_own_thread())
		return fail(-EDEADLK, "gyre_stop() cannot wait for the thread that calls it");

	int error = control_call(gyre->control, quiesce_services, gyre);

	if (error)
		return error;
	for (enum drain_stage stage = DRAIN_SERVERS; stage < DRAIN_STAGES; stage++) {
		if (drain_stage(gyre, stage, deadline) != 0)
			error = -ETIMEDOUT;
		/* A blocking handler may use channels, and whatever else the later stages free. */
		while (control_call(gyre->control, check_services_idle, gyre) != 0)
			usleep(BUSY_WAIT_US);
	}
	runtime_free(gyre);
	return error ? fail(error, "calls or requests were unfinished when the time ran out") : 0;
}

unsigned gyre_reactor_count(const struct gyre *gyre)
{
	return gyre->own_reactor_count;
}

struct gyre_reactor *gyre_reactor_at(const struct gyre *gyre, unsigned index)
{
	return index < gyre->own_reactor_count ? gyre->own_reactors[index] : NULL;
}

struct reactor_walk {
	struct gyre *gyre;
	void (*fn)(struct gyre_reactor *reactor, void *arg);
	void *arg;
};

static int walk_reactors(void *arg)
{
	const struct reactor_walk *walk = arg;

	for (unsigned i = 0; i < REACTORS_MAX; i++) {
		if (walk->gyre->on_control.reactors[i])
			walk->fn(walk->gyre->on_control.reactors[i], walk->arg);
	}
	return 0;
}

void gyre_reactors(struct gyre *gyre, void (*fn)(struct gyre_reactor *reactor, void *arg),
		   void *arg)
{
	control_call(gyre->control, walk_reactors, &(struct reactor_walk){ gyre, fn, arg });
}
