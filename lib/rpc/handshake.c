/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing and reading the handshake's messages, agreeing on terms, and proving secrets. */
#include "rpc/handshake.h"

#include <sodium/crypto_generichash.h>
#include <sodium/crypto_verify_32.h>

#include "transport/check.h"

struct field_header {
	uint16_t tag;
	uint16_t length;
};

#define PLACE(member) offsetof(struct handshake, member), RTE_SIZEOF_FIELD(struct handshake, member)

static const struct {
	uint16_t offset;
	uint16_t size;
} places[FIELDS] = {
	[FIELD_TERMS] = { PLACE(terms) },
	[FIELD_NONCE] = { PLACE(nonce) },
	[FIELD_KEY_PROOFS] = { PLACE(key_proofs) },
	[FIELD_SESSION_PROOF] = { PLACE(session_proof) },
	[FIELD_EPOCH] = { PLACE(epoch) },
	[FIELD_GREETING] = { PLACE(greeting) },
	[FIELD_TOKEN] = { PLACE(token) },
	[FIELD_SHARD] = { PLACE(shard) },
	[FIELD_INCARNATION] = { PLACE(incarnation) },
	[FIELD_FLAGS] = { PLACE(flags) },
	[FIELD_IDEMPOTENT] = { PLACE(idempotent) },
	[FIELD_ERROR] = { PLACE(error) },
	[FIELD_TEXT] = { PLACE(text) },
	[FIELD_PLACE] = { PLACE(place) },
	[FIELD_SESSION_TIMEOUT] = { PLACE(session_timeout_ns) },
	[FIELD_CLASSES] = { PLACE(classes) },
	[FIELD_CHAINED] = { PLACE(chained) },
};

static_assert(sizeof(struct wire_header) + sizeof(struct handshake) +
			      FIELDS * sizeof(struct field_header) <=
		      HEAD_MAX,
	      "any handshake message fits a head");

static uint32_t sum_of(struct connect_request request)
{
	const size_t skipped = sizeof(request.magic);

	request.sum = 0;
	return check_sum(0, (uint8_t *)&request + skipped, sizeof(request) - skipped);
}

void connect_request_ask_for_checks(struct connect_request *request)
{
	request->checked = 1;
	request->sum = sum_of(*request);
}

/* The sum leaves the magic out, so that one of the two holds in a request that is damaged. */
int connect_request_verify(const struct connect_request *request)
{
	bool has_magic = request->magic == CONNECT_MAGIC;

	if ((request->checked || request->sum) && has_magic != (request->sum == sum_of(*request)))
		return fail(-EBADMSG, "the connect request failed its checksum");
	if (!has_magic || request->slots == 0)
		return fail(-EPROTO, "this is a Gyre server, and that was no Gyre connect request");
	return 0;
}

/* A value that is longer than we know it, as a later version may send, is cut. */
void handshake_put(struct handshake *handshake, enum field field, const void *value, size_t length)
{
	handshake->length[field] = (uint16_t)MIN(length, places[field].size);
	copy_bytes((uint8_t *)handshake + places[field].offset, value, handshake->length[field]);
}

static uint32_t write_fields(const struct handshake *handshake, uint8_t *to)
{
	uint32_t used = 0;

	for (unsigned tag = FIELD_TERMS; tag < FIELDS; tag++) {
		struct field_header header = { (uint16_t)tag, handshake->length[tag] };

		if (header.length == 0)
			continue;
		memcpy(to + used, &header, sizeof(header));
		used += sizeof(header);
		memcpy(to + used, (const uint8_t *)handshake + places[tag].offset, header.length);
		used += header.length;
	}
	return used;
}

bool handshake_send(struct link *link, const struct handshake *handshake, uint32_t filler)
{
	static uint8_t zeros[EAGER_MAX];
	uint8_t head[HEAD_MAX] = { 0 };
	struct wire_header header = {
		.type = (uint8_t)handshake->type,
		.flags = WIRE_INLINE,
		.payload_len = write_fields(handshake, head + sizeof(header)),
	};
	uint32_t head_len = sizeof(header) + align8(header.payload_len);

	if (filler > 0) {
		/* The head is full size too. The zeros that pad it read as empty fields. */
		head_len = HEAD_MAX;
		header.payload_len = HEAD_MAX - sizeof(header);
	}
	memcpy(head, &header, sizeof(header));
	if (!link_reserve(link, head_len, filler))
		return false;
	memcpy(link->tx, head, head_len);
	link->tx += head_len;
	if (filler > 0) {
		struct iovec iov = { zeros, filler };
		struct vector body = { .iov = &iov, .length = filler };

		link->transport->attach(link, &body, 0, filler, NULL);
	}
	return true;
}

