/* SPDX-License-Identifier: BSD-3-Clause */

/* libgyre-spdk. */
#include <spdk/env.h>

#include "host.h"

static void stop(void *unused)
{
	struct done *stopped = done_new();

	spdk_set_thread(threads[0]);
	CHECK_OK(gyre_spdk_stop(note_done, stopped));
	CHECK_OK(done_spin(stopped));
}

static struct gyre *start(void)
{
	struct gyre *gyre;

	spdk_set_thread(threads[0]);
	CHECK_OK(gyre_spdk_start(NULL, &gyre));
	defer(stop, NULL);
	return gyre;
}

static struct gyre_reactor *attach(struct spdk_thread *thread)
{
	struct gyre_reactor *reactor;

	spdk_set_thread(thread);
	CHECK_OK(gyre_spdk_attach(&reactor));
	return reactor;
}

static struct done *detach(struct spdk_thread *thread, uint64_t drain_ns)
{
	struct done *detached = done_new();

	spdk_set_thread(thread);
	CHECK_OK(gyre_spdk_detach(drain_ns, note_done, detached));
	CHECK_EQ(detached->count, 0);
	return detached;
}

TEST(misuse_is_refused)
{
	struct gyre_opts opts = { .size = SIZE_MAX };
	struct gyre_reactor *reactor;
	struct gyre *gyre;

	spdk_set_thread(NULL);
	CHECK_EQ(gyre_spdk_start(NULL, &gyre), -EPERM);
	CHECK_EQ(gyre_spdk_attach(&reactor), -EPERM);
	spdk_set_thread(threads[0]);
	CHECK_EQ(gyre_spdk_attach(&reactor), -ENODEV);
	CHECK_EQ(gyre_spdk_detach(0, NULL, NULL), -ENOENT);
	CHECK_EQ(gyre_spdk_stop(NULL, NULL), -ENOENT);
	CHECK_EQ(gyre_spdk_start(&opts, &gyre), -EINVAL);
	gyre_opts_init(&opts, sizeof(opts));
	opts.eager_bytes = 1;
	CHECK_EQ(gyre_spdk_start(&opts, &gyre), -EINVAL);
	opts.pool_bytes = 4096 * MIB;
	CHECK_EQ(gyre_spdk_start(&opts, &gyre), -ENOMEM);
}

TEST(longer_options_pass_unless_they_set_something_unknown)
{
	struct {
		struct gyre_opts known;
		uint8_t later[8];
	} opts;
	struct gyre *gyre;

	spdk_set_thread(threads[0]);
	gyre_opts_init(&opts.known, sizeof(opts));
	opts.later[7] = 1;
	CHECK_EQ(gyre_spdk_start(&opts.known, &gyre), -EINVAL);
	opts.later[7] = 0;
	CHECK_OK(gyre_spdk_start(&opts.known, &gyre));
	stop(NULL);
}

TEST(users_share_the_runtime_and_a_threads_reactor)
{
	struct gyre *gyre = start();
	struct gyre_reactor *reactor = attach(threads[1]);

	CHECK(start() == gyre);
	CHECK_EQ(gyre_reactor_count(gyre), 0);
	CHECK(attach(threads[1]) == reactor);
	CHECK(attach(threads[2]) != reactor);
	CHECK(!gyre_reactor_is_current(reactor));
	CHECK_OK(done_spin(detach(threads[2], 0)));
	CHECK_OK(done_spin(detach(threads[1], 0)));
	CHECK(gyre_spdk_reactor() == reactor);
	CHECK_OK(done_spin(detach(threads[1], 0)));
	CHECK(!gyre_spdk_reactor());
	SPIN(!spdk_thread_has_pollers(threads[1]));
}

TEST(a_thread_that_exits_before_its_done_is_not_sent_it)
{
	struct spdk_thread *hasty = spdk_thread_create("hasty", NULL);
	struct done *stopped = done_new();
	struct gyre *gyre;

	spdk_set_thread(hasty);
	spdk_thread_set_interrupt_mode(false);
	CHECK_OK(gyre_spdk_start(NULL, &gyre));
	attach(threads[1]);
	spdk_set_thread(hasty);
	CHECK_OK(gyre_spdk_stop(note_done, stopped));
	spdk_thread_exit(hasty);
	AWAIT(spdk_thread_poll(hasty, 0, 0) >= 0 && spdk_thread_is_exited(hasty));

	CHECK_OK(done_spin(detach(threads[1], 0)));
	start();
	CHECK_EQ(stopped->count, 0);
	spdk_thread_destroy(hasty);
}

