/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What the two sides say before a link carries calls.
 *
 *   connect request   which shard, and which session
 *   HELLO             the client's versions, features and limits
 *   CHALLENGE         the terms, and its run                       a full-size frame
 *   TLS               with credentials: two flights each way, which bind all of the above
 *   PROOF             the client's greeting, and its proof of its session   a full-size frame
 *   WELCOME           the session
 */
#pragma once

#include <gyre/server.h>

#include "rpc/wire.h"
#include "transport/secure/securing.h"

#define CONNECT_MAGIC 0x45525947U /* "GYRE" */
#define SECRET_BYTES  16U

#define SESSION_TIMEOUT_DEFAULT_NS (60 * GYRE_SEC)

struct secret {
	uint8_t bytes[SECRET_BYTES];
};

struct connect_request {
	uint32_t magic;
	uint16_t slots;
	int16_t shard; /* that the application asked for, or -1 */
	/* The shard that had the session, or -1, and the run of the server that it belonged to. */
	int16_t home;
	uint16_t checked; /* 1 if the link's frames are to be checked */
	uint32_t sum; /* then: the CRC32C of all that follows the magic, taken while this is 0 */
	uint64_t incarnation;
	struct secret channel; /* the same for all of a channel's links and sessions */
	uint8_t spare[8];
};

static_assert(sizeof(struct connect_request) == CONNECT_BYTES, "it is part of the protocol");

/* Asks for checked frames. Every other field must have been set. */
void connect_request_ask_for_checks(struct connect_request *request);

/* Fails with -EBADMSG if the request is damaged, and with -EPROTO if it is no Gyre client's. */
int connect_request_verify(const struct connect_request *request);

enum feature {
	FEATURE_PAYLOAD_SUMS = 1 << 0, /* retired, and refused: it left the headers unchecked */
	FEATURE_KEY = 1 << 1,          /* it has credentials */
	FEATURE_TLS = 1 << 2,          /* it proves them by TLS, as Gyre 0.1 did not */
	FEATURE_UNSEALED = 1 << 3,     /* it would do without sealing */
};

static inline uint32_t features_for(const struct gyre_credentials *credentials,
				    const struct gyre_link_opts *opts)
{
	if (!credentials)
		return 0;
	return FEATURE_KEY | FEATURE_TLS | (opts->unsealed ? FEATURE_UNSEALED : 0);
}

/* What a session runs on. A client offers them, and the server answers with those that hold. */
struct terms {
	uint16_t version_min;
	uint16_t version_max;
	uint32_t features;
	uint32_t slots;
	uint32_t eager_bytes;
	uint32_t max_payload;
	uint32_t segments; /* of memory that one call may expose */
};

enum session_flag {
	SESSION_RESUMED = 1 << 0,
	SESSION_ORPHANS = 1 << 1,    /* handlers of this channel's earlier sessions still run */
	SESSION_GONE = 1 << 2,       /* in a refusal: the session to resume does not exist */
	SESSION_STRAGGLERS = 1 << 3, /* handlers still run on a shard whose drain ran out of time */
	SESSION_RANGES = 1 << 4,     /* in a PROOF: the client stops at the end that a WANT names */
	SESSION_CONDUIT = 1 << 5,    /* in a WELCOME, after FIELD_CONDUIT: this link can have one */
};

struct method_set {
	uint8_t bits[GYRE_METHODS / 8];
};

static inline bool method_set_has(const struct method_set *set, uint32_t method)
{
	return set->bits[method / 8] & (1U << method % 8);
}

static inline void method_set_add(struct method_set *set, uint32_t method)
{
	set->bits[method / 8] |= 1U << method % 8;
}

/* Each method's class, in two bits. */
struct method_classes {
	uint8_t bits[GYRE_METHODS / 4];
};

static_assert(GYRE_CLASSES == 4, "a class fits two bits");

static inline unsigned method_class(const struct method_classes *classes, uint32_t method)
{
	return classes->bits[method / 4] >> method % 4 * 2 & 3;
}

