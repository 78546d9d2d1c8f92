/* SPDX-License-Identifier: BSD-3-Clause */

/* What only RDMA has on the wire: segments, their invalidation, and credits that come and go. */
#include "message.h"
#include "rdma.h"
#include "scenes.h"
#include "tape.h"

#define SEGMENTS_AT        (HEADER_BYTES + EXTENSION_BYTES)
#define REPLIES_INVALIDATE 1U /* a feature of the connect request */

static void put_segment(uint8_t *at, struct bytes memory, uint32_t key)
{
	put(at, 8, (uintptr_t)memory.data);
	put(at + 8, 4, key);
	put(at + 12, 4, memory.length);
}

/* The recorded request with a segment each way. The tape is left at the REPLY. */
static struct frame request_with(struct stage *stage, const struct bytes memory[2],
				 const uint32_t keys[2])
{
	struct frame plain = tape_read(stage->tape, TO_SERVER, "REQUEST");
	struct bytes head = bytes_new(plain.head.length + 2 * SEGMENT_BYTES);
	uint8_t *at = mempcpy(head.data, plain.head.data, SEGMENTS_AT);

	for (enum direction way = TO_SERVER; way <= TO_CLIENT; way++, at += SEGMENT_BYTES) {
		head.data[COUNTS_AT + way] = 1;
		put_segment(at, memory[way], keys[way]);
	}
	memcpy(at, plain.head.data + SEGMENTS_AT, plain.head.length - SEGMENTS_AT);
	tape_read(stage->tape, TO_CLIENT, "WANT");
	tape_read(stage->tape, TO_SERVER, "DATA");
	tape_read(stage->tape, TO_CLIENT, "DATA");
	return (struct frame){ head, plain.body };
}

static void serves_segments(uint32_t features)
{
	struct setting setting = setting_new();
	struct stage *stage = stage_new("bulk", REAL_SERVER, &setting);
	struct peer *peer = stage->from[TO_CLIENT].peer;

	*rdma_peer_features(peer) = features;
	shakes_hands(stage, "WELCOME");

	struct exchange *exchange = exchange_new(stage, HOLD, BULK_BYTES, BULK_BYTES);
	const struct bytes memory[] = { exchange->payload, bytes_new(BULK_BYTES) };
	const uint32_t keys[] = { rdma_peer_bind_window(peer, memory[TO_SERVER]),
				  rdma_peer_expose(peer, memory[TO_CLIENT]) };

	peer->framing->send(peer, request_with(stage, memory, keys));
	handles(exchange);
	replies(exchange);
	passes(stage, TO_CLIENT, "REPLY");
	CHECK(memcmp(memory[TO_CLIENT].data, exchange->reply.data, BULK_BYTES) == 0);
	CHECK_EQ(rdma_peer_invalidated_key(peer),
		 features & REPLIES_INVALIDATE ? keys[TO_SERVER] : 0);
	hangs_up(stage);
}

TEST(a_server_reads_and_writes_the_segments_of_a_request)
{
	serves_segments(0);
}

TEST(a_server_invalidates_a_key_if_it_may_and_ignores_other_features)
{
	serves_segments(REPLIES_INVALIDATE | 1U << 31);
}

static struct bytes registered(const struct iovec *segment)
{
	register_for_test(shared_runtime(), segment->iov_base, segment->iov_len);
	return (struct bytes){ segment->iov_base, (uint32_t)segment->iov_len };
}

static void offers_segments(bool invalidating)
{
	struct stage *stage = bulk_stage(REAL_CLIENT);
	struct peer *peer = stage->from[TO_SERVER].peer;
	struct exchange *exchange = exchange_new(stage, HOLD, BULK_BYTES, BULK_BYTES);
	const struct bytes memory[] = { registered(exchange->call->spec.payload),
					registered(exchange->call->spec.reply) };
	struct bytes payload = bytes_new(BULK_BYTES);

	calls(exchange);

	struct frame request = stage_receive(stage, TO_SERVER);
	const uint8_t *segments = request.head.data + SEGMENTS_AT;

	CHECK_GE(request.head.length, SEGMENTS_AT + 2 * SEGMENT_BYTES);

	const uint32_t keys[] = { (uint32_t)get(segments + 8, 4),
				  (uint32_t)get(segments + SEGMENT_BYTES + 8, 4) };

	message_check(request_with(stage, memory, keys), request);
	rdma_peer_move(peer, TO_SERVER, payload, (uintptr_t)memory[TO_SERVER].data,
		       keys[TO_SERVER]);
	CHECK(memcmp(payload.data, exchange->payload.data, BULK_BYTES) == 0);
	rdma_peer_move(peer, TO_CLIENT, exchange->reply, (uintptr_t)memory[TO_CLIENT].data,
		       keys[TO_CLIENT]);
	CHECK(*rdma_peer_features(peer) & REPLIES_INVALIDATE);
	rdma_peer_invalidate(peer, invalidating ? keys[TO_CLIENT] : 0);
	passes(stage, TO_CLIENT, "REPLY");
	succeeds(exchange);
	CHECK_EQ(reactor_stats(stage->client->reactor).remote_invalidations, invalidating);
	hangs_up(stage);
}

TEST(a_client_names_the_segments_of_registered_memory)
{
	offers_segments(false);
}

TEST(a_client_takes_a_reply_that_invalidates_one_of_its_keys)
{
	offers_segments(true);
}

TEST(a_starved_peer_gets_credits_and_is_asked_for_them_when_idle)
{
	struct peer *peer = bulk_stage(REAL_SERVER)->from[TO_CLIENT].peer;

	rdma_peer_starve(peer);
	rdma_peer_await_recall(peer);
}
