/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The scene of RDMA's conduit. A server cuts a payload into chunks as its timing suggests, so PULL,
 * PUSH and READY are not on the tape: this file writes them, and compares them with the library's.
 */
#include "message.h"
#include "rdma.h"
#include "scenes.h"

#define PIECE_BYTES   (1U << GRAIN_MIN)
#define PAYLOAD_BYTES (4 * PIECE_BYTES + 1001)
#define PARTS         5U /* of a payload's memory: too many for a window each */

#define TOKEN_AT    24U /* in the conduit's connect request */
#define TOKEN_BYTES 16U

#define TYPE_PULL  33U
#define TYPE_PUSH  34U
#define TYPE_READY 35U
#define VOID       64U

/* The peers' ends of the conduit. Each is NULL unless that side is real. */
struct conduit {
	struct stage *stage;
	struct peer *at_server, *at_client;
};

/* A call's payload in one direction. */
struct transfer {
	struct conduit conduit;
	struct exchange *exchange;
	struct frame request;
	enum direction way;
	bool is_void;
};

static struct frame chunk_message(struct transfer transfer, uint32_t offset, uint32_t length)
{
	struct frame message = { bytes_new(HEADER_BYTES), bytes_new(0) };
	uint8_t *head = message.head.data;

	head[0] = transfer.way == TO_SERVER ? TYPE_PULL : TYPE_PUSH;
	memcpy(head + 2, transfer.request.head.data + 2, 6); /* the slot and the sequence number */
	put(head + PAYLOAD_LEN_AT, 4, length);
	put(head + 16, 4, GRAIN_MIN);
	put(head + OFFSET_AT, 4, offset);
	return message;
}

static struct frame ready_message(struct transfer transfer, uint32_t offset, uint32_t end)
{
	struct frame message = { bytes_new(HEADER_BYTES), bytes_new(0) };

	message.head.data[0] = TYPE_READY;
	message.head.data[FLAGS_AT] = transfer.is_void ? VOID : 0;
	put(message.head.data + PAYLOAD_LEN_AT, 4,
	    howmany(end, PIECE_BYTES) - offset / PIECE_BYTES);
	return message;
}

static void check_piece(struct peer *conduit, struct bytes expected)
{
	struct bytes piece = rdma_conduit_receive(conduit);

	CHECK_EQ(piece.length, expected.length);
	CHECK_OK(memcmp(piece.data, expected.data, piece.length));
}

/* Sends a chunk's pieces to the library, or checks those that the library sends. */
static void move_pieces(struct transfer transfer, struct peer *conduit, uint32_t at, uint32_t end)
{
	bool sending = (conduit == transfer.conduit.at_server) == (transfer.way == TO_SERVER);
	struct bytes payload =
		transfer.way == TO_SERVER ? transfer.exchange->payload : transfer.exchange->reply;

	for (uint32_t cut; at < end; at = cut) {
		cut = MIN(ALIGNED(at + 1, PIECE_BYTES), end);
		(sending ? rdma_conduit_send : check_piece)(
			conduit,
			(struct bytes){ payload.data + at, transfer.is_void ? 0 : cut - at });
	}
}

/* Serves the real server's PULL or PUSH, which must start at `offset`. Returns where it ends. */
static uint32_t serve_chunk(struct transfer transfer, struct frame message, uint32_t offset)
{
	uint32_t end = offset + (uint32_t)get(message.head.data + PAYLOAD_LEN_AT, 4);

	message_check(chunk_message(transfer, offset, end - offset), message);
	CHECK_LE(end, PAYLOAD_BYTES);
	if (transfer.way == TO_CLIENT)
		delivers(transfer.conduit.stage, TO_SERVER, ready_message(transfer, offset, end));
	move_pieces(transfer, transfer.conduit.at_server, offset, end);
	return end;
}

static void serves_all_chunks(struct transfer transfer)
{
	struct stage *stage = transfer.conduit.stage;

	for (uint32_t at = 0; stage->server && at < PAYLOAD_BYTES;)
		at = serve_chunk(transfer, stage_receive(stage, TO_CLIENT), at);
}

/* Asks the real client for the whole payload as one chunk. A `reply` overtakes the pieces. */
static void asks_for_one_chunk(struct transfer transfer, const struct frame *reply)
{
	struct stage *stage = transfer.conduit.stage;

	if (!stage->client)
		return;
	delivers(stage, TO_CLIENT, chunk_message(transfer, 0, PAYLOAD_BYTES));
	if (reply)
		delivers(stage, TO_CLIENT, *reply);
	if (transfer.way == TO_CLIENT)
		message_check(ready_message(transfer, 0, PAYLOAD_BYTES),
			      stage_receive(stage, TO_SERVER));
	move_pieces(transfer, transfer.conduit.at_client, 0, PAYLOAD_BYTES);
}

