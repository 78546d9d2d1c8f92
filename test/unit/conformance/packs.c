/* SPDX-License-Identifier: BSD-3-Clause */

/* Short calls that travel several to a frame, on slots whose last replies the server still keeps.
 */
#include <unistd.h>

#include "fixture.h"

#define LANES 6U
#define BYTES 64U

struct pack;

/* Makes one call at a time. */
struct lane {
	struct pack *pack;
	struct gyre_call spec;
	struct gyre_result result;
	uint64_t shared_now, started, ended;
};

struct pack {
	struct pair pair;
	struct lane lanes[LANES];
	unsigned busy;
	void (*follow)(struct lane *lane); /* in the callbacks of the first round */
	gyre_handler_fn handler;           /* of the second */
};

/* For callbacks, which must not fail a check themselves. The server's end does it for them. */
static void expect(struct server *server, int result, int wanted)
{
	server->faults += result != wanted;
}

static void echo(struct gyre_request *request, void *server)
{
	struct gyre_reply reply = { .payload_len = gyre_request_payload_len(request) };

	expect(server, gyre_reply(request, &reply), 0);
}

static void note_second(const struct gyre_result *result, void *arg)
{
	struct lane *lane = arg;

	lane->ended = gyre_now();
	lane->result = *result;
	lane->pack->busy--;
}

static void start_second(struct lane *lane)
{
	struct pair pair = lane->pack->pair;

	lane->started = gyre_now();
	expect(pair.server,
	       gyre_call_start(pair.client->channel, &lane->spec, note_second, lane, NULL), 0);
}

static void note_first(const struct gyre_result *result, void *arg)
{
	struct lane *lane = arg;
	struct pack *pack = lane->pack;

	expect(pack->pair.server, result->error, 0);
	lane->shared_now = gyre_channel_now(pack->pair.client->channel);
	pack->pair.server->custom = pack->handler;
	pack->follow(lane);
}

/*
 * Each lane makes an echo call, and `follow` starts its second from the callback, where it takes
 * the first one's slot. `handler` gets the second round.
 */
static struct pack *run_two_rounds(void (*follow)(struct lane *lane), gyre_handler_fn handler)
{
	struct pack *pack = scratch(sizeof(*pack));

	*pack = (struct pack){ .pair = pair_new(NULL, NULL), .busy = LANES, .follow = follow };
	pack->pair.server->custom = echo;
	pack->handler = handler;
	for (unsigned i = 0; i < LANES; i++) {
		struct lane *lane = &pack->lanes[i];

		lane->pack = pack;
		lane->spec = call_new(CUSTOM, BYTES, BYTES)->spec;
		CHECK_OK(gyre_call_start(pack->pair.client->channel, &lane->spec, note_first, lane,
					 NULL));
	}
	AWAIT(pack->busy == 0);
	return pack;
}

static void follow_with_other_bytes(struct lane *lane)
{
	pattern_fill(lane->spec.payload, 1, BYTES, (uint32_t)(lane - lane->pack->lanes));
	start_second(lane);
}

TEST(each_reply_of_a_pack_has_its_own_bytes)
{
	struct pack *pack = run_two_rounds(follow_with_other_bytes, echo);

	for (unsigned i = 0; i < LANES; i++) {
		CHECK_OK(pack->lanes[i].result.error);
		CHECK_EQ(pack->lanes[i].result.payload_len, BYTES);
		CHECK(pattern_holds(pack->lanes[i].spec.reply, 1, BYTES, i));
	}
	CHECK_EQ(server_stats(pack->pair.server).held, 0);
}

TEST(the_callbacks_of_a_pack_share_a_reading_of_the_clock)
{
	uint64_t before = gyre_now();
	struct pack *pack = run_two_rounds(start_second, echo);
	uint64_t after = gyre_now();

	CHECK(pack->lanes[0].shared_now >= before);
	CHECK(pack->lanes[0].shared_now <= pack->lanes[0].started);
	CHECK_EQ(pack->lanes[LANES - 1].shared_now, pack->lanes[0].shared_now);
	CHECK(gyre_channel_now(pack->pair.client->channel) >= after);
}

static void hold_after_slow_callback(struct lane *lane)
{
	usleep(10000);
	lane->spec.method = HOLD;
	lane->spec.timeout_ns = 20 * GYRE_MSEC;
	start_second(lane);
}

