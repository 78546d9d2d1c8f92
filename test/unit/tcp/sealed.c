/* SPDX-License-Identifier: BSD-3-Clause */

/* Sealed links, with somebody on the path. */
#include "../conformance/flow.h"
#include "meddler.h"

#include <openssl/hmac.h>

#define HEAD_AT        8U /* in an unchecked frame */
#define TYPE_HELLO     1U
#define TYPE_CHALLENGE 2U
#define TYPE_TLS       31U

#define ALICE key_new("alice", 1)

struct scene {
	struct server *server;
	struct meddler *meddler;
	struct gyre_reactor *clients;
	struct gyre_server_opts server_opts;
	struct gyre_channel_opts channel_opts;
};

static struct scene *scene_new(void)
{
	struct scene *scene = scratch(sizeof(*scene));
	struct gyre_opts runtime = runtime_opts(4 * MIB);

	/* To a runtime, its own client behind a relay looks like a reflection. */
	scene->clients = reactor_in(runtime_new(&runtime));
	scene->server_opts = server_opts_proving(KEYS(ALICE));
	scene->channel_opts = channel_opts_proving(KEYS(ALICE));
	return scene;
}

static void scene_start(struct scene *scene)
{
	scene->server = server_new(&scene->server_opts);
	scene->meddler = meddler_new(scene->server);
}

static struct client *scene_client(struct scene *scene)
{
	return client_open(scene->clients, scene->meddler->address, &scene->channel_opts);
}

/* Returns how many of its secrets the meddler has seen, and sets how many there were. */
static unsigned eavesdrop(bool unsealed, unsigned *count)
{
	static const size_t sizes[] = { 64, 3000, 70 * KIB };
	static const char hello[] = "the client's greeting", welcome[] = "The Server Welcomes You";
	struct scene *scene = scene_new();
	unsigned seen = 0;

	scene->channel_opts.link.unsealed = scene->server_opts.link.unsealed = unsealed;
	scene->channel_opts.greeting = hello;
	scene->channel_opts.greeting_len = sizeof(hello);
	scene->server_opts.greeting = welcome;
	scene->server_opts.greeting_len = sizeof(welcome);
	scene_start(scene);

	struct meddler *meddler = scene->meddler;
	struct client *client = scene_client(scene);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct call *call = call_new(WORK, sizes[i], sizes[i]);
		uint8_t *args = scratch(GYRE_ARGS_MAX);

		pattern_fill_flat(args, GYRE_ARGS_MAX, 1000 + i);
		call->spec.args = memcpy(args, &call->order, sizeof(call->order));
		call->spec.args_len = GYRE_ARGS_MAX;
		CHECK(call_succeeds(call_start(client, call)));
		seen += meddler_saw(meddler, args + sizeof(call->order), 200);
		seen += meddler_saw(meddler, call->spec.payload->iov_base, sizes[i]);
		seen += meddler_saw(meddler, call->spec.reply->iov_base, sizes[i]);
	}
	*count = 3 * COUNT_OF(sizes) + 2;
	CHECK(!meddler_saw(meddler, ALICE.bytes, GYRE_KEY_BYTES));
	return seen + meddler_saw(meddler, hello, strlen(hello)) +
	       meddler_saw(meddler, welcome, strlen(welcome));
}

TEST(a_recording_has_nothing_of_an_argument_a_payload_or_a_greeting)
{
	unsigned count, seen_unsealed = eavesdrop(true, &count);

	CHECK_EQ(seen_unsealed, count);
	CHECK_EQ(eavesdrop(false, &count), 0);
}

static bool shows_a_stream(bool unsealed)
{
	struct scene *scene = scene_new();
	uint8_t message[300];

	scene->server_opts.methods = flow_server_opts().methods;
	scene->channel_opts.link.unsealed = scene->server_opts.link.unsealed = unsealed;
	scene_start(scene);
	flow_completes(flow_open(scene_client(scene), flow_new(3, sizeof(message))));
	pattern_fill_flat(message, sizeof(message), 2);
	return meddler_saw(scene->meddler, message, sizeof(message)) ||
	       meddler_saw(scene->meddler, END_TEXT, strlen(END_TEXT));
}

