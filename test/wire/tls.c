/* SPDX-License-Identifier: BSD-3-Clause */

/* A peer's end of the TLS handshake: the PSK, the flights, the binding and the secrets. */
#include "tls.h"

#include <arpa/inet.h>

#include <openssl/core_names.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>

#include "message.h"

#define TYPE_TLS      31U
#define INLINE        1U
#define LAST_PART     64U
#define PART_BYTES    100U /* so that a flight has several parts */
#define HASH_BYTES    32U
#define BINDING_BYTES 80U
#define RUNTIME_AT    64U

struct handshake {
	struct stage *stage;
	struct peer *peer;
	SSL *ssl;
	struct bytes psk, identity;
};

static struct bytes derive(const char *purpose, const char *name)
{
	const char *input = text("gyre %s %s", purpose, name);
	struct bytes hash = bytes_new(HASH_BYTES);

	CHECK(HMAC(EVP_sha256(), SCENE_KEY, sizeof(SCENE_KEY) - 1, (const uint8_t *)input,
		   strlen(input), hash.data, NULL));
	return hash;
}

static struct bytes identity_of(const char *name)
{
	struct bytes identity = bytes_new(HASH_BYTES + (uint32_t)strlen(name));

	stpcpy(mempcpy(identity.data, derive("fingerprint", name).data, HASH_BYTES), name);
	return identity;
}

static struct bytes blake2b(struct bytes key, struct bytes input)
{
	struct bytes hash = bytes_new(HASH_BYTES);
	size_t size = HASH_BYTES;
	const OSSL_PARAM params[] = { OSSL_PARAM_size_t(OSSL_MAC_PARAM_SIZE, &size),
				      OSSL_PARAM_END };

	CHECK(EVP_Q_mac(NULL, "BLAKE2BMAC", NULL, NULL, params, key.data, key.length, input.data,
			input.length, hash.data, HASH_BYTES, NULL));
	return hash;
}

/* Both ends send the same bytes up to RUNTIME_AT. The peer's own runtime is named by zeros. */
static struct bytes binding_of(const struct stage *stage, const struct side *side, bool sealed)
{
	struct bytes binding = bytes_new(BINDING_BYTES);
	struct bytes key = blake2b(stage->request, side->latest[TO_SERVER]);

	memcpy(binding.data, blake2b(key, side->latest[TO_CLIENT]).data, HASH_BYTES);
	binding.data[32] = sealed;
	if (!testing("shm")) {
		const char *host = strrchr(side->address, '/') + 1;

		put(binding.data + 46, 2, htons(port_of(side->address)));
		CHECK(inet_pton(AF_INET6, text("::ffff:%.*s", (int)strcspn(host, ":"), host),
				binding.data + 48));
	}
	return binding;
}

static int make_session(SSL *ssl, SSL_SESSION **session)
{
	const struct handshake *self = SSL_get_app_data(ssl);

	*session = SSL_SESSION_new();
	return SSL_SESSION_set_protocol_version(*session, TLS1_3_VERSION) &&
	       SSL_SESSION_set_cipher(*session, SSL_CIPHER_find(ssl, (uint8_t[]){ 0x13, 0x01 })) &&
	       SSL_SESSION_set1_master_key(*session, self->psk.data, self->psk.length);
}

static int offer_psk(SSL *ssl, const EVP_MD *hash, const uint8_t **identity, size_t *length,
		     SSL_SESSION **session)
{
	const struct handshake *self = SSL_get_app_data(ssl);

	*identity = self->identity.data;
	*length = self->identity.length;
	return make_session(ssl, session);
}

static int find_psk(SSL *ssl, const uint8_t *identity, size_t length, SSL_SESSION **session)
{
	const struct handshake *self = SSL_get_app_data(ssl);

	CHECK_EQ(length, self->identity.length);
	CHECK_OK(memcmp(identity, self->identity.data, length));
	return make_session(ssl, session);
}

static void free_ssl(void *ssl)
{
	SSL_free(ssl);
}

static void begin_tls(struct handshake *self)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());
	SSL *ssl = self->ssl = SSL_new(context);

	SSL_CTX_free(context);
	defer(free_ssl, ssl);
	CHECK(SSL_set_min_proto_version(ssl, TLS1_3_VERSION) && SSL_set_num_tickets(ssl, 0) &&
	      SSL_set_ciphersuites(ssl, "TLS_AES_128_GCM_SHA256") && SSL_set_app_data(ssl, self));
	SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	SSL_set_psk_use_session_callback(ssl, offer_psk);
	SSL_set_psk_find_session_callback(ssl, find_psk);
}

