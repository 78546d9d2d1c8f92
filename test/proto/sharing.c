/* SPDX-License-Identifier: BSD-3-Clause */

/* Threads and clients that compete for one request, or for the memory of typed calls. */
#include "rig.h"

#define LONG_BYTES (100 * KIB) /* a message that needs an arena */

static struct rig with_another_client(struct rig rig)
{
	rig.client = client_up(client_new(rig.server->address, NULL));
	rig.channel = rig.client->channel;
	return rig;
}

static struct rig rig_with_arenas(const struct trial__trial__handlers *handlers, unsigned arenas)
{
	struct gyre_proto_opts opts = proto_opts();

	opts.arenas = arenas;
	return rig_new((struct setting){ .handlers = handlers, .opts = &opts });
}

struct race {
	struct gyre_request *request;
	const Trial__Sample *sample;
	atomic_uint ready, won, lost;
};

static void run_race(void *arg)
{
	struct race *race = arg;

	for (race->ready++; race->ready < 2;)
		continue;

	int error = trial__trial__echo__reply(race->request, race->sample, NULL);

	race->won += error == 0;
	race->lost += error == -EINVAL;
}

static void race_on_cancel(struct gyre_request *request, void *race)
{
	run_race(race);
}

TEST(of_on_cancel_and_another_thread_only_one_answers)
{
	static const struct trial__trial__handlers holder = { .echo = hold_sample };
	struct rig rig = rig_with_arenas(&holder, 1);

	for (unsigned i = 0; i < 24; i++) {
		struct answer *answer = answer_new();
		gyre_call_id id;

		CHECK_OK(trial__trial__echo__start(rig.channel, sample_of(i % 2 ? MIB : 9), NULL,
						   note_answer, answer, &id));
		AWAIT(rig.server->held_count > i);

		struct race *race = scratch(sizeof(*race));

		*race = (struct race){ .request = rig.server->held[i],
				       .sample = rig.server->held_samples[i] };
		CHECK_OK(gyre_request_on_cancel(race->request, race_on_cancel, race));

		__auto_type thread = thread_start(run_race, race);

		CHECK_OK(gyre_call_cancel(rig.channel, id));
		AWAIT(race->won + race->lost == 2);
		thread_join(thread);
		CHECK_EQ(race->won, 1);
		CHECK_EQ(answer_await(answer)->result.code, GYRE_CODE_CANCELLED);
	}
}

TEST(a_claimed_request_keeps_its_message_from_another_answer)
{
	static const struct trial__trial__handlers holder = { .echo = hold_sample };
	struct rig rig = rig_with_arenas(&holder, 1);
	struct answer *answer = START(rig, echo, sample_of(LONG_BYTES), NULL);

	AWAIT(rig.server->held_count == 1);

	struct gyre_request *request = rig.server->held[0], *claimed = request;

	CHECK_OK(gyre_request_claim(&claimed));
	CHECK_EQ(gyre_request_claim(&request), -EINVAL);
	CHECK_EQ(gyre_reply_error(request, GYRE_CODE_ABORTED, "too late"), -EINVAL);
	CHECK_EQ(trial__trial__echo__reply(request, NULL, NULL), -EINVAL);
	CHECK_OK(trial__trial__echo__reply(claimed, rig.server->held_samples[0], NULL));
	CHECK_EQ(gyre_reply(claimed, NULL), -EINVAL);
	CHECK(is_as_ordered(&answer_await(answer)->result, LONG_BYTES, 0));
}

TEST(a_stalled_client_loses_its_long_replies_and_no_other_does)
{
	struct trial__trial__handlers handlers = { .echo = hold_sample,
						   .make = trial_handlers.make };
	struct gyre_proto_opts opts = proto_opts();
	struct answer *answers[4];

	opts.reply_bytes = 3 * MIB;

	struct rig rig = rig_new((struct setting){ .handlers = &handlers, .opts = &opts });
	struct rig healthy = with_another_client(rig);
	unsigned lost = 0;

	for (size_t i = 0; i < COUNT_OF(answers); i++)
		answers[i] = START(rig, echo, NULL, NULL);
	AWAIT(rig.server->held_count == COUNT_OF(answers));
	reactor_pause(rig.client->reactor);
	for (size_t i = 0; i < COUNT_OF(answers); i++)
		CHECK_OK(trial__trial__echo__reply(rig.server->held[i], sample_of(2 * MIB), NULL));
	CHECK(is_as_ordered(&CALL(healthy, make, order_for(2 * MIB, 0), NULL)->result, 2 * MIB, 0));
	AWAIT(requests_of(rig.server) <= 1);
	reactor_resume(rig.client->reactor);
	for (size_t i = 0; i < COUNT_OF(answers); i++) {
		const struct gyre_proto_result *result = &answer_await(answers[i])->result;

		lost += result->error == -ENOBUFS && result->outcome == GYRE_RAN;
		CHECK(result->error == -ENOBUFS || is_as_ordered(result, 2 * MIB, 0));
	}
	CHECK_GE(lost, 3);
}

