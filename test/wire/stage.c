/* SPDX-License-Identifier: BSD-3-Clause */

/* Playing and recording messages. */
#include "stage.h"

#include "message.h"
#include "seals.h"
#include "sums.h"
#include "tape.h"

struct setting setting_new(void)
{
	struct setting setting = { server_opts(), channel_opts() };

	setting.server.depth = 8;
	setting.server.max_payload = MIB;
	setting.server.session_timeout_ns = NEVER;
	setting.channel.depth = 16;
	setting.channel.unchecked_tcp = true;
	setting.channel.grace_ns = patience();
	return setting;
}

static struct peer *peer_new(enum direction outward)
{
	const struct framing *framing = testing("tcp")   ? &tcp_framing
					: testing("shm") ? &shm_framing
							 : &rdma_framing;
	struct peer *peer = scratch(framing->peer_size);

	*peer = (struct peer){ .framing = framing, .outward = outward };
	return peer;
}

static void end_links(void *stage)
{
	hangs_up(stage);
}

struct stage *stage_new(const char *scene, enum cast cast, const struct setting *setting)
{
	struct stage *stage = scratch(sizeof(*stage));

	stage->tape = tape_open(scene, cast == RECORDING);
	if (cast & REAL_SERVER) {
		stage->from[TO_CLIENT].peer = peer_new(TO_SERVER);
		stage->server = server_new(&setting->server);
		stage->from[TO_CLIENT].address = stage->server->address;
	}
	if (cast & REAL_CLIENT) {
		struct peer *peer = stage->from[TO_SERVER].peer = peer_new(TO_CLIENT);

		stage->from[TO_SERVER].address = peer->framing->listen(peer);
		stage->client = client_new(stage->from[TO_SERVER].address, &setting->channel);
	}
	defer(end_links, stage);
	return stage;
}

void hangs_up(struct stage *stage)
{
	for (struct side *side = stage->from; side < stage->from + 2; side++) {
		CHECK_EQ(side->unread.head.length, 0);
		if (side->peer)
			side->peer->framing->hang_up(side->peer);
	}
}

static bool is_recording(const struct stage *stage)
{
	return stage->from[TO_SERVER].peer && stage->from[TO_CLIENT].peer;
}

/* Records the library's bytes, or compares the first `kept` of them. Returns those of the tape. */
static struct bytes note_bytes(struct stage *stage, enum direction way, const char *name,
			       struct bytes sent, uint32_t kept)
{
	if (is_recording(stage)) {
		tape_write(stage->tape, way, name, (struct frame){ sent, bytes_new(0) });
		return sent;
	}

	struct bytes recorded = tape_read(stage->tape, way, name).head;

	if (stage->from[way].peer && memcmp(recorded.data, sent.data, kept) != 0)
		FAIL("this %s is no longer version 1:%s", name,
		     tape_spell((struct frame){ sent, bytes_new(0) }));
	return recorded;
}

static void begin_link(struct peer *peer, bool checked)
{
	if (!peer)
		return;
	peer->checked = checked;
	peer->frames[TO_SERVER] = peer->frames[TO_CLIENT] = 0;
}

void connects(struct stage *stage)
{
	struct peer *as_server = stage->from[TO_SERVER].peer;
	struct peer *as_client = stage->from[TO_CLIENT].peer;
	struct bytes request = bytes_new(REQUEST_BYTES);
	struct bytes verdict = bytes_new(VERDICT_BYTES);

	if (as_server)
		as_server->framing->take_request(as_server, request.data);
	request = stage->request = note_bytes(stage, TO_SERVER, "request", request, REQUEST_BYTES);

	bool checked = request_is_checked(request.data);

	begin_link(as_server, checked);
	begin_link(as_client, checked);
	if (as_client) {
		as_client->framing->ask(as_client, stage->server->address, request.data);
		as_client->framing->take_answer(as_client, verdict.data);
		CHECK_EQ(verdict_is_checked(verdict.data), checked);
	}
	verdict = note_bytes(stage, TO_CLIENT, "answer", verdict, sizeof(int32_t));
	if (as_server)
		as_server->framing->answer(as_server, verdict.data);
}

