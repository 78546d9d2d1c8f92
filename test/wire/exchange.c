/* SPDX-License-Identifier: BSD-3-Clause */

/* What the application does and sees in a scene's calls. */
#include "stage.h"

#define STATUS (-EROFS)

static const char call_args[] = "call", reply_args[] = "the reply";

/* Eight runs, so that a payload is short on the tape, and yet no part can take another's place. */
static struct bytes payload_new(uint32_t length, uint8_t first)
{
	struct bytes payload = bytes_new(length);

	for (uint32_t i = 0; i < length; i++)
		payload.data[i] = (uint8_t)(first + UINT64_C(8) * i / length);
	return payload;
}

struct exchange *exchange_new(struct stage *stage, uint32_t method, uint32_t write_bytes,
			      uint32_t read_bytes)
{
	struct exchange *exchange = scratch(sizeof(*exchange));
	struct call *call = call_new(method, write_bytes, read_bytes);

	*exchange = (struct exchange){ stage, payload_new(write_bytes, 0x10),
				       payload_new(read_bytes, 0x20), call, NULL };
	call->spec.args = call_args;
	call->spec.args_len = sizeof(call_args);
	if (write_bytes > 0)
		memcpy(call->spec.payload->iov_base, exchange->payload.data, write_bytes);
	return exchange;
}

struct exchange *calls(struct exchange *exchange)
{
	if (exchange->stage->client)
		call_start(exchange->stage->client, exchange->call);
	return exchange;
}

static void check_bytes(const void *data, const void *expected, size_t length)
{
	CHECK(length == 0 || memcmp(data, expected, length) == 0);
}

/* Compares memory with some bytes, or fills it with them. */
static void walk(const struct iovec *iov, struct bytes bytes, bool filling)
{
	for (size_t at = 0; at < bytes.length; at += iov++->iov_len) {
		size_t length = MIN(iov->iov_len, bytes.length - at);

		if (filling)
			memcpy(iov->iov_base, bytes.data + at, length);
		else
			check_bytes(iov->iov_base, bytes.data + at, length);
	}
}

void handles(struct exchange *exchange)
{
	if (!exchange->stage->server)
		return;

	struct gyre_request *request = exchange->request = server_take(exchange->stage->server);
	size_t args_len;
	const void *args = gyre_request_args(request, &args_len);

	CHECK_EQ(gyre_request_method(request), exchange->call->spec.method);
	CHECK_EQ(args_len, sizeof(call_args));
	check_bytes(args, call_args, args_len);
	CHECK_EQ(gyre_request_payload_len(request), exchange->payload.length);
	walk(gyre_request_buffer(request, &(size_t){ 0 }), exchange->payload, false);
	CHECK_GE(gyre_request_reply_max(request), exchange->reply.length);
	CHECK_GE(gyre_request_time_left(request), NEVER - 60 * GYRE_SEC);
	CHECK_LE(gyre_request_time_left(request), NEVER);
}

void replies(struct exchange *exchange)
{
	struct gyre_reply reply = {
		.status = STATUS,
		.args = reply_args,
		.args_len = sizeof(reply_args),
		.payload_len = exchange->reply.length,
	};

	if (!exchange->request)
		return;
	walk(gyre_request_buffer(exchange->request, &(size_t){ 0 }), exchange->reply, true);
	gyre_reply(exchange->request, &reply);
}

void succeeds(struct exchange *exchange)
{
	if (!exchange->stage->client)
		return;

	const struct gyre_result *result = call_await(exchange->call);

	CHECK_OK(result->error);
	CHECK_EQ(result->outcome, GYRE_RAN);
	CHECK_EQ(result->status, STATUS);
	CHECK_EQ(result->args_len, sizeof(reply_args));
	check_bytes(result->args, reply_args, sizeof(reply_args));
	CHECK_EQ(result->payload_len, exchange->reply.length);
	walk(exchange->call->spec.reply, exchange->reply, false);
}