TEST(slow_callbacks_take_no_time_from_the_calls_that_they_start)
{
	struct pack *pack = run_two_rounds(hold_after_slow_callback, echo);

	for (const struct lane *lane = pack->lanes; lane < pack->lanes + LANES; lane++) {
		CHECK_EQ(lane->result.error, -ETIMEDOUT);
		CHECK(lane->ended - lane->started >= lane->spec.timeout_ns);
	}
}

static void follow_in_a_hurry(struct lane *lane)
{
	lane->spec.timeout_ns = 50 * GYRE_MSEC;
	start_second(lane);
}

static void echo_slowly(struct gyre_request *request, void *server)
{
	usleep(100000);
	echo(request, server);
}

TEST(a_request_whose_time_runs_out_behind_a_slow_handler_of_its_pack_is_dropped)
{
	struct pack *pack = run_two_rounds(follow_in_a_hurry, echo_slowly);

	CHECK_OK(done_await(fence_start(pack->pair.client, NEVER)));
	CHECK_EQ(pack->lanes[LANES - 1].result.error, -ETIMEDOUT);
	CHECK(pack->pair.server->runs <= LANES + 1);
}

static void evict_and_echo(struct gyre_request *request, void *server)
{
	expect(server, gyre_session_evict(gyre_request_session(request)), 0);
	echo(request, server);
}

TEST(a_handler_that_evicts_its_session_is_the_last_of_its_pack_to_run)
{
	struct pack *pack = run_two_rounds(start_second, evict_and_echo);

	CHECK_EQ(pack->pair.server->runs, LANES + 1);
	for (unsigned i = 0; i < LANES; i++)
		CHECK_EQ(pack->lanes[i].result.error, -ECONNRESET);
}

static void reply_badly_then_well_then_again(struct gyre_request *request, void *server)
{
	struct gyre_reply without_args = { .args_len = 8 };

	expect(server, gyre_reply(request, &without_args), -EINVAL);
	expect(server, gyre_reply_lend(request, &without_args, NULL, 0, NULL, NULL), -EINVAL);
	expect(server, gyre_reply(request, &(struct gyre_reply){ .status = 7 }), 0);
	expect(server, gyre_reply(request, NULL), -EINVAL);
}

TEST(a_handler_answers_once_whatever_else_it_tries)
{
	struct pack *pack = run_two_rounds(start_second, reply_badly_then_well_then_again);
	struct gyre_method_stats stats;

	for (unsigned i = 0; i < LANES; i++) {
		CHECK_OK(pack->lanes[i].result.error);
		CHECK_EQ(pack->lanes[i].result.status, 7);
		CHECK_EQ(pack->lanes[i].result.payload_len, 0);
	}
	CHECK_OK(gyre_method_stats(pack->pair.server->handle, pack->pair.server->reactor, CUSTOM,
				   &stats, sizeof(stats)));
	CHECK_EQ(stats.calls, 2 * LANES);
	CHECK_EQ(stats.errors, LANES);
}

static void reply_with_too_much(struct gyre_request *request, void *server)
{
	expect(server, gyre_reply(request, &(struct gyre_reply){ .payload_len = BYTES + 1 }),
	       -EMSGSIZE);
}

TEST(a_short_reply_that_exceeds_its_call_is_refused)
{
	struct pack *pack = run_two_rounds(start_second, reply_with_too_much);

	for (unsigned i = 0; i < LANES; i++)
		CHECK_EQ(pack->lanes[i].result.error, -EMSGSIZE);
}

static void hold_in_place_of_a_long_read(const struct gyre_result *result, void *arg)
{
	struct call *call = arg;

	call_try(call->client, call);
}

TEST(a_call_started_from_a_callback_inherits_no_progress)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *read = call_new(WORK, 0, 64 * KIB);
	struct call *held = call_new(HOLD, BYTES, BYTES);

	held->client = pair.client;
	CHECK_OK(gyre_call_start(pair.client->channel, &read->spec, hold_in_place_of_a_long_read,
				 held, NULL));
	AWAIT(pair.server->held_count);
	CHECK_EQ(client_waiting(pair.client, GYRE_WAIT_HANDLER), 1);
}
