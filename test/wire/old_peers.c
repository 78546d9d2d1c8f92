/* SPDX-License-Identifier: BSD-3-Clause */

/* Where what is new meets a peer of Gyre 0.1. The first tapes hold what such a peer says. */
#include "message.h"
#include "scenes.h"
#include "sums.h"
#include "tape.h"

#define FEATURES_AT  4U /* in the terms */
#define PAYLOAD_SUMS 1U /* the feature that `checksum` asked for in Gyre 0.1 */

static void check_hello_is_refused(struct stage *stage, struct frame hello, const char *remedy)
{
	struct peer *peer = stage->from[TO_CLIENT].peer;

	peer->framing->send(peer, hello);

	struct frame refusal = stage_receive(stage, TO_CLIENT);

	CHECK_SAYS(message_name(refusal), "REFUSE");

	struct bytes error = field_of(refusal.head, TAG_ERROR);
	struct bytes cause = field_of(refusal.head, TAG_TEXT);

	CHECK_EQ(error.length, 4);
	CHECK_EQ((int32_t)get(error.data, 4), -EPROTONOSUPPORT);
	CHECK_SAYS(text("%.*s", (int)cause.length, cause.data), remedy);
}

TEST(a_client_that_asks_for_the_old_checksum_is_told_to_upgrade)
{
	struct setting setting = setting_new();
	struct stage *stage = stage_new("bulk", REAL_SERVER, &setting);

	connects(stage);

	struct frame hello = tape_read(stage->tape, TO_SERVER, "HELLO");

	field_of(hello.head, TAG_TERMS).data[FEATURES_AT] |= PAYLOAD_SUMS;
	check_hello_is_refused(stage, hello, "upgrade the client, or turn its checksum off");
}

static struct stage *keyed_stage(enum cast cast)
{
	static const uint8_t key[GYRE_KEY_BYTES] = "the key of both sides";
	struct setting setting = setting_new();

	setting.server.key = setting.channel.key = key;
	setting.channel.shard = 0;

	struct stage *stage = stage_new("keyed", cast, &setting);

	connects(stage);
	return stage;
}

TEST(an_old_client_with_the_key_is_told_to_upgrade)
{
	struct stage *stage = keyed_stage(REAL_SERVER);

	check_hello_is_refused(stage, tape_read(stage->tape, TO_SERVER, "HELLO"),
			       "replaced with TLS; upgrade the client");
	CHECK_EQ(logged("upgrade the client"), 1);
}

TEST(a_client_refuses_an_old_server_with_the_key)
{
	struct stage *stage = keyed_stage(REAL_CLIENT);

	CHECK_SAYS(message_name(stage_receive(stage, TO_SERVER)), "HELLO");
	tape_read(stage->tape, TO_SERVER, "HELLO");
	passes(stage, TO_CLIENT, "CHALLENGE");
	CHECK_SAYS(client_down(stage->client)->cause, "replaced with TLS; upgrade the server");
	CHECK_EQ(stage->client->error, -EPROTONOSUPPORT);
}

/* The client asks for checks, and the server's verdict has no word of them. */
static struct stage *passed_over(bool checksum)
{
	struct setting setting = setting_new();
	uint8_t request[REQUEST_BYTES];

	setting.channel.unchecked_tcp = false;
	setting.channel.checksum = checksum;

	struct stage *stage = stage_new("bulk", REAL_CLIENT, &setting);
	struct peer *peer = stage->from[TO_SERVER].peer;

	peer->framing->take_request(peer, request);
	CHECK(request_is_checked(request));
	tape_read(stage->tape, TO_SERVER, "request");
	peer->framing->answer(peer, tape_read(stage->tape, TO_CLIENT, "answer").head.data);
	return stage;
}

TEST(a_client_goes_on_unchecked_with_an_old_server_and_warns)
{
	if (!testing("tcp"))
		SKIP("only TCP is checked by default");

	struct stage *stage = passed_over(false);

	greets(stage, "WELCOME");
	client_up(stage->client);
	CHECK_EQ(logged("frames go unchecked; upgrade it"), 1);
	makes_bulk_call(stage);
}

TEST(a_client_with_checksum_refuses_an_old_server)
{
	struct client *client = client_down(passed_over(true)->client);

	CHECK_EQ(client->error, -EPROTONOSUPPORT);
	CHECK_SAYS(client->cause, "cannot check frames; upgrade it, or turn checksum off");
}

TEST(an_old_server_has_no_names_or_streams_and_gets_no_trace_id)
{
	struct stage *stage = bulk_stage(REAL_CLIENT);
	struct call *named = ask(stage->client, gyre_method_named("hold"), 0, 0);
	struct call *reader = call_new(HOLD, 0, 0), *traced = call_new(HOLD, 0, 0);

	reader->client = stage->client;
	CHECK_OK(gyre_reader_open(stage->client->channel, &(struct gyre_call){ .method = HOLD },
				  call_note_result, call_note_result, reader, NULL));
	CHECK_FAILS(named, -EPROTONOSUPPORT, GYRE_NOT_RUN);
	CHECK_FAILS(reader, -EPROTONOSUPPORT, GYRE_NOT_RUN);
	CHECK_SAYS(named->cause, "runs Gyre 0.1");
	CHECK_SAYS(reader->cause, "runs Gyre 0.1");
	gyre_call_set_trace(&traced->spec, 1);
	call_start(stage->client, traced);
	CHECK_EQ(stage_receive(stage, TO_SERVER).head.length, HEADER_BYTES + sizeof(struct order));
}

TEST(an_old_client_gives_only_ranges_that_reach_the_end_of_its_payload)
{
	struct setting setting = setting_new();
	static const struct gyre_method methods[] = {
		{ HOLD, GYRE_METHOD_OWN_MEMORY, .handler = handle_hold },
		{ WORK_IDEMPOTENT, GYRE_METHOD_IDEMPOTENT, .handler = handle_hold },
		{ HOLD_IDEMPOTENT, GYRE_METHOD_IDEMPOTENT, .handler = handle_hold },
	};

	setting.server.methods = methods;
	setting.server.method_count = COUNT_OF(methods);

	struct stage *stage = stage_new("bulk", REAL_SERVER, &setting);
	struct iovec *memory = segment_new(BULK_BYTES);
	struct done *fetched = done_new();

	shakes_hands(stage, "WELCOME");
	passes(stage, TO_SERVER, "REQUEST");

	struct gyre_request *request = server_take(stage->server);

	CHECK_REFUSED(gyre_request_fetch_range(request, 0, segment_new(1), 1, note_done, fetched),
		      -EPROTONOSUPPORT, "runs Gyre 0.1");
	CHECK_OK(gyre_request_fetch_range(request, 0, memory, 1, note_done, fetched));
	passes(stage, TO_CLIENT, "WANT");
	passes_data(stage, TO_SERVER, BULK_BYTES);
	CHECK_OK(done_await(fetched));
	CHECK_OK(gyre_reply(request, NULL));
}
