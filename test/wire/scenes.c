/* SPDX-License-Identifier: BSD-3-Clause */

/* The conversations on the tapes that show the messages of types 1 to 30. */
#include "scenes.h"

#include "tape.h"

void play(const char *name, void (*scene)(const char *name, enum cast cast))
{
	const void *mark = clean_up_mark();

	if (getenv("GYRE_WIRE_RECORD") && !tape_exists(name)) {
		scene(name, RECORDING);
		clean_up_to(mark);
	}
	scene(name, REAL_SERVER);
	clean_up_to(mark);
	scene(name, REAL_CLIENT);
}

struct stage *welcomed(const char *name, enum cast cast, const struct setting *setting)
{
	struct setting usual = setting_new();
	struct stage *stage = stage_new(name, cast, setting ? setting : &usual);

	shakes_hands(stage, "WELCOME");
	if (stage->client)
		client_up(stage->client);
	return stage;
}

struct exchange *held(struct stage *stage, uint32_t method, uint32_t write_bytes,
		      uint32_t read_bytes)
{
	struct exchange *exchange = calls(exchange_new(stage, method, write_bytes, read_bytes));

	passes(stage, TO_SERVER, "REQUEST");
	handles(exchange);
	return exchange;
}

void finishes(struct exchange *exchange)
{
	replies(exchange);
	passes(exchange->stage, TO_CLIENT, "REPLY");
	succeeds(exchange);
	if (exchange->call->spec.method != HOLD_IDEMPOTENT)
		passes(exchange->stage, TO_SERVER, "ACK");
}

void fails(struct exchange *exchange, int error, enum gyre_outcome outcome)
{
	if (exchange->stage->client)
		CHECK_FAILS(exchange->call, error, outcome);
}

static void says_goodbye(struct stage *stage)
{
	passes(stage, TO_SERVER, "BYE");
	if (stage->server)
		AWAIT(stage->server->closed);
}

SCENE(eager)
{
	struct setting setting = setting_new();

	setting.server.greeting = setting.channel.greeting = "greetings";
	setting.server.greeting_len = setting.channel.greeting_len = sizeof("greetings");
	setting.channel.shard = 0;

	struct stage *stage = welcomed(name, cast, &setting);

	if (stage->client)
		CHECK_SAYS(stage->client->greeting, "greetings");
	finishes(held(stage, HOLD, 0, 0));
	finishes(held(stage, HOLD, 511, 3));
	finishes(held(stage, HOLD, 4096, 512));
	finishes(held(stage, HOLD_IDEMPOTENT, 513, 4095));

	struct exchange *strays[] = { calls(exchange_new(stage, 1000, 1, 0)),
				      calls(exchange_new(stage, 1001, 2, 0)) };

	passes_packed(stage, TO_SERVER, "REQUEST", 2);
	passes_packed(stage, TO_CLIENT, "FAILURE", 2);
	fails(strays[0], -ENOSYS, GYRE_NOT_RUN);
	fails(strays[1], -ENOSYS, GYRE_NOT_RUN);
	if (stage->client)
		client_close(stage->client, NEVER);
	says_goodbye(stage);
}

struct stage *bulk_stage(enum cast cast)
{
	return welcomed("bulk", cast, NULL);
}

void goes_as_data(struct exchange *exchange)
{
	struct stage *stage = calls(exchange)->stage;

	passes(stage, TO_SERVER, "REQUEST");
	passes(stage, TO_CLIENT, "WANT");
	passes_data(stage, TO_SERVER, exchange->payload.length);
	handles(exchange);
	replies(exchange);
	passes_data(stage, TO_CLIENT, exchange->reply.length);
	passes(stage, TO_CLIENT, "REPLY");
	succeeds(exchange);
	passes(stage, TO_SERVER, "ACK");
}

void makes_bulk_call(struct stage *stage)
{
	goes_as_data(exchange_new(stage, HOLD, BULK_BYTES, BULK_BYTES));
}

SCENE(bulk)
{
	makes_bulk_call(bulk_stage(cast));
}

SCENE(checked)
{
	struct setting setting = setting_new();

	setting.channel.unchecked_tcp = false;
	setting.channel.checksum = true;

	struct stage *stage = welcomed(name, cast, &setting);

	finishes(held(stage, HOLD, 1, 0));
	finishes(held(stage, HOLD, 513, 4096));
	makes_bulk_call(stage);
}

SCENE(cancel)
{
	struct stage *stage = welcomed(name, cast, NULL);
	struct exchange *exchange = held(stage, HOLD, 0, 8192);

	if (stage->client)
		call_cancel(exchange->call);
	passes(stage, TO_SERVER, "CANCEL");
	passes(stage, TO_CLIENT, "LET_GO");
	if (stage->server)
		CHECK(gyre_request_cancelled(exchange->request));
	fails(exchange, -ECANCELED, GYRE_MAY_HAVE_RUN);
	replies(exchange);
	passes(stage, TO_CLIENT, "FAILURE");
	if (stage->client)
		CHECK_OK(done_await(fence_start(stage->client, NEVER)));
	finishes(held(stage, HOLD, 1, 1));
}