/* Registered memory in parts with gaps between them, which hold the given bytes. */
static struct iovec *scattered(struct bytes bytes)
{
	const size_t part = PAYLOAD_BYTES / PARTS;
	struct iovec *parts = scratch(PARTS * sizeof(*parts));
	uint8_t *memory = scratch(2 * part * PARTS);

	register_for_test(shared_runtime(), memory, 2 * part * PARTS);
	for (size_t i = 0; i < PARTS; i++)
		parts[i] =
			(struct iovec){ memcpy(memory + 2 * i * part, bytes.data + i * part, part),
					part };
	return parts;
}

static struct transfer requests(struct conduit conduit, bool writes, bool reads)
{
	struct exchange *exchange = exchange_new(conduit.stage, HOLD, writes ? PAYLOAD_BYTES : 0,
						 reads ? PAYLOAD_BYTES : 0);

	if (writes) {
		exchange->call->spec.payload = scattered(exchange->payload);
		exchange->call->spec.payload_count = PARTS;
	}
	if (reads)
		call_set_reply(exchange->call, scattered(bytes_new(PAYLOAD_BYTES)), PARTS);
	calls(exchange);

	struct frame request = intercepts(conduit.stage, TO_SERVER, "REQUEST");

	delivers(conduit.stage, TO_SERVER, request);
	return (struct transfer){ conduit, exchange, request, writes ? TO_SERVER : TO_CLIENT,
				  false };
}

static void connects_conduit(struct conduit *conduit, struct frame offer)
{
	struct stage *stage = conduit->stage;
	uint8_t expected[REQUEST_BYTES] = "gyre", request[REQUEST_BYTES];

	memcpy(expected + TOKEN_AT, offer.head.data + HEADER_BYTES, TOKEN_BYTES);
	delivers(stage, TO_CLIENT, offer);
	if (stage->client) {
		conduit->at_client = rdma_conduit_accept(stage->from[TO_SERVER].peer, request);
		CHECK_OK(memcmp(request, expected, sizeof(request)));
		check_piece(conduit->at_client, bytes_new(0));
	}
	if (stage->server) {
		conduit->at_server = rdma_conduit_dial(
			stage->server->address, (struct bytes){ expected, TOKEN_AT + TOKEN_BYTES });
		rdma_conduit_send(conduit->at_server, bytes_new(0));
	}
}

/* A server waits only briefly for a conduit. The scene lets that time pass, and so has no race. */
static struct conduit opens_conduit(struct stage *stage)
{
	struct conduit conduit = { .stage = stage };
	struct exchange *exchange = requests(conduit, true, false).exchange;
	struct frame offer = intercepts(stage, TO_CLIENT, "CONDUIT");
	struct frame want = intercepts(stage, TO_CLIENT, "WANT");

	connects_conduit(&conduit, offer);
	delivers(stage, TO_CLIENT, want);
	passes_data(stage, TO_SERVER, PAYLOAD_BYTES);
	handles(exchange);
	finishes(exchange);
	return conduit;
}

/* The CANCEL crosses the server's first chunk. The client never gets the call's final message. */
static void cancels_a_call(struct conduit conduit, enum direction way)
{
	struct stage *stage = conduit.stage;
	struct transfer transfer = requests(conduit, way == TO_SERVER, way == TO_CLIENT);
	struct frame message = { 0 };

	transfer.is_void = true;
	if (way == TO_CLIENT) {
		handles(transfer.exchange);
		replies(transfer.exchange);
	}
	if (stage->server)
		message = stage_receive(stage, TO_CLIENT);
	if (stage->client)
		call_cancel(transfer.exchange->call);
	passes(stage, TO_SERVER, "CANCEL");
	fails(transfer.exchange, -ECANCELED, GYRE_MAY_HAVE_RUN);
	for (uint32_t at = 0; message.head.data && (at == 0 || message.head.data[0] >= TYPE_PULL);
	     message = stage_receive(stage, TO_CLIENT))
		at = serve_chunk(transfer, message, at);
	asks_for_one_chunk(transfer, NULL);
}

static void makes_a_call(struct conduit conduit)
{
	struct transfer transfer = requests(conduit, true, true);

	serves_all_chunks(transfer);
	asks_for_one_chunk(transfer, NULL);
	handles(transfer.exchange);
	replies(transfer.exchange);
	transfer.way = TO_CLIENT;
	serves_all_chunks(transfer);

	struct frame reply = intercepts(conduit.stage, TO_CLIENT, "REPLY");

	asks_for_one_chunk(transfer, &reply);
	succeeds(transfer.exchange);
}

/* The link is checked, so the payloads are summed. */
SCENE(conduit)
{
	struct setting setting = setting_new();

	setting.channel.checksum = true;
	setting.channel.unchecked_tcp = false;

	struct conduit conduit = opens_conduit(welcomed(name, cast, &setting));

	cancels_a_call(conduit, TO_SERVER);
	cancels_a_call(conduit, TO_CLIENT);
	makes_a_call(conduit);
}
