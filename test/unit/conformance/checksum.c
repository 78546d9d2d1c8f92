/* SPDX-License-Identifier: BSD-3-Clause */

/* End-to-end checksums. */
#include "fixture.h"

static struct pair checksummed_pair(void)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.checksum = true;
	return pair_new(NULL, &opts);
}

TEST(checksums_pass_good_payloads_of_any_size)
{
	static const size_t sizes[] = { 0, 1, 7, 4 * KIB, 4 * KIB + 1, MIB + 3 };
	struct pair pair = checksummed_pair();

	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		CHECK(round_trip(pair.client, sizes[i], sizes[i]));
}

/* The sum is taken as the request leaves, and a bulk payload moves only after that. */
static struct call *write_that_changes_on_its_way(struct pair pair, uint32_t method)
{
	struct call *call = call_new(method, 0, 0);
	struct iovec *memory = registered_segment(2 * MIB);

	call_set_payload(call, memory, 1);
	reactor_pause(pair.server->reactor);
	call_start(pair.client, call);
	AWAIT(!client_waiting(pair.client, GYRE_WAIT_CREDIT));
	linger(5 * GYRE_MSEC);
	((uint8_t *)memory->iov_base)[2 * MIB - 1] ^= 1;
	reactor_resume(pair.server->reactor);
	return call;
}

TEST(a_handler_never_sees_a_payload_that_fails_its_checksum)
{
	struct pair pair = checksummed_pair();

	CHECK_FAILS(write_that_changes_on_its_way(pair, WORK), -EBADMSG, GYRE_NOT_RUN);
	CHECK_EQ(pair.server->runs, 0);
	CHECK(round_trip(pair.client, MIB, MIB));
}

TEST(a_fetch_that_fails_its_checksum_fails_the_call_whatever_the_reply)
{
	struct pair pair = checksummed_pair();
	struct call *call = write_that_changes_on_its_way(pair, HOLD_OWN_MEMORY);
	struct gyre_request *request = server_take(pair.server);
	struct done *fetched = done_new();

	CHECK_OK(gyre_request_fetch(request, segment_new(2 * MIB), 1, note_done, fetched));
	CHECK_EQ(done_await(fetched), -EBADMSG);
	gyre_reply(request, NULL);
	CHECK_EQ(call_await(call)->error, -EBADMSG);
}
