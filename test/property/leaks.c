/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sessions take turns with the pool's buffers, and each sends only a byte of its own. Handlers
 * reply in place, often with more than they have written, so a reply shows what its buffer held
 * before.
 */
#include "trial.h"

#define SESSIONS    3U
#define ROUNDS      12U
#define PAYLOAD_MAX (300 * KIB)

/* The byte of session 0. The application's own buffers get the one after the last session's. */
#define FIRST_BYTE (GUARD_BYTE + 1)

/* The order's `seed` is the session's byte, and its `tag` how much of the reply to write. */
static void handle(struct gyre_request *request, void *server)
{
	struct order order = order_of(request);
	const struct iovec *buffer = gyre_request_buffer(request, NULL);

	for (size_t left = order.tag; left > 0; buffer++) {
		memset(buffer->iov_base, (int)order.seed, MIN(left, buffer->iov_len));
		left -= MIN(left, buffer->iov_len);
	}
	gyre_reply(request, &(struct gyre_reply){ .payload_len = order.read_bytes });
}

static struct call *start(uint64_t *dice, struct client *client, uint8_t byte)
{
	size_t write_bytes = roll_magnitude(dice, PAYLOAD_MAX);
	size_t read_bytes = 1 + roll_magnitude(dice, PAYLOAD_MAX - 1);
	uint32_t method = roll(dice, FLAG_METHODS) & ~GYRE_METHOD_OWN_MEMORY;
	struct call *call = call_new(method, write_bytes, read_bytes);

	if (write_bytes > 0)
		memset(call->spec.payload->iov_base, byte, write_bytes);
	memset(call->spec.reply->iov_base, GUARD_BYTE, read_bytes);
	call->order.seed = byte;
	call->order.tag = (uint32_t)read_bytes;
	if (!(method & GYRE_METHOD_FILLS_REPLY) && !one_in(dice, 4))
		call->order.tag = roll_magnitude(dice, read_bytes);
	return call_start(client, call);
}

static void check(struct call *call)
{
	const uint8_t *reply = call->spec.reply->iov_base;

	CHECK_OK(call_await(call)->error);
	CHECK_EQ(call->result.payload_len, call->order.read_bytes);
	for (size_t at = 0; at < call->order.read_bytes; at++) {
		if (reply[at] != call->order.seed && (reply[at] != 0 || at < call->order.tag))
			FAIL("the session of byte %#x got %#x at offset %zu; it sent %u bytes, and "
			     "the handler wrote %u of %u",
			     call->order.seed, reply[at], at, call->order.write_bytes,
			     call->order.tag, call->order.read_bytes);
	}
}

static void use_a_buffer(uint64_t *dice, struct server *server, struct gyre *gyre)
{
	size_t size = one_in(dice, 2) ? 4 * KIB : GYRE_BUFFER_MAX;
	void *buffer;

	if (gyre_buffer_alloc(gyre, server->reactor, size, &buffer) != 0)
		return;
	memset(buffer, FIRST_BYTE + SESSIONS, size);
	CHECK_OK(gyre_buffer_free(gyre, server->reactor, buffer));
}

static void with_unwritten_replies(uint64_t *dice)
{
	struct trial_opts opts = trial_opts(dice);
	struct gyre_server_opts own = server_opts();
	struct client *clients[SESSIONS];

	poison_enable(one_in(dice, 4));
	use_methods_by_flags(&own, handle);
	own.max_payload = PAYLOAD_MAX;

	struct server *server = server_start(reactor_in(opts.gyre), &own, NULL);
	struct gyre_reactor *reactor = reactor_in(opts.gyre);

	for (unsigned i = 0; i < SESSIONS; i++)
		clients[i] = client_open(reactor, server->address, &opts.channel);
	for (unsigned round = 0; round < ROUNDS; round++) {
		struct call *calls[8];
		size_t count = 1 + roll(dice, COUNT_OF(calls));

		for (size_t i = 0; i < count; i++) {
			unsigned session = roll(dice, SESSIONS);

			calls[i] = start(dice, clients[session], (uint8_t)(FIRST_BYTE + session));
		}
		for (size_t i = 0; i < count; i++)
			check(calls[i]);
		use_a_buffer(dice, server, opts.gyre);
	}
}

TEST(a_reply_has_only_its_own_sessions_bytes_and_zeros)
{
	for_each_seed(60, with_unwritten_replies);
}

/* The other tests would pass just as well if the fixture had lost its hold on the pool. */
TEST(a_freed_buffer_is_poisoned)
{
	const size_t sizes[] = { 4 * KIB, GYRE_BUFFER_MAX };
	struct gyre_reactor *reactor = reactor_new();

	poison_enable(true);
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		uint8_t *buffer;

		CHECK_OK(gyre_buffer_alloc(shared_runtime(), reactor, sizes[i], (void **)&buffer));
		memset(buffer, 0, sizes[i]);
		CHECK_OK(gyre_buffer_free(shared_runtime(), reactor, buffer));
		CHECK(buffer[0] == POISON_BYTE && buffer[sizes[i] - 1] == POISON_BYTE);
	}
}