/* Each newcomer is ready to be read when the arena comes free. */
TEST(an_arena_goes_to_the_oldest_waiter)
{
	static const struct trial__trial__handlers holder = { .echo = hold_sample };
	struct rig rig = rig_with_arenas(&holder, 1);

	for (unsigned i = 0; i < 4; i++) {
		START(rig, echo, sample_of(LONG_BYTES + i), NULL);
		AWAIT(requests_of(rig.server) > i);
	}
	for (unsigned i = 0; i < 12; i++) {
		AWAIT(rig.server->held_count > i);
		CHECK_EQ(rig.server->held_samples[i]->data.len, LONG_BYTES + i);
		if (i < 8)
			START(rig, echo, sample_of(LONG_BYTES + 4 + i), NULL);
		CHECK_OK(trial__trial__echo__reply(rig.server->held[i], NULL, NULL));
	}
	AWAIT(client_stats(rig.client).in_flight == 0);
}

TEST(a_short_request_that_waits_takes_the_pools_next_buffer)
{
	struct trial__trial__handlers handlers = { .echo = hold_sample,
						   .echo_again = trial_handlers.echo };
	struct rig rig = rig_with_arenas(&handlers, 1);
	void *buffer;

	START(rig, echo, sample_of(LONG_BYTES), NULL);
	AWAIT(rig.server->held_count == 1);

	void *spares[2];

	for (size_t i = 0; i < COUNT_OF(spares); i++)
		CHECK_OK(gyre_buffer_alloc(rig.gyre, NULL, 1, &spares[i]));
	hoard_take(rig.gyre, rig.server->reactor, 1);
	hoard_take(rig.gyre, rig.server->reactor, GYRE_BUFFER_MAX);
	gyre_buffer_free(rig.gyre, NULL, spares[0]); /* for the request itself */

	struct answer *answer = START(rig, echo_again, sample_of(9), NULL);

	AWAIT(requests_of(rig.server) == 2);
	CHECK(gyre_buffer_alloc(rig.gyre, NULL, 1, &buffer) != 0);
	CHECK_EQ(answer->completions, 0);
	gyre_buffer_free(rig.gyre, NULL, spares[1]);
	CHECK(is_as_ordered(&answer_await(answer)->result, 9, 0));
}

static void reply_after_fetch(int error, void *request)
{
	gyre_reply(request, NULL);
}

TEST(clients_that_stall_in_their_fetches_lose_their_arenas)
{
	struct trial__trial__handlers handlers = { .echo = trial_handlers.echo,
						   .echo_own = hold_sample };
	struct rig rig = rig_with_arenas(&handlers, 4);
	struct rig stalled[] = { with_another_client(rig), with_another_client(rig) };
	struct gyre_proto_call *call = attaching(5 * MIB);
	struct iovec memory = { scratch(5 * MIB), 5 * MIB };

	call->timeout_ns = 600 * GYRE_SEC;
	for (unsigned i = 0; i < 8; i++)
		START(stalled[i % 2], echo_own, sample_of(LONG_BYTES), call);
	AWAIT(requests_of(rig.server) == 8 && rig.server->held_count == 4);
	for (unsigned i = 0; i < 2; i++)
		reactor_pause(stalled[i].client->reactor);
	for (unsigned i = 0; i < 4; i++)
		CHECK_OK(gyre_proto_fetch(rig.server->held[i], &memory, 1, reply_after_fetch,
					  rig.server->held[i]));
	CHECK(is_as_ordered(&CALL(rig, echo, sample_of(LONG_BYTES), NULL)->result, LONG_BYTES, 0));
	for (unsigned i = 0; i < 2; i++)
		reactor_resume(stalled[i].client->reactor);
}

static size_t mapped_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "r");
	char line[128];

	CHECK(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strtoul(line, NULL, 10) * (size_t)getpagesize();
}

/* An arena each would be 4 GiB. */
TEST(kept_replies_take_no_more_than_a_few_arenas)
{
	struct rig rig = rig_new((struct setting){ 0 });
	size_t before = mapped_bytes();

	hoard_take(shared_runtime(), rig.client->reactor, 1);
	hoard_take(shared_runtime(), rig.client->reactor, GYRE_BUFFER_MAX);
	for (unsigned i = 0; i < 64; i++) {
		size_t bytes = i % 2 ? LONG_BYTES : 9;

		CHECK(is_as_ordered(&CALL(rig, make, order_for(bytes, 0), NULL)->result, bytes, 0));
	}
	CHECK(mapped_bytes() < before + 512 * MIB);
}

static void set_other_context(struct gyre_request *request, void *released)
{
	gyre_request_set_context(request, released, count_up);
}

TEST(a_request_with_another_librarys_context_is_refused_and_leaks_nothing)
{
	atomic_uint *released = scratch(sizeof(*released));
	struct gyre_server_opts opts;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.manual_join = true;
	opts.max_payload = TYPED_PAYLOAD_MAX;
	opts.before_handler = set_other_context;
	opts.arg = released;

	struct rig rig = rig_new((struct setting){ .server_opts = &opts });

	for (unsigned i = 0; i < 6; i++)
		CHECK_CODE(CALL(rig, echo, sample_of(LONG_BYTES), NULL),
			   GYRE_CODE_RESOURCE_EXHAUSTED, "another library's context");
	CHECK_EQ(*released, 6);
}