/*
 * Beyond its depth and its slots, a session has one more for each class but the first. So calls
 * that wait for a higher class cannot keep that from being called.
 */
#define SPARE_SLOTS (GYRE_CLASSES - 1)

/* Each is a tag, a length and a value on the wire. The numbers are part of the protocol. */
enum field {
	FIELD_TERMS = 1,
	FIELD_NONCE,
	FIELD_SESSION_PROOF = 4, /* 3 is retired */
	FIELD_EPOCH,
	FIELD_GREETING,
	FIELD_TOKEN,
	FIELD_SHARD,
	FIELD_INCARNATION,
	FIELD_FLAGS,
	FIELD_IDEMPOTENT,
	FIELD_ERROR,
	FIELD_TEXT,
	FIELD_PLACE,
	FIELD_SESSION_TIMEOUT,
	FIELD_CLASSES,
	FIELD_CHAINED,
	FIELD_CONDUIT,
	FIELDS,
};

/* Any handshake message. A field that is absent has length 0, and reads as zeros. */
struct handshake {
	enum message_type type;
	uint16_t length[FIELDS];
	struct terms terms;
	struct secret nonce;
	struct digest session_proof;
	uint64_t epoch; /* rises with each PROOF of a channel, so that a late one loses */
	uint8_t greeting[GYRE_GREETING_MAX];
	struct secret token; /* whoever knows it owns the session */
	uint32_t shard;
	uint64_t incarnation;
	uint32_t flags;
	struct method_set idempotent;
	int32_t error;
	char text[256];
	uint64_t place; /* a server that gives it, even as 0, takes INQUIRY */
	uint64_t session_timeout_ns;
	struct method_classes classes; /* a server that gives them has spare slots */
	struct method_set chained;
	uint8_t conduit; /* in a PROOF: 1 if the client can give this link one */
};

/* Sets a field; the second from a variable. */
void handshake_put(struct handshake *handshake, enum field field, const void *value, size_t length);
#define HANDSHAKE_PUT(handshake, field, value)                                                     \
	handshake_put(handshake, field, &(value), sizeof(value))

/* Writes the head that handshake_send() would send, into HEAD_MAX bytes, and returns its length. */
uint32_t handshake_write(const struct handshake *handshake, bool full_size, uint8_t *head);

/* Sends it, with `filler` bytes of body. False if the link is full. */
bool handshake_send(struct link *link, const struct handshake *handshake, uint32_t filler);

/* Reads a message's fields, and skips those it does not know. False if they are malformed. */
bool handshake_read(const struct message *message, struct handshake *handshake);

/* Agrees on terms, or fails and names both sides' values. */
int terms_agree(const struct terms *client, const struct terms *server, struct terms *agreed);

/* Whether the server's answer keeps within the client's offer. */
bool terms_honour(const struct terms *offered, const struct terms *agreed);

/* What makes one handshake unlike any other. */
struct transcript {
	struct connect_request request;
	struct secret client_nonce;
	struct secret server_nonce;
};

/* Each of these fails only with -ENOMEM. */

/* Shows knowledge of a session's token, for this handshake alone. */
int proof_make(const struct transcript *transcript, const struct secret *token,
	       struct digest *proof);

/* The nonce that a secret yields for a serial number. */
int nonce_derive(const struct secret *seed, uint64_t serial, struct secret *nonce);

/*
 * Begins TLS on a link, bound to its connect request and to the heads of its HELLO and its
 * CHALLENGE. `opts` is complete but for the transcript.
 */
int handshake_begin_tls(struct link *link, struct iovec hello, struct iovec challenge,
			struct securing_opts opts);

/* In a link's pump: sends what fits of this end's flight, if one is due. */
void handshake_send_tls(struct link *link);

/* Takes a frame of TLS messages, and returns true; or does nothing with a frame of another kind. */
bool handshake_take_tls(struct link *link, const struct frame *frame);