static void send_flight(const struct handshake *self)
{
	BIO *flight = SSL_get_wbio(self->ssl);

	do {
		uint8_t *head = scratch(HEAD_BYTES);
		int length = BIO_read(flight, head + HEADER_BYTES, PART_BYTES);

		CHECK_GE(length, 1);
		head[0] = TYPE_TLS;
		head[FLAGS_AT] = INLINE | (BIO_eof(flight) ? LAST_PART : 0);
		put(head + PAYLOAD_LEN_AT, 4, (uint32_t)length);
		self->peer->framing->send(
			self->peer,
			(struct frame){ { head, HEADER_BYTES + ALIGNED((uint32_t)length, 8) },
					bytes_new(0) });
	} while (!BIO_eof(flight));
}

static void receive_flight(const struct handshake *self)
{
	const uint8_t *head;

	do {
		head = stage_receive(self->stage, !self->peer->outward).head.data;
		CHECK_EQ(head[0], TYPE_TLS);
		CHECK_EQ(head[FLAGS_AT] & ~LAST_PART, INLINE);
		BIO_write(SSL_get_rbio(self->ssl), head + HEADER_BYTES,
			  (int)get(head + PAYLOAD_LEN_AT, 4));
	} while (!(head[FLAGS_AT] & LAST_PART));
}

static void send_binding(const struct handshake *self, struct bytes binding)
{
	CHECK_EQ(SSL_write(self->ssl, binding.data, BINDING_BYTES), BINDING_BYTES);
	send_flight(self);
}

static void check_binding(const struct handshake *self, struct bytes binding)
{
	uint8_t theirs[BINDING_BYTES + 1];

	CHECK_EQ(SSL_read(self->ssl, theirs, sizeof(theirs)), BINDING_BYTES);
	for (unsigned at = 0; at < RUNTIME_AT; at += 8)
		CHECK_EQ(get(theirs + at, 8), get(binding.data + at, 8));
}

static void act_as_client(const struct handshake *self, struct bytes binding)
{
	CHECK_EQ(SSL_get_error(self->ssl, SSL_connect(self->ssl)), SSL_ERROR_WANT_READ);
	send_flight(self);
	receive_flight(self);
	CHECK_EQ(SSL_connect(self->ssl), 1);
	send_binding(self, binding);
	receive_flight(self);
	check_binding(self, binding);
}

static void act_as_server(const struct handshake *self, struct bytes binding)
{
	receive_flight(self);
	CHECK_EQ(SSL_get_error(self->ssl, SSL_accept(self->ssl)), SSL_ERROR_WANT_READ);
	send_flight(self);
	receive_flight(self);
	CHECK_EQ(SSL_accept(self->ssl), 1);
	check_binding(self, binding);
	send_binding(self, binding);
}

static void secure(struct stage *stage, const struct side *side, const char *name, bool sealed)
{
	static const char label[] = "EXPORTER-gyre-frames";
	struct peer *peer = side->peer;
	struct handshake self = { stage, peer, NULL, derive("psk", name), identity_of(name) };

	begin_tls(&self);
	(peer->outward == TO_SERVER ? act_as_client
				    : act_as_server)(&self, binding_of(stage, side, sealed));
	CHECK(SSL_session_reused(self.ssl));
	for (unsigned way = TO_SERVER; way <= TO_CLIENT; way++)
		CHECK_EQ(SSL_export_keying_material(self.ssl, peer->secrets[way], SECRET_BYTES,
						    label, strlen(label),
						    (uint8_t[]){ (uint8_t)way, 0 }, 2, true),
			 1);
	peer->sealed = sealed;
}

void shakes_hands_with_key(struct stage *stage, const char *name, bool sealed)
{
	connects(stage);
	passes(stage, TO_SERVER, "HELLO");
	passes(stage, TO_CLIENT, "CHALLENGE");
	for (const struct side *side = stage->from; side < stage->from + 2; side++) {
		if (side->peer)
			secure(stage, side, name, sealed && !testing("shm"));
	}
	passes(stage, TO_SERVER, "PROOF");
	passes(stage, TO_CLIENT, "WELCOME");
}
