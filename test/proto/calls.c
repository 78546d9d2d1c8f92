/* SPDX-License-Identifier: BSD-3-Clause */

/* Typed calls that are in order: messages, attachments, codes, names and options. */
#include <math.h>

#include "rig.h"

/* With 253 bytes of data a message is the longest that fits the arguments. */
static const size_t data_sizes[] = { 0, 253, 254, 5 * KIB, 200 * KIB };
static const size_t attachment_sizes[] = { 0, 1, 4 * KIB, 128 * KIB, 300 * KIB + 1 };

#define CHECK_ECHO(rig, method, data, attachment)                                                  \
	CHECK(is_as_ordered(&CALL(rig, method, sample_of(data), attaching(attachment))->result,    \
			    data, attachment))

static void for_each_size(struct rig rig, void (*check)(struct rig rig, size_t, size_t))
{
	for (size_t i = 0; i < COUNT_OF(data_sizes) * COUNT_OF(attachment_sizes); i++) {
		const void *mark = clean_up_mark();

		check(rig, data_sizes[i % COUNT_OF(data_sizes)],
		      attachment_sizes[i / COUNT_OF(data_sizes)]);
		clean_up_to(mark);
	}
}

TEST(every_kind_of_field_comes_back)
{
	struct rig rig = rig_new((struct setting){ 0 });
	Trial__Sample sample = TRIAL__SAMPLE__INIT, inner = TRIAL__SAMPLE__INIT;
	Trial__Sample__Leaf leaf = TRIAL__SAMPLE__LEAF__INIT;
	Trial__Sample__LeafByNameEntry entry = TRIAL__SAMPLE__LEAF_BY_NAME_ENTRY__INIT;
	Google__Protobuf__Timestamp time = GOOGLE__PROTOBUF__TIMESTAMP__INIT;
	Legacy__Record record = LEGACY__RECORD__INIT;

	leaf.weight = -5;
	entry.key = (char[]){ "oak" };
	entry.value = &leaf;
	time.seconds = 7;
	record.has_base_ = true;
	record.base_ = 9;
	inner.choice_case = TRIAL__SAMPLE__CHOICE_COLOUR;
	inner.colour = TRIAL__SAMPLE__COLOUR__PURPLE;
	sample.text = (char[]){ "grüße 🌍" };
	sample._limit_case = TRIAL__SAMPLE___LIMIT_LIMIT;
	sample.numbers = (uint64_t[]){ 1, UINT64_MAX };
	sample.n_numbers = 2;
	sample.leaf_by_name = (Trial__Sample__LeafByNameEntry *[]){ &entry };
	sample.n_leaf_by_name = 1;
	sample.inner = &inner;
	sample.time = &time;
	sample.record = &record;

	const Trial__Sample *back = CALL(rig, echo, &sample, NULL)->sample;

	CHECK(back && strcmp(back->text, "grüße 🌍") == 0);
	CHECK(back->_limit_case && back->limit == 0 && !back->inner->_limit_case);
	CHECK(back->n_numbers == 2 && back->numbers[1] == UINT64_MAX);
	CHECK(back->n_leaf_by_name == 1 && back->leaf_by_name[0]->value->weight == -5);
	CHECK_EQ(back->inner->colour, TRIAL__SAMPLE__COLOUR__PURPLE);
	CHECK(back->time->seconds == 7 && back->record->base_ == 9);
	CHECK(back->record->pi == M_PI && isinf(back->record->most) &&
	      isnan(back->record->unknown));
	CHECK(back->record->least == INT64_MIN && strcmp(back->record->label, "what?\?!") == 0);
}

static void check_echoes(struct rig rig, size_t data, size_t attachment)
{
	CHECK_ECHO(rig, echo, data, attachment);
	CHECK_ECHO(rig, echo_own, data, attachment);
	CHECK_ECHO(rig, echo_blocking, data, attachment);
}

TEST(messages_and_attachments_of_any_size_go_both_ways)
{
	struct rig rig = rig_new((struct setting){ 0 });

	for_each_size(rig, check_echoes);
	CHECK(is_as_ordered(&CALL(rig, echo, NULL, NULL)->result, 0, 0));
	CHECK_ECHO(rig, echo, GYRE_PROTO_MESSAGE_MAX - 5, MIB);
}

static void check_replies(struct rig rig, size_t data, size_t attachment)
{
	Trial__Order *order = order_for(data, attachment);
	struct iovec memory = { scratch(attachment + data + KIB), attachment };
	struct gyre_proto_call call = { .reply = &memory, .reply_count = 1 };

	for (unsigned kind = 0; kind < 4; kind++) {
		order->lends = kind % 2 == 1;
		if (kind == 3) {
			call.flags = GYRE_PROTO_REPLY_FITS;
			memory.iov_len += data + KIB;
		}

		struct answer *answer = CALL(rig, make, order, kind < 2 ? NULL : &call);

		CHECK(is_as_ordered(&answer->result, data, attachment));
		if (attachment > 0 && kind >= 2)
			CHECK(answer->result.attachment->iov_base == memory.iov_base);
		else if (attachment > 0)
			CHECK_EQ((uintptr_t)answer->result.attachment->iov_base % (4 * KIB), 0);
	}
}

