/* SPDX-License-Identifier: BSD-3-Clause */

/* An idempotent call whose reply goes over its own payload, and is cut short. */
#include "fixture.h"
#include "relay.h"

#define BYTES (256 * KIB)

static void add_one(struct gyre_request *request, void *arg)
{
	struct server *server = arg;
	size_t count, length = gyre_request_payload_len(request);
	const struct iovec *iov = gyre_request_buffer(request, &count);

	for (size_t i = 0; i < count; i++) {
		for (size_t at = 0; at < iov[i].iov_len; at++)
			((uint8_t *)iov[i].iov_base)[at]++;
	}
	server->runs++;
	gyre_reply(request, &(struct gyre_reply){ .payload_len = length });
}

static struct server *adder_new(void)
{
	struct gyre_server_opts opts = server_opts();

	use_methods_by_flags(&opts, add_one);
	return server_new(&opts);
}

/* The link is reset three quarters into the reply, and the next leads to `then`. */
static struct call *start_in_place(const struct server *first, const struct server *then)
{
	struct relay *relay = relay_new(first);
	struct client *client = client_up(client_new(relay->address, NULL));
	struct call *call = call_new(GYRE_METHOD_IDEMPOTENT, 0, 0);

	call->spec.payload = call->spec.reply = segment_new(BYTES);
	call->spec.payload_count = call->spec.reply_count = 1;
	memset(call->spec.payload->iov_base, 0, BYTES);
	relay->reset_at[TO_CLIENT] = relay->position[TO_CLIENT] + BYTES * 3 / 4;
	relay->server_port = port_of(then->address);
	return call_start(client, call);
}

TEST(its_reply_is_kept_and_goes_on_over_the_next_link)
{
	struct server *server = adder_new();
	struct call *call = start_in_place(server, server);
	const uint8_t *bytes = call->spec.reply->iov_base;

	CHECK_OK(call_await(call)->error);
	CHECK(bytes[0] == 1 && memcmp(bytes, bytes + 1, BYTES - 1) == 0);
	CHECK_EQ(server->runs, 1);
}

TEST(it_does_not_run_again_in_another_session)
{
	struct server *successor = adder_new();

	CHECK_FAILS(start_in_place(adder_new(), successor), -ECONNRESET, GYRE_MAY_HAVE_RUN);
	CHECK_EQ(successor->runs, 0);
}
