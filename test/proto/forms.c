/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The bytes of typed calls, as doc/protocol.md gives them. A raw call faces the typed server, and
 * the other tests show that the typed client agrees with that server.
 */
#include "rig.h"

#define BYTES(literal) ((struct iovec){ (void *)(literal), sizeof(literal) - 1 })

/* A Sample with only `data`, packed by hand to a length from 131 to 16,386. */
static struct iovec packed_sample(size_t length)
{
	uint8_t *bytes = scratch(length);

	bytes[0] = 0x12;
	bytes[1] = (uint8_t)((length - 3) | 0x80);
	bytes[2] = (uint8_t)((length - 3) >> 7);
	memcpy(bytes + 3, ordered_bytes(), length - 3);
	return (struct iovec){ bytes, length };
}

static const struct gyre_result *call_raw(struct rig rig, const char *method, struct iovec args,
					  const struct iovec *payload, size_t payload_count)
{
	struct call *call = call_unsized(gyre_method_named(method), 0, 0);

	call->spec.args = args.iov_base;
	call->spec.args_len = args.iov_len;
	call->spec.payload = payload;
	call->spec.payload_count = payload_count;

	const struct gyre_result *result = call_await(call_start(rig.client, call));

	CHECK_OK(result->error);
	CHECK_OK(result->status);
	return result;
}

static void check_echo(struct iovec args, const struct iovec *payload, size_t payload_count)
{
	const struct gyre_result *result = call_raw(
		rig_new((struct setting){ 0 }), "trial.Trial/Echo", args, payload, payload_count);
	size_t at = 0;

	CHECK_EQ(result->args_len, args.iov_len);
	CHECK_OK(memcmp(result->args, args.iov_base, args.iov_len));
	for (size_t i = 0; i < payload_count; at += payload[i++].iov_len) {
		CHECK_LE(at + payload[i].iov_len, result->payload_len);
		CHECK_OK(memcmp((const char *)result->payload + at, payload[i].iov_base,
				payload[i].iov_len));
	}
	CHECK_EQ(result->payload_len, at);
}

TEST(a_message_of_256_bytes_is_the_arguments_and_the_attachment_is_the_payload)
{
	check_echo(packed_sample(256), &BYTES("attachment"), 1);
}

TEST(a_message_of_257_bytes_follows_the_attachment_and_the_arguments_give_its_length)
{
	const struct iovec payload[] = { BYTES("attachment"), packed_sample(257) };

	check_echo(BYTES("\0\0\0\0\1\1\0\0"), payload, 2);
}

static size_t take_varint(const uint8_t **at)
{
	size_t value = 0;
	unsigned shift = 0;

	do {
		value |= (size_t)(**at & 0x7f) << shift;
		shift += 7;
	} while (*(*at)++ & 0x80);
	return value;
}

/* Takes field 1, which is both a file of a FileDescriptorSet and the name of a file. */
static struct iovec take_first_field(const uint8_t **at)
{
	CHECK_EQ(take_varint(at), 0x0a);

	size_t length = take_varint(at);

	*at += length;
	return (struct iovec){ (void *)(*at - length), length };
}

TEST(gyre_describe_gives_a_services_file_behind_its_imports)
{
	const struct gyre_result *result = call_raw(rig_new((struct setting){ 0 }), "gyre.describe",
						    BYTES("trial.Trial"), NULL, 0);
	const uint8_t *at = result->payload, *end = at + result->payload_len;
	const char *names = "";

	while (at < end) {
		const uint8_t *file = take_first_field(&at).iov_base;
		struct iovec name = take_first_field(&file);

		names = text("%s %.*s", names, (int)name.iov_len, (char *)name.iov_base);
	}
	CHECK(at == end);
	CHECK_SAYS(names, " legacy.proto ");
	CHECK_SAYS(strrchr(names, ' '), " trial.proto");
}