TEST(a_reply_is_copied_or_lent_into_the_pool_or_the_callers_memory)
{
	for_each_size(rig_new((struct setting){ 0 }), check_replies);
	AWAIT(loans_out == 0);
}

static struct rig holding_rig(void)
{
	static const struct trial__trial__handlers holders = { .echo = hold_sample,
							       .echo_own = hold_sample };

	return rig_new((struct setting){ .handlers = &holders });
}

TEST(an_attachment_is_the_start_of_the_requests_buffer_also_beside_a_long_message)
{
	struct rig rig = holding_rig();
	struct answer *answer = START(rig, echo, sample_of(KIB), attaching(200 * KIB));
	size_t count;

	AWAIT(rig.server->held_count == 1);

	struct gyre_request *request = rig.server->held[0];
	const struct iovec *attachment = gyre_proto_attachment(request, &count);

	CHECK_EQ(count, 2);
	CHECK_EQ(attachment[0].iov_len + attachment[1].iov_len, 200 * KIB);
	CHECK_EQ(gyre_proto_attachment_len(request), 200 * KIB);
	CHECK(attachment->iov_base == gyre_request_buffer(request, NULL)->iov_base);
	CHECK_EQ((uintptr_t)attachment[1].iov_base % (4 * KIB), 0);
	CHECK_OK(trial__trial__echo__reply(request, NULL, NULL));
	CHECK_CODE(answer_await(answer), GYRE_CODE_OK, "");
}

TEST(an_own_memory_handler_has_the_whole_message_and_the_attachment_has_not_moved)
{
	struct rig rig = holding_rig();
	struct iovec data = { scratch(MIB), MIB }, memory = { scratch(MIB), MIB };
	struct gyre_proto_call call = { .attachment = &data, .attachment_count = 1 };
	struct answer *answer = START(rig, echo_own, sample_of(200 * KIB), &call);
	struct done *fetched = done_new();

	AWAIT(rig.server->held_count == 1);

	struct gyre_request *request = rig.server->held[0];
	struct gyre_proto_result seen = { .message = rig.server->held_samples[0] };

	CHECK(is_as_ordered(&seen, 200 * KIB, 0));
	/* What is written only now is what arrives. */
	memcpy(data.iov_base, ordered_bytes(), MIB);
	memory.iov_len--;
	CHECK_REFUSED(gyre_proto_fetch(request, &memory, 1, note_done, fetched), -EMSGSIZE,
		      "1048576 bytes");
	memory.iov_len++;
	CHECK_OK(gyre_proto_fetch(request, &memory, 1, note_done, fetched));
	CHECK_EQ(trial__trial__echo_own__reply(request, NULL, NULL), -EBUSY);
	CHECK_OK(done_await(fetched));
	CHECK(memcmp(memory.iov_base, ordered_bytes(), MIB) == 0);
	CHECK(is_as_ordered(&seen, 200 * KIB, 0));
	CHECK_OK(trial__trial__echo_own__reply(request, NULL, NULL));
	CHECK_CODE(answer_await(answer), GYRE_CODE_OK, "");
}

static void reply_to_first(void *arg)
{
	struct typed_server *server = arg;

	trial__trial__echo__reply(server->held[0], server->held_samples[0], NULL);
}

TEST(a_message_lasts_until_its_reply_on_any_thread_and_a_second_reply_reaches_nobody)
{
	struct rig rig = holding_rig();
	struct answer *first = START(rig, echo, sample_of(300 * KIB), NULL);

	AWAIT(rig.server->held_count == 1);

	struct answer *second = START(rig, echo, sample_of(400 * KIB), NULL);

	AWAIT(rig.server->held_count == 2);
	thread_join(thread_start(reply_to_first, rig.server));
	CHECK(is_as_ordered(&answer_await(first)->result, 300 * KIB, 0));
	CHECK_REFUSED(trial__trial__echo__reply(rig.server->held[0], NULL, NULL), -EINVAL,
		      "answered already");
	CHECK(!gyre_proto_attachment(rig.server->held[0], NULL));
	CHECK_OK(trial__trial__echo__reply(rig.server->held[1], rig.server->held_samples[1], NULL));
	CHECK(is_as_ordered(&answer_await(second)->result, 400 * KIB, 0));
}

