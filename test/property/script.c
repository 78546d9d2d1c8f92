/* SPDX-License-Identifier: BSD-3-Clause */

/* Plays a script, and judges each payload that either side is given. */
#include "script.h"

#include "forger.h"
#include "pieces.h"
#include "sockets.h"

#define ACTIONS_MAX     40U
#define RECONNECT_STEPS 20U

static struct script {
	struct choices choices;
	struct server *server;
	struct client *client, *bystander;
	struct gyre_session *session; /* the client's, or NULL */
	bool checked;
	/* Raw bytes went over an unchecked link, where any later byte may be taken for a payload.
	 */
	bool garbled;
	bool fills_replies;    /* else a handler replies in place with whatever its buffer holds */
	gyre_reader_id reader; /* the latest */
	const char *flaw;
} script;

struct fetch {
	struct gyre_request *request;
	size_t length;
	struct pieces memory;
};

static bool is_all(uint8_t byte, const struct iovec *iov, size_t count, size_t length)
{
	for (size_t i = 0; i < count; i++) {
		const uint8_t *at = iov[i].iov_base;
		size_t size = MIN(iov[i].iov_len, length);

		if (size > 0 && (at[0] != byte || memcmp(at, at + 1, size - 1) != 0))
			return false;
		length -= size;
	}
	return length == 0;
}

static void fill(uint8_t byte, const struct iovec *iov, size_t count)
{
	for (size_t i = 0; i < count; i++)
		memset(iov[i].iov_base, byte, iov[i].iov_len);
}

/* For a payload of the client's session. If it is `exact`, it can only have come from payloads. */
static void judge(const struct iovec *iov, size_t count, size_t length, bool exact)
{
	if (has_run_of(BYSTANDER_BYTE, iov, length))
		script.flaw = "a payload has bytes that were not sent: another session's";
	else if (has_run_of(POISON_BYTE, iov, length))
		script.flaw = "a payload has bytes that were not sent: poison";
	else if (has_run_of(GUARD_BYTE, iov, length) ||
		 (exact && !is_all(SENT_BYTE, iov, count, length)))
		script.flaw = "a payload has bytes that were not sent: a hole";
}

static void on_fetched(int error, void *arg)
{
	struct fetch *fetch = arg;
	size_t length = fetch->length, reply_len = choose_length(&script.choices);
	struct iovec *reply =
		segment_new(MIN(MAX(reply_len, gyre_request_reply_max(fetch->request)),
				gyre_request_reply_limit(fetch->request)));

	if (!error)
		judge(fetch->memory.iov, fetch->memory.count, length, !script.garbled);
	if (!pieces_guards_hold(&fetch->memory, length))
		script.flaw = "bytes outside a fetched payload have changed";
	fill(SENT_BYTE, reply, 1);
	gyre_reply_lend(fetch->request, NULL, reply, 1, NULL, NULL);
}

static void fetch_oldest(void)
{
	struct fetch *fetch = scratch(sizeof(*fetch));

	fetch->request = server_take(script.server);

	size_t whole = gyre_request_payload_len(fetch->request);
	size_t skipped = choose(&script.choices, 4) ? 0 : whole / 4; /* at each end */

	fetch->length = whole - 2 * skipped;
	fetch->memory = pieces_new(&script.choices.dice, NULL, fetch->length);

	int error = gyre_request_fetch_range(fetch->request, skipped, fetch->memory.iov,
					     fetch->memory.count, on_fetched, fetch);

	if (error)
		on_fetched(error, fetch);
}