SCENE(room)
{
	struct setting setting = setting_new();

	setting.server.max_requests = 1;

	struct stage *stage = welcomed(name, cast, &setting);
	struct exchange *first = held(stage, HOLD, 1, 1);
	struct exchange *second = calls(exchange_new(stage, HOLD, 2, 2));

	passes(stage, TO_SERVER, "REQUEST");
	passes(stage, TO_CLIENT, "WAIT");
	if (stage->client)
		AWAIT(client_waiting(stage->client, GYRE_WAIT_BUFFER) == 1);
	finishes(first);
	passes(stage, TO_CLIENT, "INVITE");
	passes(stage, TO_SERVER, "REQUEST");
	handles(second);
	finishes(second);
}

SCENE(heartbeat)
{
	struct setting setting = setting_new();

	setting.channel.heartbeat_ns = 5 * GYRE_MSEC;

	struct stage *stage = stage_new(name, cast, &setting);

	shakes_hands(stage, "WELCOME");
	passes(stage, TO_SERVER, "PING");
	passes(stage, TO_CLIENT, "PONG");
	passes(stage, TO_SERVER, "PING");
}

SCENE(drain)
{
	struct stage *stage = welcomed(name, cast, NULL);

	if (stage->server)
		server_close(stage->server, NEVER);
	passes(stage, TO_CLIENT, "DRAINING");
	says_goodbye(stage);
}

SCENE(resume)
{
	struct stage *stage = welcomed(name, cast, NULL);
	struct exchange *exchange = held(stage, HOLD, 1, 1);

	hangs_up(stage);
	shakes_hands(stage, "WELCOME");
	passes(stage, TO_SERVER, "REQUEST");
	if (stage->server)
		AWAIT(server_stats(stage->server).duplicates == 1);
	finishes(exchange);
	if (stage->server)
		CHECK_EQ(stage->server->runs, 1);
	if (stage->client)
		CHECK_EQ(stage->client->sessions, 1);
}

SCENE(orphan)
{
	struct stage *stage = welcomed(name, cast, NULL);
	struct exchange *exchange = held(stage, HOLD, 1, 1);

	if (stage->server)
		CHECK_OK(gyre_session_evict(stage->server->session));
	hangs_up(stage);
	shakes_hands(stage, "WELCOME");
	fails(exchange, -ECONNRESET, GYRE_MAY_HAVE_RUN);

	struct done *fence = stage->client ? fence_start(stage->client, NEVER) : NULL;

	finishes(held(stage, HOLD, 2, 2));
	CHECK(!fence || fence->count == 0);
	replies(exchange);
	passes(stage, TO_CLIENT, "SETTLED");
	if (fence)
		CHECK_OK(done_await(fence));
}

SCENE(inquiry)
{
	struct setting setting = setting_new();
	struct stage *stage = welcomed(name, cast, &setting);
	struct exchange *exchange = held(stage, HOLD, 1, 1);

	hangs_up(stage);
	replies(exchange);
	if (stage->server) {
		first_random_byte = FIRST_RANDOM_BYTE + 0x20;
		stage->server = server_new(&setting.server);
		first_random_byte = FIRST_RANDOM_BYTE;
	}
	shakes_hands(stage, "WELCOME");
	fails(exchange, -ECONNRESET, GYRE_MAY_HAVE_RUN);
	/* The new run cannot tell whether the old one has ended, so the next reply comes first. */
	passes(stage, TO_SERVER, "INQUIRY");
	finishes(held(stage, HOLD, 2, 2));
	if (stage->server)
		gyre_server_vouch(stage->server->handle);

	struct done *fence = stage->client ? fence_start(stage->client, NEVER) : NULL;

	passes(stage, TO_SERVER, "INQUIRY");
	CHECK(!fence || fence->count == 0);
	passes(stage, TO_CLIENT, "ENDED");
	if (fence)
		CHECK_OK(done_await(fence));
}

/* Tapes hold the directory, so these do not follow the fixture's methods. */
static struct stage *service_stage(const char *name, enum cast cast)
{
	static const struct gyre_method methods[] = {
		{ HOLD, 0, "kv.Store/Get", handle_hold, .class_id = 0 },
		{ 7, GYRE_METHOD_STREAM, "kv.Store/Watch", handle_hold, .class_id = 0 },
		{ 8, GYRE_METHOD_OWN_MEMORY, "kv.Store/Put", handle_hold, .class_id = 0 },
	};
	struct setting setting = setting_new();

	setting.server.methods = methods;
	setting.server.method_count = COUNT_OF(methods);
	return welcomed(name, cast, &setting);
}

