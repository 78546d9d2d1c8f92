/* SPDX-License-Identifier: BSD-3-Clause */

/* What a library on top of Gyre needs: contexts, the last error, and the way back to the workers.
 */
#include "fixture.h"

static void forget(void *context)
{
}

TEST(a_library_can_set_the_last_error)
{
	CHECK_REFUSED(gyre_fail(-EIO, "disk %d", 7), -EIO, "disk 7");
	CHECK_REFUSED(gyre_fail(-EBUSY, "because of %s", gyre_last_error()), -EBUSY,
		      "because of disk 7");
}

TEST(every_kind_of_answer_releases_a_context_once)
{
	struct pair pair = pair_new(NULL, NULL);
	atomic_uint *releases = scratch(sizeof(*releases));

	for (unsigned kind = 0; kind < 4; kind++) {
		struct call *call = ask(pair.client, HOLD, 64, 64);
		struct gyre_request *request = server_take(pair.server);

		CHECK(!gyre_request_context(request, count_up));
		CHECK_OK(gyre_request_set_context(request, releases, count_up));
		CHECK(gyre_request_context(request, count_up) == releases);
		CHECK_EQ(*releases, kind);
		if (kind == 0)
			server_answer(pair.server, request);
		else if (kind == 1)
			CHECK_OK(gyre_reply_error(request, 1, "no"));
		else if (kind == 2)
			CHECK_EQ(gyre_reply(request, &(struct gyre_reply){ .payload_len = MIB }),
				 -EMSGSIZE);
		else
			CHECK_EQ(gyre_stream_accept(request, NULL, NULL, NULL, NULL), -EPROTOTYPE);
		CHECK_EQ(*releases, kind + 1);
		CHECK(!gyre_request_context(request, count_up));
		CHECK_EQ(gyre_request_set_context(request, releases, count_up), -EINVAL);
		call_await(call);
	}
}

TEST(a_context_belongs_to_one_library_which_can_take_it_away)
{
	struct pair pair = pair_new(NULL, NULL);
	atomic_uint *releases = scratch(sizeof(*releases));
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);

	CHECK_EQ(gyre_request_set_context(request, releases, NULL), -EINVAL);
	CHECK_OK(gyre_request_set_context(request, releases, count_up));
	CHECK(!gyre_request_context(request, forget));
	CHECK_REFUSED(gyre_request_set_context(request, NULL, forget), -EEXIST, "another library");
	CHECK_OK(gyre_request_set_context(request, NULL, count_up));
	CHECK(!gyre_request_context(request, count_up));
	server_answer(pair.server, request);
	CHECK(call_succeeds(call));
	CHECK_EQ(*releases, 0);
}

TEST(a_server_is_freed_only_after_its_last_request)
{
	struct pair pair = pair_new(NULL, NULL);
	atomic_uint *frees = scratch(sizeof(*frees));
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);

	CHECK_OK(gyre_server_on_free(pair.server->handle, count_up, frees));
	CHECK_EQ(gyre_server_on_free(pair.server->handle, forget, NULL), -EEXIST);
	server_close(pair.server, 0);
	CHECK_EQ(done_await(pair.server->finished), -ETIMEDOUT);
	linger(GYRE_MSEC);
	CHECK_EQ(*frees, 0);
	gyre_reply(request, NULL);
	AWAIT(*frees == 1);
	call_cancel(call);
	call_await(call);
}

static void tell_if_at_home(struct gyre_request *request, void *arg)
{
	bool is_at_home = gyre_reactor_is_current(gyre_request_reactor(request));

	gyre_reply(request, &(struct gyre_reply){ .status = is_at_home ? 1 : 2 });
}

static void go_to_workers(struct gyre_request *request, void *arg)
{
	int error = gyre_request_move(request, NULL, tell_if_at_home, NULL);

	if (error)
		gyre_reply(request, &(struct gyre_reply){ .status = error });
}

static void go_home(struct gyre_request *request, void *arg)
{
	gyre_request_move(request, gyre_request_reactor(request), go_to_workers, NULL);
}

TEST(only_a_blocking_request_can_move_to_the_workers)
{
	const struct gyre_method methods[] = {
		{ .number = 0, .handler = go_home, .flags = GYRE_METHOD_BLOCKING },
		{ .number = 1, .handler = go_home },
	};
	struct gyre_server_opts opts = server_opts();

	opts.methods = methods;
	opts.method_count = COUNT_OF(methods);

	struct pair pair = pair_new(&opts, NULL);

	CHECK_EQ(call_await(ask(pair.client, 0, 0, 0))->status, 2);
	CHECK_EQ(call_await(ask(pair.client, 1, 0, 0))->status, -EINVAL);
}
