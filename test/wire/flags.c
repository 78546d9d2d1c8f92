/* SPDX-License-Identifier: BSD-3-Clause */

/* The scenes that show the rarer flags and fields of a call. */
#include "message.h"
#include "scenes.h"

#define SUMMED 32U

/* Bulk, but too short for the conduit. */
#define SHORT_BULK_BYTES 8000U

/* A request at a server of its own, for the real client to make a child of. */
static struct gyre_request *parent_new(void)
{
	first_random_byte = FIRST_RANDOM_BYTE + 0x20;

	struct pair pair = pair_new(NULL, NULL);
	struct call *call = call_new(HOLD, 0, 0);

	call->spec.timeout_ns = NEVER;
	call_start(pair.client, call);

	struct gyre_request *parent = server_take(pair.server);

	first_random_byte = FIRST_RANDOM_BYTE;
	return parent;
}

/* The first call takes all that class 0 has, so the child needs its class and a spare slot. */
SCENE(child)
{
	static const struct gyre_method methods[] = {
		{ HOLD, GYRE_METHOD_CHAINED, .handler = handle_hold },
		{ 9, .handler = handle_hold, .class_id = 2 },
	};
	struct gyre_request *parent = cast & REAL_CLIENT ? parent_new() : NULL;
	struct setting setting = setting_new();

	setting.server.methods = methods;
	setting.server.method_count = COUNT_OF(methods);
	setting.server.depth = setting.server.max_requests = 1;

	struct stage *stage = welcomed(name, cast, &setting);
	struct exchange *first = held(stage, HOLD, 1, 1);
	struct exchange *child = exchange_new(stage, HOLD, 2, 2);

	if (parent)
		gyre_call_set_parent(&child->call->spec, parent);
	calls(child);
	passes(stage, TO_SERVER, "REQUEST");
	handles(child);
	finishes(child);
	finishes(held(stage, 9, 3, 3));
	finishes(first);
	if (parent)
		CHECK_OK(gyre_reply(parent, NULL));
}

/* The server keeps the reply, although the method is idempotent. */
SCENE(once)
{
	struct stage *stage = welcomed(name, cast, NULL);
	struct exchange *exchange =
		exchange_new(stage, HOLD_IDEMPOTENT, SHORT_BULK_BYTES, SHORT_BULK_BYTES);

	call_set_reply(exchange->call, exchange->call->spec.payload, 1);
	goes_as_data(exchange);
}

static void asks_again(struct stage *stage)
{
	hangs_up(stage);
	shakes_hands(stage, "WELCOME");
	passes(stage, TO_SERVER, "REQUEST");
}

/*
 * The first REPLY is lost, so the client says how much it has received, and gets no DATA again. The
 * second REPLY is given a wrong sum, so the client asks for a recount, and gets all DATA again.
 */
SCENE(recount)
{
	struct stage *stage = welcomed(name, cast, NULL);
	struct exchange *exchange = held(stage, HOLD, 0, SHORT_BULK_BYTES);
	const void *received = exchange->call->spec.reply->iov_base;

	replies(exchange);
	passes_data(stage, TO_CLIENT, SHORT_BULK_BYTES);
	intercepts(stage, TO_CLIENT, "REPLY");
	AWAIT(!stage->client || memcmp(received, exchange->reply.data, SHORT_BULK_BYTES) == 0);
	asks_again(stage);

	struct frame reply = intercepts(stage, TO_CLIENT, "REPLY");

	reply.head.data[FLAGS_AT] |= SUMMED;
	delivers(stage, TO_CLIENT, reply);
	AWAIT(!stage->client || logged("a reply's payload") > 0);
	asks_again(stage);
	passes_data(stage, TO_CLIENT, SHORT_BULK_BYTES);
	passes(stage, TO_CLIENT, "REPLY");
	succeeds(exchange);
}

/* The FAILURE has a measure and a limit. */
SCENE(too_long)
{
	struct stage *stage = welcomed(name, cast, NULL);
	struct exchange *exchange = held(stage, HOLD, 0, 17);

	if (stage->server)
		gyre_reply(exchange->request,
			   &(struct gyre_reply){ .payload = scratch(300), .payload_len = 300 });
	passes(stage, TO_CLIENT, "FAILURE");
	fails(exchange, -EMSGSIZE, GYRE_MAY_HAVE_RUN);
	if (stage->client)
		CHECK(strstr(exchange->call->cause, "300") && strstr(exchange->call->cause, "17"));
}
