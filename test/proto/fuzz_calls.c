/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sends libFuzzer's bytes to a live server as a request, and to its client as a reply. They are
 * repeated, so that they outgrow each kind of memory. Either side must find in them what a decoding
 * in ample memory does.
 */
#include "decode.h"
#include "parcel.h"
#include "rig.h"

#define BODY_BYTES_MAX    512U
#define MESSAGE_BYTES_MAX (BODY_BYTES_MAX << 8)

/* The start of an input. The rest is the message's body. */
struct plan {
	uint8_t doublings;
	uint8_t flags;
	uint8_t attachment_units, reply_units; /* of UNIT_BYTES */
};

#define UNIT_BYTES ((size_t)67)

enum {
	AS_LONG = 1,
	TO_OWN_MEMORY = 2,
	WITH_REPLY_MEMORY = 4
};

static struct {
	struct long_mark mark;
	struct gyre_reply head;
	struct iovec payload[2];          /* the attachment, and a long message */
	const ProtobufCMessage *expected; /* NULL if the bytes are malformed */
	size_t decoded_bytes;
	bool is_over;
} forged;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_message(const void *message)
{
	static uint8_t packed[2][4 * MESSAGE_BYTES_MAX];

	CHECK(forged.expected && message);

	size_t length = protobuf_c_message_pack(forged.expected, packed[0]);

	CHECK_EQ(protobuf_c_message_pack(message, packed[1]), length);
	CHECK(memcmp(packed[0], packed[1], length) == 0);
}

static void check_request(struct gyre_request *request, const Trial__Sample *sample, void *arg)
{
	check_message(sample);
	CHECK_EQ(gyre_proto_attachment_len(request), forged.payload[0].iov_len);
	CHECK_OK(trial__trial__echo__reply(request, NULL, NULL));
}

static void check_verdict(const struct gyre_result *result, void *arg)
{
	size_t needed = forged.decoded_bytes + forged.payload[1].iov_len;

	CHECK_OK(result->error);
	if (result->status == GYRE_CODE_RESOURCE_EXHAUSTED)
		CHECK(needed > ARENA_BYTES_MIN - KIB);
	else
		CHECK_EQ(result->status, forged.expected ? 0 : GYRE_CODE_INVALID_ARGUMENT);
	forged.is_over = true;
}

static void forge_reply(struct gyre_request *request, const Trial__Order *order, void *arg)
{
	CHECK_OK(gyre_reply_lend(request, &forged.head, forged.payload, 2, NULL, NULL));
}

static void check_reply(const struct gyre_proto_result *result, const Trial__Sample *sample,
			void *arg)
{
	const struct gyre_proto_call *call = arg;
	size_t attachment_len = forged.payload[0].iov_len;
	struct gyre_proto_result kept;

	forged.is_over = true;
	if (call->reply_count && attachment_len > call->reply->iov_len) {
		CHECK_EQ(result->error, -EMSGSIZE);
	} else if (!forged.expected) {
		CHECK_EQ(result->error, -EBADMSG);
	} else {
		check_message(sample);
		CHECK_OK(gyre_proto_keep(result, &kept));
		check_message(kept.message);

		struct gyre_proto_result attached = kept;

		attached.message = &(Trial__Sample)TRIAL__SAMPLE__INIT;
		CHECK(is_as_ordered(&attached, 0, attachment_len));
		gyre_proto_free(kept.message);
	}
}

static void forge(struct plan plan, const uint8_t *body, size_t body_len)
{
	static alignas(8) char memory[64 * MIB];
	static uint8_t bytes[MESSAGE_BYTES_MAX];
	struct bump bump = { memory, memory + sizeof(memory) };
	size_t length = body_len << plan.doublings % 9;
	void *message;

	for (size_t at = 0; at < length; at += body_len)
		memcpy(bytes + at, body, body_len);

	bool is_long = length > GYRE_ARGS_MAX || (length > 0 && (!*bytes || plan.flags & AS_LONG));

	forged.mark.message_len = (uint32_t)length;
	forged.head.args = is_long ? (void *)&forged.mark : bytes;
	forged.head.args_len = is_long ? sizeof(forged.mark) : length;
	forged.payload[0] = (struct iovec){ ordered_bytes(), plan.attachment_units * UNIT_BYTES };
	forged.payload[1] = (struct iovec){ bytes, is_long ? length : 0 };
	forged.expected =
		decode(&trial__sample__descriptor, bytes, length, &bump, &message) ? NULL : message;
	forged.decoded_bytes = (size_t)(bump.next - memory);
}

static struct gyre_channel *connect_once(void)
{
	static const struct trial__trial__handlers handlers = { .echo = check_request,
								.echo_own = check_request,
								.make = forge_reply };
	static struct gyre_channel *channel;
	struct gyre_proto_opts opts = proto_opts();

	if (channel)
		return channel;
	test_address = "tcp://127.0.0.1:0";
	failures_abort = true;
	opts.arenas = 1;
	opts.arena_bytes = ARENA_BYTES_MIN;
	channel = rig_new((struct setting){ .handlers = &handlers, .opts = &opts }).channel;
	return channel;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char reply_bytes[UINT8_MAX * UNIT_BYTES];
	struct gyre_channel *channel = connect_once();
	struct plan plan;

	if (size < sizeof(plan) || size > sizeof(plan) + BODY_BYTES_MAX)
		return -1;
	memcpy(&plan, data, sizeof(plan));
	forge(plan, data + sizeof(plan), size - sizeof(plan));

	struct gyre_call raw = {
		.method = gyre_method_named(plan.flags & TO_OWN_MEMORY ? "trial.Trial/EchoOwn"
								       : "trial.Trial/Echo"),
		.flags = GYRE_CALL_ANY_REPLY,
		.args = forged.head.args,
		.args_len = forged.head.args_len,
		.payload = forged.payload,
		.payload_count = 2,
	};

	forged.is_over = false;
	CHECK_OK(gyre_call_start(channel, &raw, check_verdict, NULL, NULL));
	AWAIT(forged.is_over);

	struct iovec reply = { reply_bytes, plan.reply_units * UNIT_BYTES };
	struct gyre_proto_call call = { .reply = &reply,
					.reply_count = !!(plan.flags & WITH_REPLY_MEMORY) };

	forged.is_over = false;
	CHECK_OK(trial__trial__make__start(channel, NULL, &call, check_reply, &call, NULL));
	AWAIT(forged.is_over);
	return 0;
}
