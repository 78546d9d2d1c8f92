/* SPDX-License-Identifier: BSD-3-Clause */

/* Calls of one class that fill a channel do not keep a higher class out. */
#include "fixture.h"

#define DEPTH 4U

static struct pair pair_with_classes(uint32_t slots)
{
	static const struct gyre_method methods[] = {
		{ HOLD, 0, "first", handle_hold, .class_id = 0 },
		{ HOLD_IDEMPOTENT, GYRE_METHOD_IDEMPOTENT, "second", handle_hold, .class_id = 1 },
		{ WORK, 0, "last", handle_work, .class_id = GYRE_CLASSES - 1 },
	};
	struct gyre_server_opts server = server_opts();
	struct gyre_channel_opts channel = channel_opts();

	server.methods = methods;
	server.method_count = COUNT_OF(methods);
	server.depth = slots;
	channel.depth = DEPTH;
	return pair_new(&server, &channel);
}

TEST(each_higher_class_has_one_place_beyond_the_depth)
{
	struct pair pair = pair_with_classes(DEPTH);
	struct call **first = ask_many(pair.client, DEPTH, HOLD, 64, 64);
	struct call *second = ask(pair.client, HOLD_IDEMPOTENT, 64, 64);

	CHECK_EQ(call_try(pair.client, call_new(HOLD, 64, 64)), -EAGAIN);
	CHECK_EQ(call_try(pair.client, call_new(HOLD_IDEMPOTENT, 64, 64)), -EAGAIN);
	AWAIT(pair.server->held_count == DEPTH + 1);
	for (unsigned i = 0; i < 3; i++)
		CHECK(round_trip(pair.client, 64 * KIB, 4 * KIB));
	AWAIT(server_stats(pair.server).kept == 0);
	CHECK_EQ(pair.client->rooms, 0);
	server_release(pair.server);
	CHECK(all_succeed(first, DEPTH) && call_succeeds(second));
}

TEST(on_room_says_when_that_place_is_free_again)
{
	struct pair pair = pair_with_classes(DEPTH);

	ask_many(pair.client, DEPTH, HOLD, 64, 64);

	struct call *next = call_new(WORK, 64, 64);

	ask(pair.client, WORK, 64, 64);
	CHECK_EQ(call_try(pair.client, next), -EAGAIN);
	AWAIT(pair.client->rooms == 1);
	CHECK(call_succeeds(call_start(pair.client, next)));
	server_release(pair.server);
}

TEST(a_higher_class_passes_the_calls_that_wait_for_a_slot)
{
	struct pair pair = pair_with_classes(1);
	struct call **first = ask_many(pair.client, DEPTH - 1, HOLD, 64, 64);

	CHECK(round_trip(pair.client, 64, 64));
	cut_links(pair.server->address);
	CHECK(round_trip(pair.client, 64, 64));
	CHECK_EQ(pair.server->held_count, 1);
	server_release(pair.server);
	CHECK(all_succeed(first, DEPTH - 1));
}
