/* SPDX-License-Identifier: BSD-3-Clause */

/* Messages that are malformed or too large, and memory that runs out. */
#include "rig.h"

struct refusal {
	bool has_come;
	int32_t status;
	char text[GYRE_TEXT_MAX];
};

static void note_refusal(const struct gyre_result *result, void *arg)
{
	struct refusal *refusal = arg;

	refusal->has_come = true;
	refusal->status = result->error ?: result->status;
	snprintf(refusal->text, sizeof(refusal->text), "%s", result->text ?: "");
}

/* Sends bytes to Echo as a raw call, and checks the answer. */
static void check_raw(struct rig rig, const void *bytes, size_t length, enum gyre_code code,
		      const char *words)
{
	const uint32_t mark[] = { 0, (uint32_t)length };
	const struct iovec payload = { (void *)bytes, length };
	bool is_long = length > GYRE_ARGS_MAX;
	struct gyre_call call = {
		.method = gyre_method_named("trial.Trial/Echo"),
		.flags = GYRE_CALL_ANY_REPLY,
		.args = is_long ? mark : bytes,
		.args_len = is_long ? sizeof(mark) : length,
		.payload = &payload,
		.payload_count = is_long,
	};
	struct refusal *refusal = scratch(sizeof(*refusal));

	CHECK_OK(gyre_call_start(rig.channel, &call, note_refusal, refusal, NULL));
	AWAIT(refusal->has_come);
	CHECK_SAYS(refusal->text, words);
	CHECK_EQ(refusal->status, code);
}

#define CHECK_MALFORMED(rig, bytes, words)                                                         \
	check_raw(rig, bytes, sizeof(bytes) - 1, GYRE_CODE_INVALID_ARGUMENT, words)
#define CHECK_WELL_FORMED(rig, bytes) check_raw(rig, bytes, sizeof(bytes) - 1, GYRE_CODE_OK, "")

