/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A small host in the manner of SPDK. It owns the DPDK EAL, and has threads of its own kind, which
 * it runs on one lcore now and on another later.
 */
#include "fixture.h"

#include <dlfcn.h>
#include <pthread.h>
#include <rte_eal.h>
#include <rte_launch.h>
#include <rte_lcore.h>
#include <rte_malloc.h>
#include <sched.h>
#include <string.h>

struct host_thread {
	struct gyre_reactor *reactor;
	atomic_int result; /* of its latest turn on the other lcore; -EINPROGRESS during it */
};

static _Thread_local const struct host_thread *current;
static cpu_set_t process_cores;

static const void *identity(void)
{
	return current;
}

static int turn(struct host_thread *thread)
{
	current = thread;
	return gyre_reactor_poll(thread->reactor);
}

static int turn_here(void *arg)
{
	struct host_thread *thread = arg;

	if (thread->result == -EINPROGRESS)
		thread->result = turn(thread);
	return 0;
}

static int turn_on_other_lcore(struct host_thread *thread)
{
	thread->result = -EINPROGRESS;
	CHECK_OK(rte_eal_remote_launch(turn_here, thread, 1));
	while (thread->result == -EINPROGRESS)
		sched_yield();
	rte_eal_wait_lcore(1);
	return thread->result;
}

static void host_thread_end(void *arg)
{
	struct host_thread *thread = arg;
	struct done *drained = done_new();

	current = thread;
	CHECK_OK(gyre_reactor_drain(thread->reactor, NEVER, note_done, drained));
	AWAIT(turn(thread) >= 0 && drained->count);
	CHECK_OK(gyre_reactor_destroy(thread->reactor));
}

static struct host_thread *host_thread_new(void)
{
	struct host_thread *thread = scratch(sizeof(*thread));
	struct gyre_reactor_opts opts;

	gyre_reactor_opts_init(&opts, sizeof(opts));
	opts.identity = identity;
	current = thread;
	CHECK_OK(gyre_reactor_create(shared_runtime(), &opts, &thread->reactor));
	defer(host_thread_end, thread);
	return thread;
}

TEST(a_hosts_threads_move_between_lcores_under_load)
{
	struct server *server = server_new(NULL);
	struct host_thread *thread = host_thread_new();
	struct client *client = client_open(thread->reactor, server->address, NULL);
	struct load *load = load_start(client, (struct load_opts){ WORK, 4, 20 * KIB, 20 * KIB });

	for (unsigned i = 0; i < 20; i++) {
		unsigned target = load->succeeded + 4;

		AWAIT((i % 2 ? turn_on_other_lcore : turn)(thread) >= 0 &&
		      load->succeeded >= target);
	}
	load->stopping = true;
	AWAIT(turn(thread) >= 0 && !load->in_flight);
	CHECK_EQ(load_stop(load), 0);
	client_close(client, NEVER);
	AWAIT(turn(thread) >= 0 && client->finished->count);
}

TEST(the_hosts_identity_tells_threads_apart_on_one_lcore)
{
	struct host_thread *first = host_thread_new();
	struct host_thread *second = host_thread_new();

	CHECK(gyre_reactor_is_current(second->reactor));
	CHECK(!gyre_reactor_is_current(first->reactor));
	CHECK_REFUSED(gyre_reactor_poll(first->reactor), -EPERM, "thread");
	CHECK_GE(turn(first), 0);
}

static int turn_if_woken(struct host_thread *thread)
{
	return is_asleep(thread->reactor) ? 0 : turn_on_other_lcore(thread);
}

/* As in SPDK's interrupt mode, where other handlers of the thread start calls. */
TEST(a_host_that_sleeps_is_woken_for_work_queued_between_turns)
{
	struct server *server = server_new(NULL);
	struct host_thread *thread = host_thread_new();
	struct client *client = client_open(thread->reactor, server->address, NULL);

	for (unsigned i = 0; i < 10; i++) {
		CHECK_OK(gyre_reactor_set_mode(thread->reactor, GYRE_MODE_EVENT));
		AWAIT(turn_if_woken(thread) == 0 && is_asleep(thread->reactor));

		struct call *call = ask(client, WORK, 20 * KIB, 64);

		AWAIT(turn_if_woken(thread) >= 0 && call->completions);
		CHECK(call_succeeds(call));

		CHECK_OK(gyre_reactor_set_mode(thread->reactor, GYRE_MODE_POLL));
		AWAIT(turn(thread) == 0);
		CHECK(!is_asleep(thread->reactor));
	}
	client_close(client, NEVER);
	AWAIT(turn(thread) >= 0 && client->finished->count);
}

static bool note_cores(const char *peer, void *server)
{
	return !sched_getaffinity(0, sizeof(cpu_set_t), ((struct server *)server)->user);
}