static void handle(struct gyre_request *request, void *arg)
{
	struct server *server = arg;
	bool of_bystander = gyre_session_user(gyre_request_session(request)) != NULL;
	size_t length = gyre_request_payload_len(request);
	size_t count;

	if (gyre_request_method(request) & GYRE_METHOD_OWN_MEMORY) {
		if (server->released)
			gyre_reply(request, NULL);
		else
			server->held[server->held_count++] = request;
		return;
	}

	const struct iovec *buffer = gyre_request_buffer(request, &count);

	if (!of_bystander)
		judge(buffer, count, length, !script.garbled);
	else if (!is_all(BYSTANDER_BYTE, buffer, count, length))
		script.flaw = "the bystander's payload has changed";
	if (of_bystander || script.fills_replies ||
	    (gyre_request_method(request) & GYRE_METHOD_FILLS_REPLY))
		fill(of_bystander ? BYSTANDER_BYTE : SENT_BYTE, buffer, count);
	gyre_reply(request, &(struct gyre_reply){ .payload_len = gyre_request_reply_max(request) });
}

static void send_messages(struct gyre_stream *stream, void *arg)
{
	struct iovec *message = segment_new(choose_length(&script.choices));

	fill(SENT_BYTE, message, 1);
	while (choose(&script.choices, 4) > 0 && gyre_stream_sendv(stream, NULL, message, 1) == 0)
		continue;
	if (choose(&script.choices, 4) == 0)
		gyre_stream_end(stream, 0, "no more");
}

static void handle_stream(struct gyre_request *request, void *arg)
{
	gyre_stream_accept(request, send_messages, NULL, NULL, NULL);
}

static void judge_message(const struct gyre_result *result, void *arg)
{
	if (result->buffers)
		judge(result->buffers->iov, result->buffers->count, result->payload_len,
		      !script.garbled);
}

static void use_reader(void)
{
	struct gyre_channel *channel = script.client->channel;

	switch (script.reader ? choose(&script.choices, 5) : 0) {
	case 1:
		gyre_reader_pause(channel, script.reader);
		break;
	case 2:
		gyre_reader_resume(channel, script.reader);
		break;
	case 3:
		gyre_reader_cancel(channel, script.reader);
		break;
	default:
		gyre_reader_open(channel, &(struct gyre_call){ .method = SCRIPT_STREAM },
				 judge_message, judge_message, NULL, &script.reader);
	}
}

static int on_open(struct gyre_session *session, const void *greeting, size_t greeting_len,
		   void *arg)
{
	if (greeting_len > 0)
		gyre_session_set_user(session, &script.bystander);
	else
		script.session = session;
	return 0;
}

static void on_close(struct gyre_session *session, int error, void *arg)
{
	if (session == script.session)
		script.session = NULL;
}

static void start_call(struct client *client, uint32_t method, uint8_t byte)
{
	struct call *call = call_new(method, choose_length(&script.choices), 0);
	size_t read_bytes = choose_length(&script.choices);
	struct pieces reply = pieces_new(&script.choices.dice, NULL, read_bytes);

	fill(byte, call->spec.payload, call->spec.payload_count);
	if (client == script.bystander || choose(&script.choices, 4) > 0)
		call_set_reply(call, reply.iov, reply.count);
	else
		call->spec.flags = GYRE_CALL_ANY_REPLY;
	if (call->spec.flags && choose(&script.choices, 2))
		call_giving_memory(call);
	if (choose(&script.choices, 8) == 1)
		call->spec.method = gyre_method_named(text("flags-%u", method));
	if (choose(&script.choices, 8) == 1)
		gyre_call_set_trace(&call->spec, 1);
	call_start(client, call);
}

static void forge(bool to_server, bool raw)
{
	if (!script.session)
		return;

	struct link *link =
		to_server ? link_to_server(script.client->channel) : link_to_client(script.session);

	script.garbled |= raw && !script.checked;
	if (raw)
		forge_bytes(&script.choices, link);
	else
		forge_message(&script.choices, link, script.client->channel, script.session);
}