struct frame stage_receive(struct stage *stage, enum direction way)
{
	struct side *side = &stage->from[way];
	struct frame message;

	do {
		if (side->unread.head.length == 0)
			side->unread = side->peer->framing->receive(side->peer);
		message = message_take(&side->unread);
	} while (message_depends_on_timing(message, way));
	return message;
}

static struct frame receive_named(struct stage *stage, enum direction way, const char *name)
{
	struct frame message = stage_receive(stage, way);

	if (strcmp(message_name(message), name) != 0)
		FAIL("%s came in place of %s:%.400s", message_name(message), name,
		     tape_spell(message));
	return message;
}

/* Records the library's message, or compares it. Returns that of the tape. */
static struct frame note(struct stage *stage, enum direction way, const char *name,
			 struct frame sent)
{
	if (stage->from[way].peer && is_recording(stage)) {
		message_settle(sent);
		tape_write(stage->tape, way, name, sent);
		return sent;
	}

	struct frame recorded = tape_read(stage->tape, way, name);

	if (stage->from[way].peer)
		message_check(recorded, sent);
	return recorded;
}

struct frame intercepts(struct stage *stage, enum direction way, const char *name)
{
	struct frame sent = { 0 };

	if (stage->from[way].peer)
		sent = receive_named(stage, way, name);
	stage->from[way].latest[way] = sent.head;
	return note(stage, way, name, sent);
}

void delivers(struct stage *stage, enum direction way, struct frame frame)
{
	struct side *onward = &stage->from[!way];

	onward->latest[way] = frame.head;
	if (onward->peer)
		onward->peer->framing->send(onward->peer, frame);
}

void passes_packed(struct stage *stage, enum direction way, const char *name, unsigned count)
{
	struct frame frame = { .head = { scratch(HEAD_BYTES), 0 } };

	do {
		struct frame message = intercepts(stage, way, name);

		memcpy(frame.head.data + frame.head.length, message.head.data, message.head.length);
		frame.head.length += message.head.length;
		frame.body = message.body;
	} while (--count > 0);
	delivers(stage, way, frame);
}

void passes(struct stage *stage, enum direction way, const char *name)
{
	passes_packed(stage, way, name, 1);
}

/* Joins the chunks to one message. Their headers may differ only in the offset. */
static struct frame receive_data(struct stage *stage, enum direction way, uint32_t length)
{
	struct frame whole = { .body = bytes_new(length) };
	uint32_t at = 0;

	do {
		struct frame chunk = receive_named(stage, way, "DATA");

		CHECK_EQ(get(chunk.head.data + OFFSET_AT, 4), at);
		CHECK_LE(at + chunk.body.length, length);
		put(chunk.head.data + OFFSET_AT, 4, 0);
		CHECK(at == 0 || memcmp(whole.head.data, chunk.head.data, HEADER_BYTES) == 0);
		whole.head = chunk.head;
		memcpy(whole.body.data + at, chunk.body.data, chunk.body.length);
		at += chunk.body.length;
	} while (at < length);
	return whole;
}

void passes_data(struct stage *stage, enum direction way, uint32_t length)
{
	struct peer *onward = stage->from[!way].peer;
	struct frame whole = { 0 };

	if (stage->from[way].peer)
		whole = receive_data(stage, way, length);
	whole = note(stage, way, "DATA", whole);
	if (!onward)
		return;

	uint32_t most = MIN(onward->framing->body_max, onward->sealed ? SEALED_BODY_MAX : length);

	for (uint32_t at = 0; at < length; at += most) {
		struct bytes chunk = { whole.body.data + at, MIN(length - at, most) };

		put(whole.head.data + OFFSET_AT, 4, at);
		onward->framing->send(onward, (struct frame){ whole.head, chunk });
	}
}

void greets(struct stage *stage, const char *end)
{
	passes(stage, TO_SERVER, "HELLO");
	passes(stage, TO_CLIENT, "CHALLENGE");
	passes(stage, TO_SERVER, "PROOF");
	passes(stage, TO_CLIENT, end);
}

void shakes_hands(struct stage *stage, const char *end)
{
	connects(stage);
	greets(stage, end);
}
