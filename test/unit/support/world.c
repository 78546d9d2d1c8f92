/* SPDX-License-Identifier: BSD-3-Clause */

/* Runtimes and reactors for tests, the loop that turns them, and the clean-up after a test. */
#include "fixture.h"

#include <poll.h>
#include <sched.h>
#include <stdarg.h>
#include <time.h>

#define REACTORS_MAX 64

struct chore {
	gyre_fn fn;
	void *arg;
	struct chore *next;
};

struct runtime {
	struct gyre *gyre;
	uint32_t buffers; /* that were free at its start */
};

static struct world {
	struct runtime shared;
	struct runtime threaded;
	struct chore *chores;
	struct chore *allocations;
	unsigned reactor_count;
	struct gyre_reactor *reactors[REACTORS_MAX];
	struct pollfd descriptors[REACTORS_MAX];
} world;

uint64_t clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * GYRE_SEC + (uint64_t)now.tv_nsec;
}

uint64_t patience(void)
{
	return (30 + slowdown()) * GYRE_SEC;
}

static void chore_push(struct chore **list, gyre_fn fn, void *arg)
{
	struct chore *chore = malloc(sizeof(*chore));

	if (!chore)
		FAIL("out of memory");
	*chore = (struct chore){ fn, arg, *list };
	*list = chore;
}

static void chore_pop(struct chore **list)
{
	struct chore chore = **list;

	free(*list);
	*list = chore.next;
	chore.fn(chore.arg);
}

void *scratch(size_t size)
{
	void *memory;

	if (posix_memalign(&memory, 4 * KIB, MAX(size, 1)) != 0)
		FAIL("no memory for %zu bytes", size);
	chore_push(&world.allocations, free, memory);
	return memset(memory, 0, size);
}

const char *text(const char *format, ...)
{
	char *result = scratch(KIB);
	va_list values;

	va_start(values, format);
	vsnprintf(result, KIB, format, values);
	va_end(values);
	return result;
}

void defer(gyre_fn fn, void *arg)
{
	chore_push(&world.chores, fn, arg);
}

const void *clean_up_mark(void)
{
	return world.chores;
}

void clean_up_to(const void *mark)
{
	while (world.chores && world.chores != mark)
		chore_pop(&world.chores);
}

struct gyre_opts runtime_opts(size_t pool_bytes)
{
	struct gyre_opts opts;

	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = "";
	opts.pool_bytes = pool_bytes;
	opts.reactor.mode = GYRE_MODE_EVENT;
	return opts;
}

static uint32_t free_buffers(struct gyre *gyre)
{
	struct gyre_pool_stats stats = pool_stats(gyre);

	return stats.small.free + stats.large.free;
}

/* An RDMA device sets buffers aside for as long as it is open, and a listener opens it. */
static void open_device(struct gyre *gyre)
{
	struct gyre_server_opts opts = server_opts();
	struct done *closed = done_new();
	struct gyre_server *server;

	opts.max_payload = 4 * KIB;
	CHECK_OK(gyre_server_create(gyre, &opts, &server));
	CHECK_OK(gyre_server_listen(server, test_address, NULL));
	CHECK_OK(gyre_server_close(server, 0, note_done, closed));
	CHECK_OK(done_await(closed));
}

static struct gyre *runtime_start(struct runtime *runtime, const struct gyre_opts *opts)
{
	CHECK_OK(gyre_start(opts, &runtime->gyre));
	if (testing("rdma"))
		open_device(runtime->gyre);
	runtime->buffers = free_buffers(runtime->gyre);
	return runtime->gyre;
}

static void await_buffers(const struct runtime *runtime)
{
	if (runtime->gyre)
		AWAIT(free_buffers(runtime->gyre) == runtime->buffers);
}

static void runtime_end(void *arg)
{
	struct runtime *runtime = arg;

	await_buffers(runtime);
	if (runtime->gyre)
		CHECK_OK(gyre_stop(runtime->gyre, patience()));
}

struct gyre *runtime_new(const struct gyre_opts *opts)
{
	struct runtime *runtime = scratch(sizeof(*runtime));

	defer(runtime_end, runtime);
	return runtime_start(runtime, opts);
}

