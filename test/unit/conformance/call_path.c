/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Run to completion: calls take nothing from the heap, take no lock, and never wait for the
 * control thread. This file stands in front of the C library to see that, as sanitizers do too.
 */
#include "fixture.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

static _Thread_local unsigned heap_calls;
static _Thread_local unsigned locks_taken;

#if !SANITIZED
#include "heap_hook.h"

static void on_allocation(void)
{
	heap_calls++;
}

#define COUNT_LOCK(function, type, parameter)                                                      \
	int function(typeof(type) *(parameter))                                                    \
	{                                                                                          \
		static typeof(function) *_Atomic real;                                             \
                                                                                                   \
		if (!real)                                                                         \
			real = dlsym(RTLD_NEXT, #function);                                        \
		locks_taken++;                                                                     \
		return real(parameter);                                                            \
	}

COUNT_LOCK(pthread_mutex_lock, pthread_mutex_t, mutex)
COUNT_LOCK(pthread_rwlock_rdlock, pthread_rwlock_t, rwlock)
COUNT_LOCK(pthread_rwlock_wrlock, pthread_rwlock_t, rwlock)
#endif

static void turn_until_done(struct pair pair, struct call *call)
{
	while (!call->completions && gyre_reactor_poll(pair.client->reactor) >= 0 &&
	       gyre_reactor_poll(pair.server->reactor) >= 0)
		;
}

/* Nothing is warmed up: the very first call of each kind counts. */
TEST(the_call_path_allocates_nothing_and_takes_no_lock)
{
	if (SANITIZED)
		SKIP("the sanitizer stands in front of the C library");

	struct gyre_server_opts opts = server_opts();

	opts.max_requests = 4;
	opts.slow_handler_ns = NEVER;

	struct pair pair = pair_new(&opts, NULL);
	struct call *calls[24];

	CHECK(heap_calls && locks_taken);
	CHECK_OK(gyre_reactor_set_mode(pair.server->reactor, GYRE_MODE_POLL));
	CHECK_OK(gyre_reactor_set_mode(pair.client->reactor, GYRE_MODE_POLL));
	for (size_t i = 0; i < COUNT_OF(calls); i++) {
		size_t size = (size_t)64 << (i % 4 * 4);
		struct iovec *(*segment)(size_t) = i % 3 ? segment_new : registered_segment;

		calls[i] = call_new(i % 5 ? WORK : WORK_IDEMPOTENT, 0, 0);
		call_set_payload(calls[i], segment(size), 1);
		call_set_reply(calls[i], segment(size), 1);
	}
	linger(5 * GYRE_MSEC);

	heap_calls = locks_taken = 0;
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		call_start(pair.client, calls[i]);
	call_cancel(calls[0]);
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		turn_until_done(pair, calls[i]);
	CHECK_EQ(heap_calls, 0);
	CHECK_EQ(locks_taken, 0);
	CHECK(all_succeed(calls + 1, COUNT_OF(calls) - 1));
}

struct gate {
	atomic_bool closed;
	atomic_bool reached;
	cpu_set_t cores;
};

static bool wait_at_gate(const char *peer, void *server)
{
	struct gate *gate = ((struct server *)server)->user;

	sched_getaffinity(0, sizeof(gate->cores), &gate->cores);
	gate->reached = true;
	while (gate->closed)
		usleep(1000);
	return true;
}

/* Holds up the control thread of the reactor's runtime, in a callback, until the gate opens. */
static struct gate *hold_control_thread(struct gyre_reactor *reactor)
{
	struct gyre_server_opts opts = server_opts();
	struct gate *gate = scratch(sizeof(*gate));

	opts.admit = wait_at_gate;
	gate->closed = true;

	struct server *server = server_start(reactor, &opts, NULL);

	server->user = gate;
	client_new(server->address, NULL);
	AWAIT(gate->reached);
	return gate;
}

TEST(calls_go_on_while_the_control_thread_is_held_up)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = call_new(WORK, 0, MIB);

	call_set_payload(call, registered_segment(MIB), 1);
	/* An RDMA link's first bulk call has the control thread make its memory windows. */
	CHECK(call_succeeds(call_start(pair.client, call)));

	struct gate *gate = hold_control_thread(pair.server->reactor);

	CHECK(round_trip(pair.client, 64, 64));
	CHECK(call_succeeds(call_start(pair.client, call_like(call))));
	gate->closed = false;
}

TEST(the_control_thread_is_not_pinned_with_the_reactors)
{
	struct gate *gate = hold_control_thread(reactor_thread(0));
	cpu_set_t allowed;

	CHECK_OK(sched_getaffinity(0, sizeof(allowed), &allowed));
	CHECK_GE(CPU_COUNT(&gate->cores), MIN(CPU_COUNT(&allowed), 2));
	gate->closed = false;
}