TEST(a_handler_fails_a_call_with_a_code_and_a_text)
{
	struct rig rig = rig_new((struct setting){ 0 });
	Trial__Order *order = order_for(0, 0);

	order->code = 5;
	order->text = (char[]){ "no such key" };

	struct answer *answer = CALL(rig, make, order, NULL);

	CHECK_CODE(answer, GYRE_CODE_NOT_FOUND, "no such key");
	CHECK(answer->result.error == 0 && answer->result.outcome == GYRE_RAN);
	order->code = 17;
	CHECK_CODE(CALL(rig, make, order, NULL), GYRE_CODE_UNKNOWN, "no such key");
	CHECK_SAYS(gyre_code_name(16), "UNAUTHENTICATED");
}

TEST(gyres_own_errors_have_codes_too)
{
	struct rig rig = holding_rig();
	struct answer *unknown = CALL(rig, make, NULL, NULL);
	struct answer *late =
		CALL(rig, echo, NULL, &(struct gyre_proto_call){ .timeout_ns = GYRE_MSEC });

	CHECK_CODE(unknown, GYRE_CODE_UNIMPLEMENTED, "trial.Trial/Make");
	CHECK(unknown->result.error == -ENOSYS && unknown->result.outcome == GYRE_NOT_RUN);
	CHECK(late->result.code == GYRE_CODE_DEADLINE_EXCEEDED && late->result.error == -ETIMEDOUT);
}

TEST(a_message_of_another_type_is_refused_at_either_end)
{
	struct rig rig = holding_rig();
	Trial__Sample blank = { 0 };
	struct answer *answer = START(rig, echo, NULL, NULL);

	CHECK_REFUSED(trial__trial__echo__start(rig.channel, &blank, NULL, note_answer, NULL, NULL),
		      -EBADMSG, "no trial.Sample");
	AWAIT(rig.server->held_count == 1);
	CHECK_EQ(gyre_proto_reply(rig.server->held[0], order_for(0, 0), NULL), -EBADMSG);
	CHECK_CODE(answer_await(answer), GYRE_CODE_INTERNAL, "no trial.Sample");
}

TEST(options_set_a_methods_flags_and_class)
{
	struct rig rig = rig_new((struct setting){ 0 });
	struct gyre_call high = { .method = gyre_method_named("trial.Trial/EchoHigh") };

	CHECK_ECHO(rig, echo_high, 1, 1);
	CHECK_ECHO(rig, echo_again, 1, 1);
	CHECK_EQ(gyre_channel_class_of(rig.channel, &high), 1);
	CHECK(gyre_channel_is_idempotent(rig.channel, gyre_method_named("trial.Trial/EchoAgain")));
	CHECK(!gyre_channel_is_idempotent(rig.channel, high.method));

	Trial__Order *nap = order_for(0, 0);
	struct answer *sleeper = answer_new();
	gyre_call_id id;

	nap->sleep_ms = UINT32_MAX;
	CHECK_OK(trial__trial__sleep__start(rig.channel, nap, NULL, note_answer, sleeper, &id));
	CHECK_ECHO(rig, echo_blocking, 1, 1);
	CHECK_OK(gyre_call_cancel(rig.channel, id));
	CHECK_EQ(answer_await(sleeper)->result.code, GYRE_CODE_CANCELLED);
}

static void refuse(struct gyre_request *request, void *arg)
{
	gyre_reply_error(request, GYRE_CODE_DATA_LOSS, "the wrong method");
}

TEST(calls_find_their_methods_in_a_successor_that_numbers_them_otherwise)
{
	struct rig rig = rig_new((struct setting){ 0 });
	struct trial__trial__handlers fewer = { .make = trial_handlers.make };
	const struct gyre_method raw = { .number = GYRE_METHOD_PING - 1, .handler = refuse };
	struct gyre_server_opts opts;

	CHECK_ECHO(rig, echo, 1, 1);
	typed_server_close(rig.server);
	CHECK_OK(done_await(rig.server->finished));

	struct answer *kept = START(rig, make, order_for(7, 8), NULL);
	struct answer *removed = START(rig, echo, NULL, NULL);

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = &raw;
	opts.method_count = 1;
	typed_server_new(
		(struct setting){ rig.gyre, &fewer, NULL, &opts, .address = rig.server->address });
	CHECK(is_as_ordered(&answer_await(kept)->result, 7, 8));
	CHECK_CODE(answer_await(removed), GYRE_CODE_UNIMPLEMENTED, "trial.Trial/Echo");
}