struct gyre *shared_runtime(void)
{
	struct gyre_opts opts = runtime_opts(48 * MIB);

	return world.shared.gyre ? world.shared.gyre : runtime_start(&world.shared, &opts);
}

int allowed_core(unsigned nth)
{
	cpu_set_t allowed;
	int core = 0;

	CHECK_OK(sched_getaffinity(0, sizeof(allowed), &allowed));
	nth %= (unsigned)CPU_COUNT(&allowed);
	while (!CPU_ISSET(core, &allowed) || nth-- > 0)
		core++;
	return core;
}

int pin_to(int core)
{
	cpu_set_t cores;

	CPU_ZERO(&cores);
	CPU_SET(core, &cores);
	return sched_setaffinity(0, sizeof(cores), &cores);
}

struct gyre *threaded_runtime(void)
{
	struct gyre_opts opts = runtime_opts(24 * MIB);

	if (world.threaded.gyre)
		return world.threaded.gyre;
	opts.cores = text("%d,%d", allowed_core(0), allowed_core(1));
	return runtime_start(&world.threaded, &opts);
}

struct gyre_reactor *reactor_thread(unsigned index)
{
	return gyre_reactor_at(threaded_runtime(), index);
}

static struct pollfd *descriptor_of(struct gyre_reactor *reactor)
{
	for (unsigned i = 0; i < world.reactor_count; i++)
		if (world.reactors[i] == reactor)
			return &world.descriptors[i];
	FAIL("step() does not know this reactor");
}

/* Reactors end in the reverse order of their making, so this one is the last. */
static void reactor_end(void *reactor)
{
	struct done *drained = done_new();

	reactor_resume(reactor);
	if (gyre_reactor_drain(reactor, 0, note_done, drained) != -EALREADY)
		done_await(drained);
	CHECK_OK(gyre_reactor_destroy(reactor));
	world.reactor_count--;
}

struct gyre_reactor *reactor_in(struct gyre *gyre)
{
	struct gyre_reactor_opts opts;
	struct gyre_reactor *reactor;

	gyre_reactor_opts_init(&opts, sizeof(opts));
	opts.mode = GYRE_MODE_EVENT;
	CHECK(world.reactor_count < REACTORS_MAX);
	CHECK_OK(gyre_reactor_create(gyre, &opts, &reactor));
	world.reactors[world.reactor_count++] = reactor;
	reactor_resume(reactor);
	defer(reactor_end, reactor);
	return reactor;
}

struct gyre_reactor *reactor_new(void)
{
	return reactor_in(shared_runtime());
}

void reactor_pause(struct gyre_reactor *reactor)
{
	descriptor_of(reactor)->fd = -1;
}

void reactor_resume(struct gyre_reactor *reactor)
{
	*descriptor_of(reactor) = (struct pollfd){ gyre_reactor_fd(reactor), POLLIN, 0 };
}

void step(void)
{
	if (poll(world.descriptors, world.reactor_count, 1) <= 0)
		return;
	for (unsigned i = 0; i < world.reactor_count; i++)
		if (world.descriptors[i].revents && gyre_reactor_poll(world.reactors[i]) < 0)
			FAIL("a turn failed");
}

bool is_asleep(struct gyre_reactor *reactor)
{
	return poll(&(struct pollfd){ gyre_reactor_fd(reactor), POLLIN, 0 }, 1, 0) == 0;
}

void linger(uint64_t ns)
{
	for (uint64_t end = clock_ns() + ns; clock_ns() < end;)
		step();
}

void world_clean_up(void)
{
	for (unsigned i = 0; i < world.reactor_count; i++)
		reactor_resume(world.reactors[i]);
	clean_up_to(NULL);
	await_buffers(&world.shared);
	await_buffers(&world.threaded);
	for (unsigned i = 0; world.threaded.gyre && reactor_thread(i); i++)
		CHECK_OK(gyre_reactor_set_mode(reactor_thread(i), GYRE_MODE_EVENT));
	while (world.allocations)
		chore_pop(&world.allocations);
}

/* Nothing of a failed test can be trusted to end, so the next one starts with new runtimes. */
void world_abandon(void)
{
	world = (struct world){ 0 };
}

void world_end(void)
{
	runtime_end(&world.threaded);
	runtime_end(&world.shared);
}
