/* SPDX-License-Identifier: BSD-3-Clause */

/* Typed streams, read by callbacks and by blocking. */
#include "rig.h"

struct reading {
	struct gyre_channel *channel;
	const Trial__Order *order;
	const struct gyre_proto_call *call;
	uint32_t stops_at; /* a blocking reader waits there for `may_go_on` */
	_Atomic bool may_go_on;

	_Atomic uint32_t messages;
	uint32_t faults;
	int error; /* that a blocking reader has returned */
	struct answer end;
};

static void note_message(const struct gyre_proto_result *result, const Trial__Sample *sample,
			 void *arg)
{
	struct reading *reading = arg;

	reading->faults += !is_as_ordered(result, reading->order->data_bytes,
					  reading->order->attachment_bytes) ||
			   sample->number != reading->messages;
	reading->messages++;
}

static void note_end(const struct gyre_proto_result *result, void *reading)
{
	note_answer(result, NULL, &((struct reading *)reading)->end);
}

static void read_blocking(void *arg)
{
	struct reading *reading = arg;
	struct gyre_typed_reader *reader;
	struct gyre_proto_result result;
	const Trial__Sample *sample;

	reading->error = trial__trial__count__reader(reading->channel, reading->order,
						     reading->call, &reader);
	if (reading->error)
		return;
	while (!(reading->error = trial__trial__count__next(
			 reader,
			 reading->order->stays && reading->messages == reading->order->count
				 ? GYRE_MSEC
				 : 0,
			 &sample, &result)) &&
	       sample) {
		note_message(&result, sample, reading);
		gyre_proto_free(sample);
		while (reading->messages == reading->stops_at && !reading->may_go_on)
			usleep(100);
	}
	note_end(&result, reading);
	reading->faults += trial__trial__count__next(reader, 1, &sample, NULL) != reading->error;
	gyre_proto_close(reader);
}

static struct reading *reading_new(struct rig rig, Trial__Order *order, uint32_t count)
{
	struct reading *reading = scratch(sizeof(*reading));

	order->count = count;
	*reading = (struct reading){ .channel = rig.channel, .order = order };
	return reading;
}

static struct reading *read_all(struct reading *reading, bool blocks)
{
	if (blocks)
		thread_join(thread_start(read_blocking, reading));
	else
		CHECK_OK(trial__trial__count__open(reading->channel, reading->order, reading->call,
						   note_message, note_end, reading, NULL));
	answer_await(&reading->end);
	CHECK_EQ(reading->faults, 0);
	AWAIT(streams_open == 0);
	return reading;
}

TEST(messages_and_attachments_of_any_size_arrive_in_order)
{
	static const uint32_t shapes[][3] = {
		{ 0, 0, 0 },          { 9, 0, 5000 },      { 300, 1, 400 },
		{ 9, 200 * KIB, 20 }, { MIB, 5 * KIB, 5 },
	};
	struct rig rig = rig_new((struct setting){ 0 });

	for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
		const uint32_t *shape = shapes[i / 2];
		struct reading *reading = reading_new(rig, order_for(shape[0], shape[1]), shape[2]);

		reading->call = attaching(i * KIB);
		CHECK_EQ(read_all(reading, i % 2)->messages, shape[2]);
		CHECK(reading->end.result.code == GYRE_CODE_OK && !reading->error);
	}
}

TEST(a_streams_code_follows_its_messages)
{
	struct rig rig = rig_new((struct setting){ 0 });
	Trial__Order *order = order_for(1, 0);

	order->code = GYRE_CODE_OUT_OF_RANGE;
	for (unsigned blocks = 0; blocks < 2; blocks++) {
		struct reading *reading = read_all(reading_new(rig, order, 3), blocks);

		CHECK_EQ(reading->messages, 3);
		CHECK_CODE(&reading->end, GYRE_CODE_OUT_OF_RANGE, "that was all");
		CHECK_EQ(reading->error, blocks ? -EREMOTEIO : 0);
	}
}

TEST(a_message_that_cannot_be_decoded_ends_the_stream)
{
	struct rig rig = rig_new((struct setting){ 0 });

	for (unsigned blocks = 0; blocks < 2; blocks++) {
		struct reading *reading = reading_new(rig, order_for(98, 0), UINT32_MAX);

		/* The first message is shorter than the others, since its number is 0. */
		reading->call = &(struct gyre_proto_call){ .max_message = 100 };
		CHECK_EQ(read_all(reading, blocks)->messages, 1);
		CHECK_CODE(&reading->end, GYRE_CODE_RESOURCE_EXHAUSTED, "max_message is 100");
	}
}

TEST(a_blocking_reader_can_give_up_on_a_quiet_stream)
{
	struct rig rig = rig_new((struct setting){ 0 });
	Trial__Order *order = order_for(1, 0);

	order->stays = true;
	CHECK_EQ(read_all(reading_new(rig, order, 2), true)->error, -EAGAIN);
}

static void check_reads_ahead(struct rig rig, size_t attachment_bytes, uint32_t least,
			      uint32_t most)
{
	struct reading *reading = reading_new(rig, order_for(50, attachment_bytes), most + least);

	messages_sent = 0;
	reading->stops_at = 1;

	struct thread *thread = thread_start(read_blocking, reading);

	AWAIT(messages_sent >= least);
	for (uint64_t seen = 0; seen != messages_sent; linger(20 * GYRE_MSEC))
		seen = messages_sent;
	CHECK_LE(messages_sent, most);
	reading->may_go_on = true;
	thread_join(thread);
	CHECK(reading->messages == most + least && !reading->faults && !reading->error);
}

TEST(a_blocking_reader_reads_ahead_but_not_without_end)
{
	struct rig rig = rig_new((struct setting){ 0 });

	check_reads_ahead(rig, 0, 5000, 20000);
	check_reads_ahead(rig, 128 * KIB, 10, 40);
}