TEST(a_malformed_request_fails_with_its_cause)
{
	struct rig rig = rig_new((struct setting){ 0 });

	CHECK_MALFORMED(rig, "\x0a\x05hi", "trial.Sample is cut short");
	CHECK_MALFORMED(rig, "\x18\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "cut short");
	CHECK_MALFORMED(rig, "\x18\x01\x80\x00\x00", "no field");
	CHECK_MALFORMED(rig, "\x08\x01", "trial.Sample.text was sent as another type");
	CHECK_MALFORMED(rig, "\x2a\x02\x01\x80", "numbers has a packed number that is cut short");
	CHECK_MALFORMED(rig, "\x7a\x03xyz", "reals has a packed number");
	CHECK_MALFORMED(rig, "\x0a\x03k\x00x", "trial.Sample.text has a NUL");
	CHECK_MALFORMED(rig, "\x0a\x02\xc0\x80", "not UTF-8");
	CHECK_MALFORMED(rig, "\x0a\x03\xed\xa0\x80", "not UTF-8");
	CHECK_MALFORMED(rig, "\x0a\x02\xe2\x82", "not UTF-8");
	CHECK_MALFORMED(rig, "\x42\x02\x18\x02\x42\x00", "trial.Sample.inner occurs twice");
	CHECK_MALFORMED(rig, "\x42\x02\x72\x00", "legacy.Record.id is required");
	CHECK_MALFORMED(rig, "\x00\x00\x00\x00\x01\x00\x00\x00", "neither a message nor");
	CHECK_MALFORMED(rig, "\x00", "neither a message nor");

	CHECK_WELL_FORMED(rig, "\xf8\x07\x01");                 /* a field of a later release */
	CHECK_WELL_FORMED(rig, "\x28\x01\x28\x02");             /* numbers that are not packed */
	CHECK_WELL_FORMED(rig, "\x72\x05\x08\x01\x12\x01\xff"); /* proto2 allows any string */
}

/* Writes, backwards from `end`, a message with so many levels of `inner`. Returns its start. */
static uint8_t *nest(uint8_t *end, unsigned levels)
{
	uint8_t *start = end;

	while (levels--) {
		size_t length = (size_t)(end - start);

		start -= 4;
		start[0] = 0x42;
		start[1] = (uint8_t)(length | 0x80);
		start[2] = (uint8_t)(length >> 7 | 0x80);
		start[3] = (uint8_t)(length >> 14);
	}
	return start;
}

TEST(nesting_ends_at_100)
{
	struct rig rig = rig_new((struct setting){ 0 });
	uint8_t *end = (uint8_t *)scratch(2 * MIB) + 2 * MIB;

	check_raw(rig, nest(end, 100), 400, GYRE_CODE_OK, "");
	check_raw(rig, nest(end, 101), 404, GYRE_CODE_INVALID_ARGUMENT, "more than 100 deep");
	check_raw(rig, nest(end, 500000), 2000000, GYRE_CODE_INVALID_ARGUMENT,
		  "more than 100 deep");
}

/* So many empty leaves, each of which decodes to over 30 times its size. */
static const void *leaves(size_t count)
{
	uint8_t *bytes = scratch(2 * count);

	for (size_t i = 0; i < count; i++)
		bytes[2 * i] = 0x32;
	return bytes;
}

TEST(a_message_outgrows_each_buffer_and_at_last_the_arena)
{
	struct gyre_proto_opts opts = proto_opts();

	opts.arena_bytes = MIB;

	struct rig rig = rig_new((struct setting){ .opts = &opts });

	check_raw(rig, leaves(128), 256, GYRE_CODE_OK, "");
	check_raw(rig, leaves(3000), 6000, GYRE_CODE_OK, "");
	check_raw(rig, leaves(30000), 60000, GYRE_CODE_RESOURCE_EXHAUSTED, "arena_bytes");
	CHECK_CODE(CALL(rig, echo_own, sample_of(2 * MIB), NULL), GYRE_CODE_RESOURCE_EXHAUSTED,
		   "arena_bytes");

	Trial__Sample *sample = sample_of(0);
	Trial__Sample__Leaf leaf = TRIAL__SAMPLE__LEAF__INIT;

	sample->leaves = scratch(3000 * sizeof(*sample->leaves));
	while (sample->n_leaves < 3000)
		sample->leaves[sample->n_leaves++] = &leaf;

	struct answer *answer = CALL(rig, echo_own, sample, attaching(MIB));

	CHECK(is_as_ordered(&answer->result, 0, MIB) && answer->sample->n_leaves == 3000);
}

TEST(each_side_limits_the_messages_that_it_takes)
{
	struct gyre_proto_opts opts = proto_opts();
	struct gyre_proto_call choosy = { .max_message = 1003 };
	struct rig usual = rig_new((struct setting){ 0 });

	CHECK_CODE(CALL(usual, echo, sample_of(GYRE_PROTO_MESSAGE_MAX - 4), NULL),
		   GYRE_CODE_RESOURCE_EXHAUSTED, "4194305 bytes, and max_message is 4194304");
	CHECK_CODE(CALL(usual, make, order_for(1000, 0), &choosy), GYRE_CODE_OK, "");

	struct answer *answer = CALL(usual, make, order_for(1001, 0), &choosy);

	CHECK_CODE(answer, GYRE_CODE_RESOURCE_EXHAUSTED, "1004 bytes, and max_message is 1003");
	CHECK(answer->result.error == -EMSGSIZE && answer->result.outcome == GYRE_RAN);
	CHECK_CODE(CALL(usual, make, order_for(0, TYPED_PAYLOAD_MAX + 1), NULL),
		   GYRE_CODE_RESOURCE_EXHAUSTED, "the handler has run");

	opts.max_message = choosy.max_message = 5 * MIB;

	struct rig generous = rig_new((struct setting){ .gyre = usual.gyre, .opts = &opts });

	CHECK(is_as_ordered(&CALL(generous, echo, sample_of(5 * MIB - 5), &choosy)->result,
			    5 * MIB - 5, 0));
}

TEST(an_attachment_must_fit_the_callers_memory)
{
	struct rig rig = rig_new((struct setting){ 0 });
	struct iovec memory = { scratch(9 * KIB), 9 * KIB };
	struct gyre_proto_call call = { .reply = &memory, .reply_count = 1, .max_message = KIB };

	CHECK_CODE(CALL(rig, make, order_for(0, 9 * KIB + 1), &call), GYRE_CODE_RESOURCE_EXHAUSTED,
		   "9217 bytes, and the call's `reply` memory 9216");
	CHECK_CODE(CALL(rig, make, order_for(0, MIB), &call), GYRE_CODE_RESOURCE_EXHAUSTED,
		   "`reply` memory 9216");
	call.flags = GYRE_PROTO_REPLY_FITS;
	CHECK_CODE(CALL(rig, make, order_for(300, 9 * KIB), &call), GYRE_CODE_RESOURCE_EXHAUSTED,
		   "the call takes 9216");
}

static void reply_with_nonsense(struct gyre_request *request, const Trial__Sample *sample,
				void *arg)
{
	gyre_reply(request, &(struct gyre_reply){ .args = "\x0a\x05hi", .args_len = 4 });
}

TEST(a_malformed_reply_fails_its_call)
{
	static const struct trial__trial__handlers liar = { .echo = reply_with_nonsense };
	struct rig rig = rig_new((struct setting){ .handlers = &liar });
	struct answer *answer = CALL(rig, echo, NULL, NULL);

	CHECK_CODE(answer, GYRE_CODE_INTERNAL, "trial.Sample is cut short");
	CHECK(answer->result.error == -EBADMSG && answer->result.outcome == GYRE_RAN);
}

/* Its one arena of class 0 is in use, by held[0]. */
static struct rig rig_without_arena(gyre_handler_fn on_drain)
{
	struct trial__trial__handlers handlers = trial_handlers;
	struct gyre_proto_opts opts = proto_opts();
	struct gyre_server_opts server_opts;

	gyre_server_opts_init(&server_opts, sizeof(server_opts));
	server_opts.on_drain = on_drain;
	handlers.echo = hold_sample;
	opts.arenas = 1;

	struct rig rig =
		rig_new((struct setting){ NULL, &handlers, &opts, .server_opts = &server_opts });

	START(rig, echo, sample_of(100 * KIB), NULL);
	AWAIT(rig.server->held_count == 1);
	return rig;
}

TEST(long_messages_wait_for_an_arena_and_delay_no_other_call)
{
	struct rig rig = rig_without_arena(NULL);
	struct answer *waiters[] = {
		START(rig, echo_again, sample_of(100 * KIB), NULL),
		START(rig, echo_own, sample_of(100 * KIB), NULL),
		START(rig, echo_blocking, sample_of(100 * KIB), NULL),
		START(rig, echo_blocking, sample_of(100 * KIB), NULL),
		START(rig, echo_blocking, sample_of(100 * KIB), NULL),
	};

	CHECK_CODE(CALL(rig, echo_high, sample_of(100 * KIB), NULL), GYRE_CODE_OK, "");
	CHECK_CODE(CALL(rig, echo_blocking, sample_of(10 * KIB), NULL), GYRE_CODE_OK, "");
	for (size_t i = 0; i < COUNT_OF(waiters); i++)
		CHECK_EQ(waiters[i]->completions, 0);
	CHECK_OK(gyre_reply_error(rig.server->held[0], GYRE_CODE_ABORTED, "this frees the arena"));
	for (size_t i = 0; i < COUNT_OF(waiters); i++)
		CHECK(is_as_ordered(&answer_await(waiters[i])->result, 100 * KIB, 0));
}

TEST(a_request_that_waits_past_its_deadline_never_runs)
{
	struct rig rig = rig_without_arena(NULL);
	struct gyre_proto_call hurried = { .timeout_ns = 50 * GYRE_MSEC };

	CHECK_EQ(CALL(rig, echo, sample_of(100 * KIB), &hurried)->result.code,
		 GYRE_CODE_DEADLINE_EXCEEDED);
	AWAIT(requests_of(rig.server) == 1);
	CHECK_OK(gyre_reply(rig.server->held[0], NULL));
	CHECK_CODE(CALL(rig, echo_again, sample_of(100 * KIB), NULL), GYRE_CODE_OK, "");
	CHECK_EQ(rig.server->held_count, 1);
}

TEST(a_client_that_stalls_in_its_fetches_leaves_arenas_to_the_others)
{
	struct trial__trial__handlers handlers = { .echo = trial_handlers.echo,
						   .echo_own = hold_sample };
	struct rig rig = rig_new((struct setting){ .handlers = &handlers }), other = rig;

	for (unsigned i = 0; i < 4; i++)
		START(rig, echo_own, sample_of(100 * KIB), NULL);
	AWAIT(requests_of(rig.server) == 4 && rig.server->held_count >= 2);
	other.channel = client_new(rig.server->address, NULL)->channel;
	CHECK_CODE(CALL(other, echo, sample_of(100 * KIB), NULL), GYRE_CODE_OK, "");
	CHECK_EQ(rig.server->held_count, 2);
	for (unsigned i = 0; i < 4; i++) {
		AWAIT(rig.server->held_count > i);
		CHECK_OK(gyre_reply(rig.server->held[i], NULL));
	}
	AWAIT(client_stats(rig.client).in_flight == 0);
}

static void say_goodbye(struct gyre_request *request, void *arg)
{
	gyre_reply_error(request, GYRE_CODE_UNAVAILABLE, "goodbye");
}

TEST(a_drain_may_answer_a_request_that_waits)
{
	struct rig rig = rig_without_arena(say_goodbye);
	struct answer *waiter = START(rig, echo, sample_of(100 * KIB), NULL);

	CHECK_CODE(CALL(rig, echo_high, sample_of(100 * KIB), NULL), GYRE_CODE_OK, "");
	typed_server_close(rig.server);
	CHECK_CODE(answer_await(waiter), GYRE_CODE_UNAVAILABLE, "goodbye");
}

TEST(calls_go_on_while_both_pools_are_empty)
{
	struct rig rig = rig_new((struct setting){ 0 });

	CHECK_CODE(CALL(rig, echo, NULL, NULL), GYRE_CODE_OK, "");
	for (size_t size = 1; size <= GYRE_BUFFER_MAX; size *= GYRE_BUFFER_MAX) {
		hoard_take(rig.gyre, rig.server->reactor, size);
		hoard_take(shared_runtime(), rig.client->reactor, size);
	}
	CHECK(is_as_ordered(&CALL(rig, echo, sample_of(9), NULL)->result, 9, 0));
	CHECK(is_as_ordered(&CALL(rig, echo, sample_of(MIB), attaching(MIB))->result, MIB, MIB));
}

TEST(a_service_can_be_kept_to_certain_identities)
{
	static const char *const only_alice[] = { "alice", NULL };
	const struct gyre_key keys[] = { key_new("alice", 1), key_new("bob", 2) };
	struct gyre_server_opts opts;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.credentials = KEYS(keys[0], keys[1]);

	struct typed_server *server = typed_server_new((struct setting){
		typed_runtime(), .server_opts = &opts, .identities = only_alice });

	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		struct gyre_channel_opts proving = channel_opts_proving(KEYS(keys[i]));
		struct rig rig = { .channel = client_new(server->address, &proving)->channel };

		CHECK_EQ(CALL(rig, echo, sample_of(9), NULL)->result.error, i == 0 ? 0 : -EACCES);
	}
}

#if !SANITIZED
#include "heap_hook.h"

static _Thread_local unsigned allocations;

static void on_allocation(void)
{
	allocations++;
}

static void count_success(const struct gyre_proto_result *result, const Trial__Sample *sample,
			  void *successes)
{
	*(unsigned *)successes += sample != NULL;
}

TEST(no_call_allocates_however_long_its_message)
{
	static const size_t sizes[] = { 9, KIB, 20 * KIB, 2 * MIB };
	struct rig rig = rig_new((struct setting){ 0 });
	struct gyre_proto_call *call = attaching(200 * KIB);
	Trial__Sample *sample = sample_of(0);
	unsigned successes = 0;

	for (unsigned i = 0; i < 2 * COUNT_OF(sizes); i++) {
		if (i == COUNT_OF(sizes))
			allocations = 0;
		sample->data.len = sizes[i % COUNT_OF(sizes)];
		CHECK_OK(trial__trial__echo__start(rig.channel, sample, call, count_success,
						   &successes, NULL));
		AWAIT(successes > i);
	}
	CHECK_EQ(allocations, 0);
}
#endif
