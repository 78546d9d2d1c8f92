/* SPDX-License-Identifier: BSD-3-Clause */

/* Peers that are killed or stopped, and processes that end or fork in the middle of traffic. */
#include "fixture.h"

TEST(a_killed_server_fails_each_call_once_unless_it_is_idempotent)
{
	struct child *victim = child_server();
	const char *address = child_line(victim);
	struct client *client = client_new(address, NULL);
	struct call *held = ask(client, HOLD, 64, MIB);
	struct call *repeatable = ask(client, HOLD_IDEMPOTENT, 64, MIB);
	struct load *writes = load_start(client, (struct load_opts){ WORK, 8, 20 * KIB, 64 });
	struct load *reads =
		load_start(client, (struct load_opts){ WORK_IDEMPOTENT, 8, 64, 20 * KIB });

	load_advance(writes, 16);
	child_kill(victim);
	client_down(client);

	struct call *unsent = ask(client, WORK, 64, 64);
	struct server *successor = server_start(reactor_new(), NULL, address);

	CHECK_FAILS(held, -ECONNRESET, GYRE_MAY_HAVE_RUN);
	AWAIT(successor->held_count);
	CHECK_EQ(gyre_request_method(successor->held[0]), HOLD_IDEMPOTENT);
	server_release(successor);
	CHECK(call_succeeds(repeatable) && call_succeeds(unsent));
	load_advance(writes, 16);
	CHECK_LE(load_stop(writes), 8);
	CHECK_EQ(load_stop(reads), 0);
	CHECK_EQ(client->sessions, 2);
}

ROLE(call_for_ever)
{
	struct client *client = client_new(args[0], NULL);

	ask(client, HOLD, 64, MIB);
	load_start(client, (struct load_opts){ WORK_IDEMPOTENT, 16, 20 * KIB, 20 * KIB });
	for (;;)
		step();
}

TEST(a_killed_client_leaves_nothing_behind_in_its_server)
{
	struct gyre_server_opts opts = server_opts();

	opts.session_timeout_ns = 300 * GYRE_MSEC * MIN(slowdown(), 10);

	struct server *server = server_new(&opts);
	struct load *bystander = load_start(client_new(server->address, NULL),
					    (struct load_opts){ WORK_IDEMPOTENT, 1, 64, 64 });

	load_advance(bystander, 1);

	unsigned descriptors = descriptor_count();
	struct child *victim = child_start("call_for_ever", server->address);
	struct gyre_request *request = server_take(server);

	AWAIT(server->runs - bystander->succeeded >= 16);
	child_kill(victim);
	AWAIT(gyre_request_cancelled(request));
	server_answer(server, request);
	AWAIT(server->closed);
	CHECK_EQ(server->close_error, -ETIMEDOUT);
	AWAIT(descriptor_count() == descriptors + 1); /* the child's output */
	CHECK_EQ(load_stop(bystander), 0);
	AWAIT(server_stats(server).requests == 0 && server_stats(server).held_bytes == 0);
}

struct endless {
	struct gyre_channel *channel;
	struct gyre_call call;
	unsigned unfinished;
};

static void call_again(const struct gyre_result *result, void *arg)
{
	struct endless *endless = arg;

	if (gyre_call_start(endless->channel, &endless->call, call_again, endless, NULL) != 0)
		endless->unfinished--;
}

static void start_endless_calls(void *arg)
{
	struct endless *endless = arg;

	endless->unfinished = 8;
	for (unsigned i = 0; i < 8; i++)
		call_again(NULL, endless);
}

/* Calls as fast as it can until SIGTERM, then leaves everything to gyre_stop(). */
ROLE(call_until_terminated)
{
	struct gyre_opts opts = runtime_opts(4 * MIB);
	struct gyre_channel_opts channel = channel_opts();
	struct endless endless = { .call = call_new(WORK_IDEMPOTENT, 64 * KIB, 0)->spec };
	struct gyre *gyre;

	sigterm_block();
	opts.cores = text("%d", allowed_core(1));
	channel.grace_ns = 20 * GYRE_MSEC;
	channel.on_state = NULL;
	channel.on_room = NULL;

	CHECK_OK(gyre_start(&opts, &gyre));
	CHECK_OK(gyre_channel_open(gyre_reactor_at(gyre, 0), args[0], &channel, &endless.channel));
	gyre_reactor_post_wait(gyre_reactor_at(gyre, 0), start_endless_calls, &endless);
	while (!sigterm_pending())
		step();

	int error = gyre_stop(gyre, 20 * GYRE_MSEC);

	CHECK(!error || error == -ETIMEDOUT);
	CHECK_EQ(endless.unfinished, 0);
}

TEST(a_process_under_load_stops_on_sigterm_even_if_its_peer_is_stopped)
{
	struct server *server = server_new(NULL);
	uint64_t random = 1;

	for (unsigned i = 0; i < rounds(4); i++) {
		struct child *child = child_start("call_until_terminated", server->address);
		unsigned target = server->runs + 1 + random_next(&random) % 30;

		AWAIT(server->runs >= target);
		if (i % 2)
			reactor_pause(server->reactor);
		child_signal(child, SIGTERM);
		CHECK_OK(child_await(child));
		reactor_resume(server->reactor);
		AWAIT(!reactor_stats(server->reactor).links);
	}
}

TEST(a_thousand_sessions_leave_no_buffer_descriptor_or_link_behind)
{
	struct pair pair = pair_new(NULL, NULL);
	struct gyre_reactor *reactor = pair.client->reactor;
	struct call *model = call_new(WORK, 9 * KIB, 9 * KIB);
	unsigned descriptors = descriptor_count();

	for (unsigned i = 0; i < rounds(SANITIZED ? 200 : 1000); i++) {
		const void *mark = clean_up_mark();
		struct client *client = client_open(reactor, pair.server->address, NULL);

		CHECK(call_succeeds(call_start(client, call_like(model))));
		clean_up_to(mark);
	}
	AWAIT(pair.server->closed == pair.server->opened - 1);
	AWAIT(reactor_stats(reactor).links == 1 && reactor_stats(pair.server->reactor).links == 1);
	AWAIT(descriptor_count() == descriptors);
}

ROLE(count_descriptors)
{
	printf("%u\n", descriptor_count());
}

TEST(fork_and_exec_harm_no_call_and_pass_on_no_descriptor)
{
	struct pair pair = pair_new(NULL, NULL);
	struct load *load =
		load_start(pair.client, (struct load_opts){ WORK, 8, 9 * KIB, 9 * KIB });

	load_advance(load, 16);
	CHECK_EQ(strtoul(child_line(child_start("count_descriptors", NULL)), NULL, 10),
		 descriptors_at_start());
	load_advance(load, 16);
	CHECK_EQ(load_stop(load), 0);
	CHECK_EQ(client_stats(pair.client).reconnects, 0);
}