TEST(the_control_thread_does_not_inherit_the_hosts_pinning)
{
	struct gyre_server_opts opts = server_opts();
	cpu_set_t *cores = scratch(sizeof(*cores));

	if (CPU_COUNT(&process_cores) < 2)
		SKIP("there is only one core");
	opts.admit = note_cores;

	struct server *server = server_new(&opts);

	server->user = cores;
	client_up(client_new(server->address, NULL));
	CHECK_GE(CPU_COUNT(cores), 2);
}

TEST(the_eal_outlives_a_runtime_and_serves_the_next)
{
	struct gyre_opts opts = runtime_opts(8 * MIB);

	for (unsigned i = 0; i < 2; i++) {
		const void *mark = clean_up_mark();
		struct server *server = server_start(reactor_in(runtime_new(&opts)), NULL, NULL);

		CHECK(round_trip(client_new(server->address, NULL), MIB, MIB));
		clean_up_to(mark);

		void *memory = rte_malloc(NULL, KIB, 0);

		CHECK(memory);
		rte_free(memory);
		CHECK_EQ(rte_lcore_count(), 2);
		CHECK_EQ(rte_lcore_id(), 0);
	}
}

TEST(the_pool_can_be_made_of_the_hosts_memory)
{
	struct gyre_opts opts = runtime_opts(8 * MIB + 4 * KIB);
	uint8_t *memory = rte_malloc(NULL, opts.pool_bytes, 4 * KIB);
	struct gyre *gyre;

	CHECK(memory);
	defer(rte_free, memory);
	opts.pool_memory = memory + 64;
	CHECK_REFUSED(gyre_start(&opts, &gyre), -EINVAL, "pool_memory");

	const void *mark = clean_up_mark();

	opts.pool_memory = memory;
	gyre = runtime_new(&opts);
	for (size_t size = 8 * KIB; size <= GYRE_BUFFER_MAX; size *= 16) {
		struct hoard *hoard = hoard_take(gyre, NULL, size);

		CHECK_GE(hoard->count, 1);
		for (size_t i = 0; i < hoard->count; i++)
			CHECK((uintptr_t)hoard->buffers[i] - (uintptr_t)memory <=
			      opts.pool_bytes - size);
		hoard_release(hoard);
	}
	CHECK(round_trip(client_new(server_start(reactor_in(gyre), NULL, NULL)->address, NULL), MIB,
			 MIB));
	clean_up_to(mark);
	memset(memory, 0, opts.pool_bytes); /* it is still mapped */
}

static atomic_uint heap_calls;
static atomic_uint heap_calls_elsewhere;
static pthread_t main_thread;

static void *note_heap_call(const char *function)
{
	heap_calls++;
	heap_calls_elsewhere += !pthread_equal(pthread_self(), main_thread);
	return dlsym(RTLD_NEXT, function);
}

void *rte_zmalloc_socket(const char *type, size_t size, unsigned align, int socket)
{
	return ((typeof(&rte_zmalloc_socket))note_heap_call(__func__))(type, size, align, socket);
}

void rte_free(void *ptr)
{
	((typeof(&rte_free))note_heap_call(__func__))(ptr);
}

/*
 * DPDK announces new memory with its heap locked, and a host that registers it there waits for the
 * control thread. If that thread could wait for the heap, the two would deadlock.
 */
TEST(the_control_thread_stays_out_of_dpdks_heap)
{
	struct gyre_opts opts = runtime_opts(8 * MIB);
	const void *mark = clean_up_mark();

	heap_calls = heap_calls_elsewhere = 0;

	struct server *server = server_start(reactor_in(runtime_new(&opts)), NULL, NULL);

	CHECK(round_trip(client_new(server->address, NULL), MIB, MIB));
	clean_up_to(mark);
	CHECK_GE(heap_calls, 1);
	CHECK_EQ(heap_calls_elsewhere, 0);
}

int main(int argc, char **argv)
{
	char lcores[64];
	const char *eal_argv[] = { argv[0],          lcores,           "--no-huge",
				   "--no-shconf",    "-m128",          "--no-pci",
				   "--no-telemetry", "--iova-mode=va", "--log-level=error" };

	main_thread = pthread_self();
	CHECK_OK(sched_getaffinity(0, sizeof(process_cores), &process_cores));
	snprintf(lcores, sizeof(lcores), "--lcores=0@%d,1@%d", allowed_core(0), allowed_core(1));
	CHECK_GE(rte_eal_init(COUNT_OF(eal_argv), (char **)eal_argv), 0);

	int status = run_tests("shm://gyre-test", argc, argv);

	CHECK_OK(rte_eal_cleanup());
	return status;
}