TEST(a_recording_has_nothing_of_a_stream)
{
	CHECK(shows_a_stream(true));
	CHECK(!shows_a_stream(false));
}

TEST(a_key_is_known_on_the_wire_by_its_fingerprint)
{
	static const char label[] = "gyre fingerprint alice";
	struct scene *scene = scene_new();
	uint8_t id[32 + sizeof("alice")];

	scene_start(scene);
	client_up(scene_client(scene));
	HMAC(EVP_sha256(), ALICE.bytes, GYRE_KEY_BYTES, (const uint8_t *)label, strlen(label), id,
	     NULL);
	memcpy(id + 32, "alice", sizeof("alice"));
	CHECK(memmem(scene->meddler->tape, scene->meddler->taped, id, sizeof(id) - 1));
}

static bool has_done_each(const struct meddler *meddler, unsigned times)
{
	for (unsigned i = 0; i < MISCHIEFS; i++) {
		if (meddler->done[i] < times)
			return false;
	}
	return true;
}

TEST(frames_that_are_changed_repeated_swapped_or_dropped_fail_no_call)
{
	static const struct load_opts mix[] = { { WORK, 8, 64, 64 },
						{ WORK, 8, 1001, 3003 },
						{ WORK_IDEMPOTENT, 2, 64, 5000 },
						{ WORK, 2, 150 * KIB + 1, 90 * KIB + 3 } };
	struct scene *scene = scene_new();
	struct load *loads[COUNT_OF(mix)];

	scene->channel_opts.link.frames_per_key = 5;
	scene_start(scene);

	struct client *client = scene_client(scene);

	for (size_t i = 0; i < COUNT_OF(mix); i++)
		loads[i] = load_start(client, mix[i]);
	scene->meddler->odds = 40;
	AWAIT(has_done_each(scene->meddler, rounds(6)));
	for (size_t i = 0; i < COUNT_OF(mix); i++)
		load_advance(loads[i], 4);
	scene->meddler->odds = 0;
	for (size_t i = 0; i < COUNT_OF(mix); i++)
		CHECK_EQ(load_stop(loads[i]), 0);
	CHECK_EQ(client->sessions, 1);
	CHECK_GE(client_stats(client).reconnects, rounds(6));
	CHECK_GE(reactor_stats(scene->clients).damaged_frames, 1);
	CHECK_GE(reactor_stats(scene->server->reactor).damaged_frames, 1);
	CHECK_GE(logged("failed its seal"), 1);
}

TEST(a_chunk_that_fails_its_seal_leaves_nothing_in_the_callers_memory)
{
	struct scene *scene = scene_new();

	scene_start(scene);

	struct client *client = client_up(scene_client(scene));
	struct call *call = ask(client, HOLD, 0, 20 * KIB);
	struct gyre_request *request = server_take(scene->server);
	const uint8_t *reply = call->spec.reply->iov_base;

	scene->server->barred = "tcp://";
	scene->meddler->spoils_bodies = true;
	server_answer(scene->server, request);
	AWAIT(client->error == -EACCES);
	call_cancel(call);
	CHECK_FAILS(call, -ECANCELED, GYRE_MAY_HAVE_RUN);
	CHECK_EQ(logged("the body of a frame failed its seal") > 0, true);
	for (size_t i = 0; i < 20 * KIB; i++)
		CHECK(reply[i] == 0 || reply[i] == GUARD_BYTE);
}

/* The one edit that a test makes: to the nth byte of the first message of a type, or the request.
 */
static struct {
	enum direction way;
	unsigned type; /* 0 for the request */
	size_t at;
	uint8_t flip;
	bool due;
} edit;

static void edit_once(struct meddler *meddler, enum direction way, uint8_t *bytes, size_t *length)
{
	bool is_request = memcmp(bytes, "GYRE", 4) == 0;

	if (edit.due && way == edit.way && (is_request ? 0 : bytes[HEAD_AT]) == edit.type) {
		bytes[edit.at] ^= edit.flip;
		edit.due = false;
	}
}

