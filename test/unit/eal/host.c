/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A small host in the manner of SPDK. It owns the DPDK EAL, and has threads of its own kind, which
 * it runs on one lcore now and on another later.
 */
#include "fixture.h"

#include <rte_eal.h>
#include <rte_launch.h>
#include <rte_lcore.h>
#include <rte_malloc.h>
#include <sched.h>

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

int main(int argc, char **argv)
{
	char lcores[64];
	const char *eal_argv[] = { argv[0],          lcores,           "--no-huge",
				   "--no-shconf",    "-m128",          "--no-pci",
				   "--no-telemetry", "--iova-mode=va", "--log-level=error" };

	CHECK_OK(sched_getaffinity(0, sizeof(process_cores), &process_cores));
	snprintf(lcores, sizeof(lcores), "--lcores=0@%d,1@%d", allowed_core(0), allowed_core(1));
	CHECK_GE(rte_eal_init(COUNT_OF(eal_argv), (char **)eal_argv), 0);

	int status = run_tests("shm://gyre-test", argc, argv);

	CHECK_OK(rte_eal_cleanup());
	return status;
}
