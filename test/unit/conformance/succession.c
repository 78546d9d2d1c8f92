/* SPDX-License-Identifier: BSD-3-Clause */

/* Restarts: what a fence may conclude from one, and which new run a channel takes. */
#include "fixture.h"

#include <fcntl.h>
#include <sys/stat.h>

#define SHORT_FENCE_NS (100 * GYRE_MSEC)

static atomic_bool elsewhere;

/* While `elsewhere` is set, a new server finds itself in another network namespace. */
int stat(const char *restrict file, struct stat *restrict buf)
{
	int result = fstatat(AT_FDCWD, file, buf, 0);

	if (result == 0 && elsewhere && strstr(file, "/ns/net"))
		buf->st_ino++;
	return result;
}

static struct server *server_start_elsewhere(const char *address)
{
	elsewhere = true;

	struct server *server = server_start(reactor_new(), NULL, address);

	elsewhere = false;
	return server;
}

/* Leaves the pair's server draining, with a request whose call has lost its link. */
static struct gyre_request *strand_request(struct pair pair, struct call **call)
{
	*call = ask(pair.client, HOLD, 64, 64);

	struct gyre_request *request = server_take(pair.server);

	server_close(pair.server, NEVER);
	CHECK_EQ(cut_links(pair.server->address), 1);
	return request;
}

/* The old server would wait for the client until the session's time is up. */
static struct pair impatient_pair(void)
{
	struct gyre_server_opts opts = server_opts();

	opts.session_timeout_ns = 500 * GYRE_MSEC * MIN(slowdown(), 10);
	return pair_new(&opts, NULL);
}

TEST(a_fence_waits_for_a_handler_of_the_old_run)
{
	struct pair pair = impatient_pair();
	struct call *call;
	struct gyre_request *request = strand_request(pair, &call);

	server_start(reactor_new(), NULL, pair.server->address);
	CHECK_FAILS(call, -ECONNRESET, GYRE_MAY_HAVE_RUN);

	struct done *fence = fence_start(pair.client, NEVER);

	CHECK_EQ(done_await(fence_start(pair.client, SHORT_FENCE_NS)), -ENOLINK);
	CHECK_GE(logged("still at work"), 1);
	CHECK(round_trip(pair.client, 64, 64));
	CHECK_EQ(fence->count, 0);
	server_answer(pair.server, request);
	CHECK_OK(done_await(fence));
}

TEST(a_doubt_outlasts_further_restarts)
{
	struct pair pair = impatient_pair();
	struct call *call;
	struct gyre_request *request = strand_request(pair, &call);
	struct server *second = server_start(reactor_new(), NULL, pair.server->address);

	CHECK_FAILS(call, -ECONNRESET, GYRE_MAY_HAVE_RUN);
	server_close(second, NEVER);
	server_start(reactor_new(), NULL, pair.server->address);
	AWAIT(pair.client->sessions == 3);
	CHECK_EQ(done_await(fence_start(pair.client, SHORT_FENCE_NS)), -ENOLINK);
	server_answer(pair.server, request);
	CHECK_OK(done_await(fence_start(pair.client, NEVER)));
}

/* Returns the address of a server that was killed with a call of the client's in its hands. */
static const char *kill_server_of(struct client **client)
{
	struct child *victim = child_server();
	const char *address = child_line(victim);

	*client = client_new(address, NULL);
	ask(*client, HOLD, 64, 64);
	CHECK(round_trip(*client, 64, 64));
	child_kill(victim);
	return address;
}

TEST(a_successor_on_the_same_host_sees_that_a_killed_run_has_ended)
{
	struct client *client;

	server_start(reactor_new(), NULL, kill_server_of(&client));
	CHECK_OK(done_await(fence_start(client, NEVER)));
}

TEST(a_successor_elsewhere_has_to_vouch)
{
	struct client *client;
	struct server *successor = server_start_elsewhere(kill_server_of(&client));

	AWAIT(client->sessions == 2);
	CHECK_EQ(done_await(fence_start(client, SHORT_FENCE_NS)), -ENOLINK);
	CHECK_GE(logged("gyre_server_vouch"), 1);

	struct done *fence = fence_start(client, NEVER);

	CHECK(round_trip(client, 64, 64));
	gyre_server_vouch(successor->handle);
	CHECK_OK(done_await(fence));
}