static void poll_elsewhere(void *thread)
{
	spdk_thread_poll(thread, 0, 0);
}

TEST(calls_go_on_through_mode_switches_and_moves)
{
	struct server *server = server_new(NULL);

	start();

	struct gyre_reactor *reactor = attach(threads[1]);
	struct client *client = client_open(reactor, server->address, NULL);

	for (unsigned i = 0; i < 100; i++) {
		bool interrupts = i % 2 == 0;
		struct call *call = ask(client, WORK, 20 * KIB, 20 * KIB);

		spdk_thread_set_interrupt_mode(interrupts);
		CHECK_EQ(gyre_reactor_mode(reactor), interrupts ? GYRE_MODE_EVENT : GYRE_MODE_POLL);
		thread_join(thread_start(poll_elsewhere, threads[1]));
		SPIN(call->completions);
		CHECK(call_succeeds(call));
		/* Idle to SPDK: no poller busy, or in interrupt mode no descriptor ready. */
		AWAIT(spdk_thread_poll(threads[1], 0, 0) == 0);
	}
	ask(client, WORK, 64, 64);
	CHECK_EQ(spdk_thread_poll(threads[1], 0, 0), SPDK_POLLER_BUSY);
	client_close(client, NEVER);
	CHECK_OK(done_spin(detach(threads[1], NEVER)));
}

/* Registering it again tells whether Gyre knows it. */
static bool is_registered(struct gyre *gyre, void *address)
{
	int error = gyre_memory_register(gyre, address, 1);

	if (!error)
		CHECK_OK(gyre_memory_unregister(gyre, address));
	return error == -EEXIST;
}

TEST(spdks_memory_is_registered_as_it_comes_and_goes)
{
	uint8_t *early = aligned_alloc(2 * MIB, 4 * MIB);
	uint8_t *late = early + 2 * MIB;

	CHECK(early);
	defer(free, early);
	memset(early, 0, 4 * MIB);
	CHECK_OK(spdk_mem_register(early, 2 * MIB));

	struct gyre *gyre = start();

	CHECK(is_registered(gyre, early) && !is_registered(gyre, late));
	CHECK_OK(spdk_mem_register(late, 2 * MIB));
	CHECK_OK(spdk_mem_unregister(early, 2 * MIB));
	CHECK(!is_registered(gyre, early) && is_registered(gyre, late + 2 * MIB - 1));
	CHECK_OK(spdk_mem_unregister(late, 2 * MIB));
}

static void hold(struct gyre_request *request, void *held)
{
	*(struct gyre_request **)held = request;
}

TEST(stopping_waits_for_threads_and_they_for_their_handlers)
{
	const struct gyre_method method = { .number = WORK, .name = "hold", .handler = hold };
	struct gyre_request **held = scratch(sizeof(*held));
	struct done *stopped = done_new();
	char address[GYRE_ADDRESS_MAX];
	struct gyre_server_opts opts;
	struct gyre_server *server;
	struct gyre *gyre;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = &method;
	opts.method_count = 1;
	opts.arg = held;
	CHECK_OK(gyre_spdk_start(NULL, &gyre));
	CHECK_OK(gyre_server_create(gyre, &opts, &server));
	CHECK_OK(gyre_server_join(server, attach(threads[1]), NULL));
	CHECK_OK(gyre_server_listen(server, test_address, address));
	spdk_thread_set_interrupt_mode(true);

	struct client *client = client_new(address, NULL);

	ask(client, WORK, 0, 0);
	SPIN(*held);

	struct done *detached = detach(threads[1], 0);

	CHECK_OK(gyre_spdk_stop(note_done, stopped));
	CHECK_EQ(gyre_spdk_start(NULL, &gyre), -ESHUTDOWN);
	SPIN(gyre_request_cancelled(*held));
	spin_for(20 * GYRE_MSEC);
	CHECK_EQ(detached->count + stopped->count, 0);

	CHECK_OK(gyre_reply(*held, NULL));
	CHECK_EQ(done_spin(detached), -ETIMEDOUT);
	CHECK_OK(done_spin(stopped));
	spdk_thread_set_interrupt_mode(false);
	client_close(client, 0);
}