bool handshake_read(const struct message *message, struct handshake *handshake)
{
	const uint8_t *at = message->payload;
	uint32_t left = message->header->payload_len;

	*handshake = (struct handshake){ .type = message->header->type };
	if (!(message->header->flags & WIRE_INLINE))
		return left == 0;
	while (left >= sizeof(struct field_header)) {
		struct field_header header;

		memcpy(&header, at, sizeof(header));
		at += sizeof(header);
		left -= sizeof(header);
		if (header.length > left)
			return false;
		if (header.tag >= FIELD_TERMS && header.tag < FIELDS)
			handshake_put(handshake, header.tag, at, header.length);
		at += header.length;
		left -= header.length;
	}
	return true;
}

int terms_agree(const struct terms *client, const struct terms *server, struct terms *agreed)
{
	uint16_t version = MIN(client->version_max, server->version_max);

	if (version < MAX(client->version_min, server->version_min))
		return fail(-EPROTONOSUPPORT,
			    "the client speaks wire versions %u to %u and the server %u to %u; "
			    "upgrade the older one",
			    client->version_min, client->version_max, server->version_min,
			    server->version_max);
	if (client->slots == 0 || client->eager_bytes < EAGER_MIN)
		return fail(-EPROTO,
			    "the client offers %u slots and an eager size of %u, and the server "
			    "needs at least 1 and %u",
			    client->slots, client->eager_bytes, EAGER_MIN);
	if (client->features & FEATURE_PAYLOAD_SUMS)
		return fail(-EPROTONOSUPPORT,
			    "the channel asks for the checksum of Gyre 0.1, which this server has "
			    "replaced; upgrade the client, or turn its checksum off");
	if (server->features & ~client->features & FEATURE_KEY)
		return fail(-EACCES, "the server wants a key, and the channel has none");
	if (client->features & ~server->features & FEATURE_KEY)
		return fail(-EACCES, "the channel wants a key proved, and the server has none");

	*agreed = (struct terms){
		.version_min = version,
		.version_max = version,
		.features = client->features & server->features,
		.slots = MIN(client->slots, server->slots),
		.eager_bytes = MIN(client->eager_bytes, server->eager_bytes),
		.max_payload = MIN(client->max_payload, server->max_payload),
		.segments = MIN(client->segments, server->segments),
	};
	return 0;
}

bool terms_honour(const struct terms *offered, const struct terms *agreed)
{
	return agreed->version_max >= offered->version_min &&
	       agreed->version_max <= offered->version_max &&
	       agreed->features == offered->features && agreed->slots > 0 &&
	       agreed->slots <= offered->slots && agreed->eager_bytes >= EAGER_MIN &&
	       agreed->eager_bytes <= offered->eager_bytes &&
	       agreed->max_payload <= offered->max_payload && agreed->segments <= offered->segments;
}

/* Keyed BLAKE2b is a message authentication code. */
struct proof proof_make(const struct transcript *transcript, enum claim claim, const void *secret,
			size_t length)
{
	uint8_t text[1 + sizeof(*transcript)] = { (uint8_t)claim };
	struct proof proof;

	memcpy(text + 1, transcript, sizeof(*transcript));
	crypto_generichash(proof.bytes, sizeof(proof.bytes), text, sizeof(text), secret, length);
	return proof;
}

bool proof_holds(const struct proof *proof, const struct transcript *transcript, enum claim claim,
		 const void *secret, size_t length)
{
	struct proof right = proof_make(transcript, claim, secret, length);

	return crypto_verify_32(proof->bytes, right.bytes) == 0;
}

struct secret nonce_derive(const struct secret *seed, uint64_t serial)
{
	struct secret nonce;

	crypto_generichash(nonce.bytes, sizeof(nonce.bytes), (const uint8_t *)&serial,
			   sizeof(serial), seed->bytes, sizeof(seed->bytes));
	return nonce;
}
