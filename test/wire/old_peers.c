/* SPDX-License-Identifier: BSD-3-Clause */

/* Where checks meet a peer of Gyre 0.1. The tapes without checks hold what such a peer says. */
#include "message.h"
#include "scenes.h"
#include "sums.h"
#include "tape.h"

#define FEATURES_AT  4U /* in the terms */
#define PAYLOAD_SUMS 1U /* the feature that `checksum` asked for in Gyre 0.1 */

TEST(a_client_that_asks_for_the_old_checksum_is_told_to_upgrade)
{
	struct setting setting = setting_new();
	struct stage *stage = stage_new("bulk", REAL_SERVER, &setting);
	struct peer *peer = stage->from[TO_CLIENT].peer;

	connects(stage);

	struct frame hello = tape_read(stage->tape, TO_SERVER, "HELLO");

	field_of(hello.head, TAG_TERMS).data[FEATURES_AT] |= PAYLOAD_SUMS;
	peer->framing->send(peer, hello);

	struct frame refusal = stage_receive(stage, TO_CLIENT);

	CHECK_SAYS(message_name(refusal), "REFUSE");

	struct bytes error = field_of(refusal.head, TAG_ERROR);
	struct bytes cause = field_of(refusal.head, TAG_TEXT);

	CHECK_EQ(error.length, 4);
	CHECK_EQ((int32_t)get(error.data, 4), -EPROTONOSUPPORT);
	CHECK_SAYS(text("%.*s", (int)cause.length, cause.data),
		   "upgrade the client, or turn its checksum off");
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