static void act(void)
{
	unsigned choice = choose(&script.choices, 35);
	struct gyre_reactor *side = choice % 2 ? script.server->reactor : script.client->reactor;

	for (unsigned i = 0; i < RECONNECT_STEPS && !link_to_server(script.client->channel); i++)
		step();
	if (choice < 12)
		CHECK_GE(gyre_reactor_poll(side), 0);
	else if (choice < 20)
		forge(choice % 4 > 0, false);
	else if (choice < 21)
		forge(choose(&script.choices, 2), true);
	else if (choice < 26)
		start_call(script.client, choose(&script.choices, FLAG_METHODS), SENT_BYTE);
	else if (choice < 28)
		start_call(script.bystander, 0, BYSTANDER_BYTE);
	else if (choice < 29 && script.client->calls)
		gyre_call_cancel(script.client->channel, script.client->calls->id);
	else if (choice >= 32)
		use_reader();
	else if (script.server->held_count > 0)
		fetch_oldest();
}

static void use_methods(struct gyre_server_opts *opts)
{
	struct gyre_method *methods = scratch((SCRIPT_STREAM + 1) * sizeof(*methods));

	use_methods_by_flags(opts, handle);
	memcpy(methods, opts->methods, FLAG_METHODS * sizeof(*methods));
	methods[SCRIPT_STREAM] =
		(struct gyre_method){ SCRIPT_STREAM, GYRE_METHOD_STREAM, .handler = handle_stream };
	opts->methods = methods;
	opts->method_count = SCRIPT_STREAM + 1;
	opts->max_streams = SCRIPT_SLOTS;
	opts->stream_bytes = MIB;
}

static void set_up(void)
{
	struct gyre_server_opts server = server_opts();
	struct gyre_channel_opts channel = channel_opts();
	struct gyre_reactor *reactor = reactor_new();

	use_methods(&server);
	server.max_payload = SCRIPT_PAYLOAD_MAX;
	server.depth = SCRIPT_SLOTS;
	server.on_open = on_open;
	server.on_close = on_close;
	script.server = server_new(&server);

	channel.checksum = script.checked;
	channel.unchecked_tcp = !script.checked;
	channel.grace_ns = channel.backoff_max_ns = GYRE_MSEC;
	script.client = client_open(reactor, script.server->address, &channel);
	channel.greeting = "bystander";
	channel.greeting_len = strlen(channel.greeting);
	script.bystander = client_up(client_new(script.server->address, &channel));
	client_up(script.client);
}

static void judge_calls(void)
{
	for (struct call *call = script.client->calls; call; call = call->next) {
		struct iovec flat = { (void *)call->result.payload, call->result.payload_len };

		if (!call->result.error)
			judge(flat.iov_base ? &flat : call->spec.reply,
			      flat.iov_base ? 1 : call->spec.reply_count, flat.iov_len,
			      script.fills_replies && !script.garbled);
	}
	for (struct call *call = script.bystander->calls; call; call = call->next) {
		CHECK_OK(call_await(call)->error);
		CHECK(is_all(BYSTANDER_BYTE, call->spec.reply, call->spec.reply_count,
			     call->order.read_bytes));
	}
}

void script_run(const uint8_t *data, size_t size)
{
	struct choices *choices = &script.choices;
	size_t seed_len = MIN(size, sizeof(choices->dice));

	script = (struct script){ .choices = { data + seed_len, size - seed_len, 0 } };
	memcpy(&choices->dice, data, seed_len);
	script.checked = choose(choices, 2);
	script.fills_replies = choose(choices, 4) > 0;
	poison_enable(choose(choices, 2));
	set_up();
	sockets_mistreat(&choices->dice, (struct socket_plan){ .stop_odds = choose(choices, 3) });
	for (unsigned i = 0; i < ACTIONS_MAX; i++)
		act();

	while (script.server->held_count > 0)
		fetch_oldest();
	script.server->released = true;
	client_close(script.client, 0);
	done_await(script.client->finished);
	judge_calls();
	if (script.flaw)
		FAIL("%s", script.flaw);
}