TEST(bad_options_are_refused)
{
	struct gyre *gyre = typed_runtime();
	struct gyre_service twice[] = { trial__second__service(&second_handlers, NULL),
					trial__second__service(&second_handlers, NULL) };
	struct gyre_proto_opts opts = proto_opts();
	struct gyre_server *server;

	CHECK_REFUSED(gyre_proto_server_create(gyre, twice, 2, NULL, NULL, &server), -EINVAL,
		      "trial.Second/Delete twice");
	opts.arenas = 0;
	CHECK_REFUSED(gyre_proto_server_create(gyre, twice, 1, &opts, NULL, &server), -EINVAL,
		      "arenas");
	opts.size = 0;
	CHECK_REFUSED(gyre_proto_server_create(gyre, twice, 1, &opts, NULL, &server), -EINVAL,
		      "gyre_proto_opts_init");
}

struct blocker {
	struct gyre_channel *channel;
	const Trial__Sample *samples[8];
	struct gyre_proto_result results[8];
	const Google__Protobuf__Timestamp *time;
	int failure;
	char cause[512];
};

static void call_blocking(void *arg)
{
	struct blocker *blocker = arg;
	Trial__Order order = TRIAL__ORDER__INIT;
	const Trial__Sample *none;

	for (uint32_t i = 0; i < COUNT_OF(blocker->samples); i++) {
		order.data_bytes = i * 100000;
		order.attachment_bytes = i % 2 * 200000;
		trial__trial__make__blocking(blocker->channel, &order, NULL, &blocker->samples[i],
					     &blocker->results[i]);
	}
	trial__second__delete__blocking(blocker->channel, NULL, NULL, &blocker->time, NULL);
	order.code = GYRE_CODE_ABORTED;
	order.text = (char[]){ "try later" };
	blocker->failure =
		trial__trial__make__blocking(blocker->channel, &order, NULL, &none, NULL);
	snprintf(blocker->cause, sizeof(blocker->cause), "%s", none ? "" : gyre_last_error());
}

TEST(a_blocking_caller_may_keep_more_long_replies_than_there_are_arenas)
{
	struct blocker blocker = { .channel = rig_new((struct setting){ 0 }).channel };
	const Trial__Sample *none;

	CHECK_EQ(trial__trial__echo__blocking(blocker.channel, NULL, NULL, &none, NULL), -EDEADLK);
	thread_join(thread_start(call_blocking, &blocker));
	for (size_t i = 0; i < COUNT_OF(blocker.samples); i++) {
		CHECK(is_as_ordered(&blocker.results[i], i * 100000, i % 2 * 200000));
		gyre_proto_free(blocker.samples[i]);
	}
	CHECK(blocker.time && blocker.time->seconds == 86400);
	gyre_proto_free(blocker.time);
	CHECK_EQ(blocker.failure, -EREMOTEIO);
	CHECK_SAYS(blocker.cause, "trial.Trial/Make failed with ABORTED: try later");
}

static void note_release(int error, void *answer)
{
	((struct answer *)answer)->completions += 10;
}

TEST(a_quorums_straggler_still_gets_the_long_message)
{
	static const struct trial__trial__handlers holder = { .echo = hold_sample };
	struct gyre *gyre = typed_runtime();
	struct gyre_server_opts opts;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.max_payload = MIB;

	struct typed_server *quick =
		typed_server_new((struct setting){ gyre, .server_opts = &opts });
	struct typed_server *slow =
		typed_server_new((struct setting){ gyre, &holder, .server_opts = &opts });
	struct gyre_policy policy = { .members = (gyre_member_id[]){ 1, 2 },
				      .member_count = 2,
				      .need = 1 };
	struct answer *answer = answer_new();
	struct done *closed = done_new();
	struct gyre_group *group;

	CHECK_OK(gyre_group_open(reactor_new(), NULL, &group));
	CHECK_OK(gyre_group_add(group, 1, quick->address));
	CHECK_OK(gyre_group_add(group, 2, slow->address));
	CHECK_REFUSED(trial__trial__echo__group(group, NULL, attaching(1), &policy, note_answer,
						answer, NULL),
		      -EINVAL, "released");
	policy.released = note_release;
	reactor_pause(slow->reactor);
	CHECK_OK(trial__trial__echo__group(group, sample_of(9 * KIB), attaching(KIB), &policy,
					   note_answer, answer, NULL));
	CHECK(is_as_ordered(&answer_await(answer)->result, 9 * KIB, KIB));
	reactor_resume(slow->reactor);
	AWAIT(slow->held_count == 1);
	CHECK(is_as_ordered(&(struct gyre_proto_result){ .message = slow->held_samples[0] },
			    9 * KIB, 0));
	CHECK_OK(trial__trial__echo__reply(slow->held[0], NULL, NULL));
	AWAIT(answer->completions == 11);
	CHECK_OK(gyre_group_close(group, 0, note_done, closed));
	CHECK_OK(done_await(closed));
}

int main(int argc, char **argv)
{
	return run_tests(NULL, argc, argv);
}