TEST(after_a_clean_drain_nobody_has_to_vouch)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);

	server_close(pair.server, NEVER);
	server_start_elsewhere(pair.server->address);
	server_answer(pair.server, request);
	CHECK(call_succeeds(call));
	AWAIT(pair.client->sessions == 2);
	CHECK_OK(done_await(fence_start(pair.client, NEVER)));
}

TEST(a_fence_waits_for_a_shard_whose_drain_has_run_out)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);

	CHECK_OK(gyre_server_join(pair.server->handle, reactor_new(), NULL));
	CHECK_OK(gyre_server_leave(pair.server->handle, pair.server->reactor, 0, NULL, NULL));
	gyre_server_vouch(pair.server->handle);
	CHECK_FAILS(call, -ECONNRESET, GYRE_MAY_HAVE_RUN);
	AWAIT(pair.client->sessions == 2);
	CHECK_EQ(done_await(fence_start(pair.client, SHORT_FENCE_NS)), -ENOLINK);
	server_answer(pair.server, request);
	CHECK_OK(done_await(fence_start(pair.client, NEVER)));
}

static struct gyre_channel_opts watchful_opts(void)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.heartbeat_ns = 5 * GYRE_MSEC * MIN(slowdown(), 4);
	return opts;
}

TEST(a_draining_server_that_pauses_fails_no_call)
{
	struct gyre_channel_opts opts = watchful_opts();
	struct pair pair = pair_new(NULL, &opts);
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);

	reactor_pause(pair.server->reactor);
	server_close(pair.server, NEVER);

	struct server *successor = server_start(reactor_new(), NULL, pair.server->address);

	AWAIT(pair.client->error == -EINPROGRESS || call->completions);

	struct call *later = ask(pair.client, WORK, 64, 64);

	reactor_resume(pair.server->reactor);
	server_answer(pair.server, request);
	CHECK(call_succeeds(call) && call_succeeds(later));
	CHECK_EQ(successor->runs, 1);
}

/* A client on the first of two servers, which its rails lead to. */
static struct pair pair_with_stranger(const struct gyre_server_opts *opts, struct server **stranger)
{
	struct gyre_channel_opts channel = watchful_opts();
	struct pair pair = { .server = server_new(opts) };

	*stranger = server_new(NULL);
	(*stranger)->barred = "";
	pair.client = client_up(
		client_new(text("%s,%s", pair.server->address, (*stranger)->address), &channel));
	(*stranger)->barred = NULL;
	return pair;
}

TEST(a_channel_waits_for_its_server_and_takes_no_other)
{
	struct server *stranger;
	struct pair pair = pair_with_stranger(NULL, &stranger);

	reactor_pause(pair.server->reactor);

	struct call *call = ask(pair.client, WORK_IDEMPOTENT, 64, 64);

	AWAIT(logged("lead to different servers") || call->completions);
	reactor_resume(pair.server->reactor);
	CHECK(call_succeeds(call));
	CHECK_EQ(stranger->opened, 0);
}

TEST(a_channel_waits_for_a_restart_where_its_server_was)
{
	struct server *stranger;
	struct pair pair = pair_with_stranger(NULL, &stranger);

	server_close(pair.server, NEVER);
	AWAIT(pair.client->error == -ENOTUNIQ || logged("lead to different servers"));

	struct call *call = ask(pair.client, WORK, 64, 64);
	struct server *successor = server_start(reactor_new(), NULL, pair.server->address);

	CHECK(call_succeeds(call));
	CHECK_EQ(successor->runs, 1);
	CHECK_EQ(stranger->opened, 0);
}

TEST(a_channel_takes_another_server_once_its_session_has_timed_out)
{
	struct gyre_server_opts opts = server_opts();
	struct server *stranger;

	opts.session_timeout_ns = 300 * GYRE_MSEC * MIN(slowdown(), 10);

	struct pair pair = pair_with_stranger(&opts, &stranger);
	uint64_t closed_at = clock_ns();

	server_close(pair.server, NEVER);
	AWAIT(stranger->opened);
	CHECK_GE(clock_ns() - closed_at, opts.session_timeout_ns * 9 / 10);

	/* The preferred rail's new server is the stranger now. */
	struct server *returned = server_start(reactor_new(), NULL, pair.server->address);

	log_clear();
	AWAIT(logged("lead to different servers"));
	CHECK(round_trip(pair.client, 64, 64));
	CHECK_EQ(returned->opened, 0);
}
