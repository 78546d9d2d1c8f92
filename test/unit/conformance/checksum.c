/* SPDX-License-Identifier: BSD-3-Clause */

/* Checked frames, and checked payloads that move by READ and WRITE. */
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

TEST(checksum_and_unchecked_tcp_contradict_each_other)
{
	struct gyre_channel_opts opts = channel_opts();
	struct gyre_channel *channel;

	opts.checksum = opts.unchecked_tcp = true;
	CHECK_REFUSED(gyre_channel_open(reactor_new(), vacant_address(), &opts, &channel), -EINVAL,
		      "contradict");
}

/* Memory in which every piece is the same page, as a caller's who discards what it reads. */
static struct iovec *one_page_over_and_over(size_t count)
{
	struct iovec *iov = scratch(count * sizeof(*iov));
	const struct iovec *page = registered_segment(4 * KIB);

	for (size_t i = 0; i < count; i++)
		iov[i] = *page;
	return iov;
}

TEST(a_reply_into_pieces_that_overlap_still_arrives)
{
	const size_t pages = 48, length = pages * 4 * KIB;
	struct pair pair = checksummed_pair();
	struct call *call = call_new(WORK, 0, length);
	struct iovec *sink = one_page_over_and_over(pages), *whole = segment_new(length);

	call_set_reply(call, sink, pages);
	CHECK_OK(call_await(call_start(pair.client, call))->error);
	pattern_fill(whole, 1, length, ~call->order.tag);
	CHECK(!memcmp(sink->iov_base, (uint8_t *)whole->iov_base + length - 4 * KIB, 4 * KIB));
	CHECK_EQ(pair.server->runs, 1);
}

/* The sum is taken as the request leaves, and the server reads the payload only in the fetch. */
TEST(a_payload_that_is_read_wrongly_ends_the_link_and_moves_again)
{
	struct pair pair = checksummed_pair();
	struct call *call = call_new(HOLD_OWN_MEMORY, 0, 0);
	struct iovec *from = registered_segment(MIB), *to = registered_segment(MIB);
	uint8_t *byte = (uint8_t *)from->iov_base + MIB / 2;
	struct done *fetched = done_new();

	call_set_payload(call, from, 1);
	call_start(pair.client, call);

	struct gyre_request *request = server_take(pair.server);

	*byte ^= 1;
	reactor_pause(pair.client->reactor);
	CHECK_OK(gyre_request_fetch(request, to, 1, note_done, fetched));
	AWAIT(is_asleep(pair.server->reactor));

	bool by_read = reactor_stats(pair.server->reactor).direct_bytes > 0;

	AWAIT(reactor_stats(pair.server->reactor).damaged_frames == by_read);
	*byte ^= 1;
	reactor_resume(pair.client->reactor);
	CHECK_OK(done_await(fetched));
	CHECK(pattern_holds(to, 1, MIB, call->order.seed));
	CHECK_OK(gyre_reply(request, NULL));
	CHECK_OK(call_await(call)->error);
	CHECK_EQ(pair.server->runs, 1);
}
