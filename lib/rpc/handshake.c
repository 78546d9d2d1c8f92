/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing and reading the handshake's messages, agreeing on terms, and proving a session. */
#include "rpc/handshake.h"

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
	[FIELD_CONDUIT] = { PLACE(conduit) },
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

uint32_t handshake_write(const struct handshake *handshake, bool full_size, uint8_t *head)
{
	struct wire_header header = { .type = (uint8_t)handshake->type, .flags = WIRE_INLINE };

	memset(head, 0, HEAD_MAX);
	header.payload_len = write_fields(handshake, head + sizeof(header));
	if (full_size) /* the zeros that pad it read as empty fields */
		header.payload_len = HEAD_MAX - sizeof(header);
	memcpy(head, &header, sizeof(header));
	return sizeof(header) + align8(header.payload_len);
}

bool handshake_send(struct link *link, const struct handshake *handshake, uint32_t filler)
{
	static uint8_t zeros[EAGER_MAX];
	uint8_t head[HEAD_MAX];
	uint32_t head_len = handshake_write(handshake, filler > 0, head);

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
		return fail(-EACCES,
			    "the server wants a key or a certificate, and the channel has none");
	if (client->features & ~server->features & FEATURE_KEY)
		return fail(-EACCES,
			    "the channel has a key or a certificate, and the server has none");
	if (server->features & ~client->features & FEATURE_TLS)
		return fail(
			-EPROTONOSUPPORT,
			"the client has a key and runs Gyre 0.1, whose handshake this server has "
			"replaced with TLS; upgrade the client");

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
	       (agreed->features | (offered->features & FEATURE_UNSEALED)) == offered->features &&
	       agreed->slots > 0 && agreed->slots <= offered->slots &&
	       agreed->eager_bytes >= EAGER_MIN && agreed->eager_bytes <= offered->eager_bytes &&
	       agreed->max_payload <= offered->max_payload && agreed->segments <= offered->segments;
}

int proof_make(const struct transcript *transcript, const struct secret *token,
	       struct digest *proof)
{
	uint8_t text[1 + sizeof(*transcript)] = { 3 }; /* Gyre 0.1 had two other kinds of proof */

	memcpy(text + 1, transcript, sizeof(*transcript));
	return crypto_mac(proof, sizeof(*proof), token, sizeof(*token), text, sizeof(text));
}

int nonce_derive(const struct secret *seed, uint64_t serial, struct secret *nonce)
{
	return crypto_mac(nonce, sizeof(*nonce), seed, sizeof(*seed), &serial, sizeof(serial));
}

/* The heads are bound as they went, and so with any fields that this end does not know. */
int handshake_begin_tls(struct link *link, struct iovec hello, struct iovec challenge,
			struct securing_opts opts)
{
	struct digest first;
	int error = crypto_mac(&first, sizeof(first), link->request, CONNECT_BYTES, hello.iov_base,
			       hello.iov_len)
			    ?: crypto_mac(&opts.transcript, sizeof(opts.transcript), &first,
					  sizeof(first), challenge.iov_base, challenge.iov_len);

	return error ?: securing_begin(link, &opts);
}

void handshake_send_tls(struct link *link)
{
	for (struct iovec rest; (rest = securing_unsent(link)).iov_len > 0;) {
		struct vector part = { .iov = &rest, .length = (uint32_t)rest.iov_len };
		struct wire_header header = {
			.type = MSG_TLS,
			.flags = WIRE_INLINE | (part.length <= WIRE_PART_MAX ? WIRE_LAST : 0),
			.payload_len = MIN(part.length, WIRE_PART_MAX),
		};

		if (!link_reserve(link, wire_part_len(&header), 0))
			return;
		link->tx += wire_write_part(link->tx, header, NULL, &part, 0);
		securing_note_sent(link, header.payload_len);
	}
}

bool handshake_take_tls(struct link *link, const struct frame *frame)
{
	struct message message;

	if (frame->head_len == 0 || frame->head[0] != MSG_TLS)
		return false;
	for (size_t offset = 0; offset < frame->head_len;) {
		if (!wire_read(frame, &offset, &message) || message.header->type != MSG_TLS ||
		    !(message.header->flags & WIRE_INLINE) ||
		    !securing_receive(link, message.payload, message.header->payload_len,
				      message.header->flags & WIRE_LAST)) {
			wire_violation(link,
				       "a part of the TLS handshake is malformed or out of turn");
			break;
		}
	}
	return true;
}