/* Without CRC32C, so that the edits pass for the peer's own words. */
static struct scene *unchecked_scene(void (*editor)(struct meddler *meddler, enum direction way,
						    uint8_t *bytes, size_t *length))
{
	struct scene *scene = scene_new();

	scene->channel_opts.unchecked_tcp = true;
	scene->server_opts.link.unsealed = true;
	scene_start(scene);
	scene->meddler->edit = editor;
	return scene;
}

#define TERMS_AT    (HEAD_AT + 32 + 4)
#define FEATURES_AT (TERMS_AT + 4)

TEST(the_handshake_binds_the_connect_request_and_the_terms)
{
	static const typeof(edit) edits[] = {
		{ TO_SERVER, 0, 24, 1, true },                            /* the channel's id */
		{ TO_SERVER, 0, 47, 1, true },                            /* a spare byte */
		{ TO_SERVER, TYPE_HELLO, TERMS_AT + 8, 0x60, true },      /* the slots */
		{ TO_SERVER, TYPE_HELLO, FEATURES_AT, 8, true },          /* the waiver */
		{ TO_CLIENT, TYPE_CHALLENGE, TERMS_AT + 18, 0x30, true }, /* the largest payload */
		{ TO_CLIENT, TYPE_CHALLENGE, TERMS_AT + 24 + 4 + 16 + 4, 1, true }, /* the run */
		{ TO_CLIENT, TYPE_CHALLENGE, FEATURES_AT, 2 | 4, true }, /* no key at all */
		{ TO_CLIENT, TYPE_TLS, HEAD_AT + 32 + 20, 1, true },
		{ TO_SERVER, TYPE_TLS, HEAD_AT + 32 + 20, 1, true },
	};
	struct scene *scene = unchecked_scene(edit_once);

	for (size_t i = 0; i < COUNT_OF(edits); i++) {
		const void *mark = clean_up_mark();

		edit = edits[i];

		struct client *client = scene_client(scene);

		CHECK(round_trip(client, 64, 64));
		CHECK(!edit.due && client_stats(client).sealed);
		CHECK_EQ(client->downs > 0, true);
		CHECK_EQ(scene->server->opened, i + 1);
		clean_up_to(mark);
	}
}

/* Behind each side's second flight comes the start of a plain frame with a long body. */
static void add_plain_frame(struct meddler *meddler, enum direction way, uint8_t *bytes,
			    size_t *length)
{
	static const uint32_t start[10] = { 32, 100 * KIB, 8 /* DATA */ };

	if (way != edit.way || bytes[HEAD_AT] != TYPE_TLS || ++edit.at != 2)
		return;
	memcpy(bytes + *length, start, sizeof(start));
	*length += sizeof(start);
}

TEST(plain_bytes_behind_the_handshake_do_not_pass_for_sealed)
{
	struct scene *scene = unchecked_scene(add_plain_frame);

	for (enum direction way = TO_SERVER; way <= TO_CLIENT; way++) {
		edit = (typeof(edit)){ .way = way };

		struct client *client = scene_client(scene);

		CHECK(round_trip(client, 64, 64));
		CHECK_GE(client->downs, 1);
		CHECK(way == TO_SERVER || logged("bytes were added to the handshake"));
	}
}

TEST(a_node_refuses_its_own_handshake_reflected_back)
{
	struct scene *scene = scene_new();

	scene_start(scene);
	check_kept_out(client_new(scene->meddler->address, &scene->channel_opts), "reflected back");
	CHECK_EQ(scene->server->opened, 0);
	CHECK(round_trip(client_new(scene->server->address, &scene->channel_opts), 64, 64));
	CHECK(round_trip(scene_client(scene), 64, 64));
}

TEST(a_node_reaches_its_own_server_over_ipv4_on_an_ipv6_socket)
{
	struct gyre_server_opts opts = server_opts_proving(KEYS(ALICE));
	struct gyre_channel_opts channel = channel_opts_proving(KEYS(ALICE));
	struct server *server = server_new(&opts);
	char bound[GYRE_ADDRESS_MAX];

	if (gyre_server_listen(server->handle, "tcp://[::ffff:127.0.0.1]:0", bound) != 0)
		SKIP("this host has no IPv6");
	CHECK(round_trip(client_new(text("tcp://127.0.0.1:%u", port_of(bound)), &channel), 64, 64));
}