SCENE(named)
{
	static uint8_t bytes[5000];
	struct iovec lent = { memset(bytes, 0x30, sizeof(bytes)), sizeof(bytes) };
	struct stage *stage = service_stage(name, cast);
	struct exchange *get = exchange_new(stage, gyre_method_named("kv.Store/Get"), 0, 0);

	get->call->spec.flags = GYRE_CALL_ANY_REPLY;
	gyre_call_set_trace(&get->call->spec, 0x1122334455667788);
	calls(get);
	passes(stage, TO_SERVER, "LIST");
	passes(stage, TO_CLIENT, "NAMES");
	passes(stage, TO_SERVER, "REQUEST");
	if (stage->server) {
		get->request = server_take(stage->server);
		CHECK_EQ(gyre_request_trace_id(get->request), 0x1122334455667788);
		CHECK_OK(gyre_reply_lend(get->request, NULL, &lent, 1, NULL, NULL));
	}
	passes(stage, TO_CLIENT, "SIZE");
	if (testing("rdma"))
		SKIP("RDMA exposes the pool's memory for the reply, which the tape does not");
	passes(stage, TO_SERVER, "REQUEST");
	passes_data(stage, TO_CLIENT, sizeof(bytes));
	passes(stage, TO_CLIENT, "REPLY");
	if (stage->client) {
		CHECK_EQ(call_await(get->call)->payload_len, sizeof(bytes));
		CHECK(memcmp(get->call->result.payload, bytes, sizeof(bytes)) == 0);
	}
}

SCENE(range)
{
	struct stage *stage = service_stage(name, cast);
	struct exchange *put = calls(exchange_new(stage, 8, 8000, 0));
	struct iovec *part = segment_new(1500);
	struct done *fetched = done_new();

	passes(stage, TO_SERVER, "REQUEST");
	if (stage->server) {
		put->request = server_take(stage->server);
		CHECK_OK(gyre_request_fetch_range(put->request, 0, part, 1, note_done, fetched));
	}
	passes(stage, TO_CLIENT, "WANT");
	passes_data(stage, TO_SERVER, 1500);
	if (stage->server) {
		CHECK_OK(done_await(fetched));
		CHECK(memcmp(part->iov_base, put->payload.data, 1500) == 0);
		CHECK_OK(gyre_reply_error(put->request, 5, "no space"));
	}
	passes(stage, TO_CLIENT, "REPLY");
	if (stage->client)
		CHECK_SAYS(call_await(put->call)->text, "no space");
}

static void note_message(const struct gyre_result *message, void *call)
{
	((struct call *)call)->order.read_bytes += (uint32_t)message->payload_len;
}

SCENE(stream)
{
	static const char bytes[2100];
	struct stage *stage = service_stage(name, cast);
	struct call *call = call_new(7, 0, 0);
	struct done *ended = done_new();
	struct gyre_stream *stream = NULL;

	call->client = stage->client;
	if (stage->client)
		CHECK_OK(gyre_reader_open(stage->client->channel,
					  &(struct gyre_call){ .method = 7 }, note_message,
					  call_note_result, call, NULL));
	passes(stage, TO_SERVER, "REQUEST");
	if (stage->server) {
		CHECK_OK(gyre_stream_accept(server_take(stage->server), NULL, note_done, ended,
					    &stream));
		CHECK_OK(
			gyre_stream_send(stream, &(struct gyre_reply){ 3, "key", 4, bytes, 2100 }));
	}
	passes(stage, TO_CLIENT, "REPLY");
	passes(stage, TO_SERVER, "READ");
	passes(stage, TO_SERVER, "ACK");
	passes_packed(stage, TO_CLIENT, "ITEM", 2);
	passes(stage, TO_SERVER, "READ");
	if (stage->server)
		CHECK_OK(gyre_stream_end(stream, 9, "no more"));
	passes(stage, TO_CLIENT, "END");
	passes(stage, TO_SERVER, "CLOSE");
	passes(stage, TO_CLIENT, "CLOSED");
	if (stage->server)
		CHECK_OK(done_await(ended));
	if (stage->client) {
		CHECK_EQ(call_await(call)->status, 9);
		CHECK_SAYS(call->result.text, "no more");
		CHECK_EQ(call->order.read_bytes, 2100);
	}
}

SCENE(refused)
{
	struct setting setting = setting_new();
	struct stage *stage = stage_new(name, cast, &setting);

	if (stage->server)
		stage->server->refusing = true;
	shakes_hands(stage, "REFUSE");
	if (stage->client)
		CHECK_EQ(client_down(stage->client)->error, -EACCES);
}

SCENE(barred)
{
	struct setting setting = setting_new();
	struct stage *stage = stage_new(name, cast, &setting);

	if (stage->server)
		stage->server->barred = "";
	connects(stage);
	if (stage->client)
		CHECK_EQ(client_down(stage->client)->error, -EACCES);
}
