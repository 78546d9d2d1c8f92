/* SPDX-License-Identifier: BSD-3-Clause */

/* One end of a TLS 1.3 handshake, by OpenSSL. */
#include "transport/secure/tls.h"

#include <pthread.h>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#define SUITE_NAME     "TLS_AES_128_GCM_SHA256"
#define SUITE_CODE     ((const uint8_t[]){ 0x13, 0x01 })
#define EXPORTER_LABEL "EXPORTER-gyre-frames"

static struct tls *tls_of(const SSL *ssl)
{
	return SSL_get_app_data(ssl);
}

/* OpenSSL takes an external key in the form of a session. */
static SSL_SESSION *session_for(SSL *ssl, const struct named_key *key)
{
	SSL_SESSION *session = SSL_SESSION_new();

	if (session && SSL_SESSION_set1_master_key(session, key->psk, sizeof(key->psk)) &&
	    SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, SUITE_CODE)) &&
	    SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
		return session;
	SSL_SESSION_free(session);
	tls_of(ssl)->refusal = fail(-ENOMEM, "cannot allocate a handshake");
	return NULL;
}

/* A key's identity in TLS is its fingerprint and then its name. They lie so in memory. */
static_assert(offsetof(struct client_identity, name) ==
		      offsetof(struct client_identity, warrant) + sizeof(struct fingerprint),
	      "the name follows the fingerprint");

static int offer_key(SSL *ssl, const EVP_MD *hash, const uint8_t **id, size_t *id_len,
		     SSL_SESSION **session)
{
	const struct gyre_credentials *credentials = tls_of(ssl)->credentials;

	*id = (const uint8_t *)&credentials->own + offsetof(struct client_identity, warrant);
	*id_len = sizeof(credentials->own.warrant) + strlen(credentials->own.name);
	*session = session_for(ssl, credentials_find_key(credentials, &credentials->own));
	return *session != NULL;
}

static int explain_unknown_key(const struct gyre_credentials *credentials, const char *name)
{
	bool knows_name = credentials_have_name(credentials, name);

	if (credentials->key_count == 0 && credentials->certificate)
		return fail(-EACCES, "it wants a certificate, and the channel has a key");
	if (knows_name && *name)
		return fail(-EACCES, "the key of \"%s\" is wrong; give both sides the same one",
			    name);
	if (knows_name)
		return fail(-EACCES, "the key is wrong; give both sides the same one");
	if (*name)
		return fail(-EACCES, "it knows no key named \"%s\"; check the identity", name);
	return fail(-EACCES, "it knows no key without a name; give the key's identity too");
}

/* OpenSSL takes the first key that is found, and ends the handshake unless the client proves it. */
static int find_key(SSL *ssl, const uint8_t *id, size_t id_len, SSL_SESSION **session)
{
	struct tls *tls = tls_of(ssl);
	struct client_identity claimed = { .kind = PROVED_KEY };
	const size_t name_at = sizeof(claimed.warrant);

	if (id_len < name_at || !identity_set_name(&claimed, id + name_at, id_len - name_at)) {
		tls->refusal = fail(-EBADMSG, "the name of the client's key is malformed");
		return 0;
	}
	memcpy(&claimed.warrant, id, name_at);

	const struct named_key *key = credentials_find_key(tls->credentials, &claimed);

	if (!key) {
		tls->refusal = explain_unknown_key(tls->credentials, claimed.name);
		return 0;
	}
	tls->client = key->identity;
	*session = session_for(ssl, key);
	return *session != NULL;
}

/* A server without a certificate would fail too, but not say why. */
static int check_hello(SSL *ssl, int *alert, void *unused)
{
	struct tls *tls = tls_of(ssl);

	if (tls->credentials->certificate ||
	    SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_psk, &(const uint8_t *){ NULL },
				      &(size_t){ 0 }))
		return SSL_CLIENT_HELLO_SUCCESS;
	tls->refusal = fail(-EACCES, "it wants a key, and the channel has a certificate");
	*alert = SSL_AD_HANDSHAKE_FAILURE;
	return SSL_CLIENT_HELLO_ERROR;
}

/* It has no certificate and trusts none. Each handshake brings its own. */
static SSL_CTX *make_context(void)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());

	if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
	    !SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) ||
	    !SSL_CTX_set_ciphersuites(context, SUITE_NAME) ||
	    !SSL_CTX_set_num_tickets(context, 0) || !SSL_CTX_set_max_early_data(context, 0) ||
	    !SSL_CTX_set_recv_max_early_data(context, 0)) {
		SSL_CTX_free(context);
		return NULL;
	}
	/* The system's configuration could have allowed a key without a fresh key exchange. */
	SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
	SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
#ifdef SSL_OP_NO_RX_CERTIFICATE_COMPRESSION
	/* OpenSSL 3.2 and later would unpack a stranger's certificates beyond a flight's limit. */
	SSL_CTX_set_options(context, SSL_OP_NO_RX_CERTIFICATE_COMPRESSION |
					     SSL_OP_NO_TX_CERTIFICATE_COMPRESSION);
#endif
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
	SSL_CTX_set_client_hello_cb(context, check_hello, NULL);
	return context;
}

static SSL *new_ssl(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static SSL_CTX *shared;

	pthread_mutex_lock(&lock);

	SSL_CTX *context = shared = shared ?: make_context();

	pthread_mutex_unlock(&lock);
	return context ? SSL_new(context) : NULL;
}

static const char *server_name(const struct tls *tls)
{
	return tls->credentials->server_name ?: tls->host;
}

static bool use_certificate(struct tls *tls)
{
	const struct gyre_credentials *credentials = tls->credentials;
	X509_VERIFY_PARAM *rules = SSL_get0_param(tls->ssl);

	/* An authority need not be a root. A common name is a client's, and names no server. */
	X509_VERIFY_PARAM_set_flags(rules, X509_V_FLAG_PARTIAL_CHAIN);
	X509_VERIFY_PARAM_set_hostflags(rules, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
						       X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	return SSL_use_cert_and_key(tls->ssl, credentials->certificate, credentials->private_key,
				    credentials->intermediates, 1) &&
	       SSL_set1_verify_cert_store(tls->ssl, credentials->store) &&
	       (tls->is_server || X509_VERIFY_PARAM_set1_ip_asc(rules, server_name(tls)) ||
		X509_VERIFY_PARAM_set1_host(rules, server_name(tls), 0));
}

static int begin(struct tls *tls)
{
	static const uint8_t scope[] = "gyre"; /* a server that verifies its peers must name one */
	SSL *ssl = tls->ssl = new_ssl();

	if (ssl)
		SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	if (!ssl || !SSL_get_rbio(ssl) || !SSL_get_wbio(ssl) || !SSL_set_app_data(ssl, tls) ||
	    (tls->is_server && !SSL_set_session_id_context(ssl, scope, sizeof(scope))))
		return crypto_fail(-ENOMEM, "cannot begin a TLS handshake");
	if (tls->credentials->certificate && !use_certificate(tls))
		return crypto_fail(-EACCES, "the %s's own certificate cannot be used",
				   tls->is_server ? "server" : "channel");
	if (tls->is_server) {
		SSL_set_psk_find_session_callback(ssl, find_key);
		SSL_set_accept_state(ssl);
	} else {
		if (!tls->credentials->certificate)
			SSL_set_psk_use_session_callback(ssl, offer_key);
		SSL_set_connect_state(ssl);
	}
	return 0;
}

static int explain_failure(const struct tls *tls)
{
	const char *peer = tls->is_server ? "client" : "server";
	long verdict = SSL_get_verify_result(tls->ssl);

	if (tls->refusal)
		return tls->refusal;
	if (verdict == X509_V_OK)
		return crypto_fail(-EBADMSG, "the TLS handshake failed");
	if (!tls->credentials->certificate)
		return fail(-EACCES, "the %s did not prove the key", peer);
	if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH)
		return fail(
			-EACCES,
			"the server's certificate lacks the name \"%s\"; give a server name that "
			"is among its subject alternative names",
			server_name(tls));
	return fail(-EACCES, "the %s's certificate is refused: %s", peer,
		    X509_verify_cert_error_string(verdict));
}

/* After the handshake: makes sure that the peer has proved something, and notes who a client is. */
static int identify_peer(struct tls *tls)
{
	const STACK_OF(X509) *chain = SSL_get0_verified_chain(tls->ssl);

	/* No session is ever kept, so only a key can have been reused. */
	if (SSL_session_reused(tls->ssl) && (!tls->is_server || tls->client.kind == PROVED_KEY))
		return 0;
	if (!tls->credentials->certificate || sk_X509_num(chain) <= 0 ||
	    SSL_get_verify_result(tls->ssl) != X509_V_OK)
		return fail(-EACCES, "the peer proved neither a key nor a certificate");
	if (!tls->is_server)
		return 0;
	tls->client = (struct client_identity){ .kind = PROVED_CERTIFICATE };
	if (!certificate_fingerprint(sk_X509_value(chain, sk_X509_num(chain) - 1),
				     &tls->client.warrant))
		return crypto_fail(-ENOMEM, "cannot tell the client's authority");
	if (!certificate_name(sk_X509_value(chain, 0), &tls->client))
		return fail(-EACCES,
			    "the client's certificate names nobody; give it one common name of at "
			    "most %u ASCII characters",
			    GYRE_IDENTITY_MAX - 1);
	return 0;
}

static int send_binding(struct tls *tls)
{
	if (SSL_write(tls->ssl, &tls->binding, sizeof(tls->binding)) != sizeof(tls->binding))
		return crypto_fail(-ENOMEM, "cannot end a TLS handshake");
	return 0;
}

/*
 * A node that is a client and a server under one key would accept itself in its peer's place (RFC
 * 9257). So a runtime reaches its own server only at the very address that it has dialled.
 */
static int check_binding(struct tls *tls)
{
	const struct tls_binding *ours = &tls->binding;
	struct tls_binding theirs;

	if (SSL_read(tls->ssl, &theirs, sizeof(theirs)) != sizeof(theirs) ||
	    memcmp(&theirs.transcript, &ours->transcript, sizeof(ours->transcript)) != 0 ||
	    theirs.sealed != ours->sealed)
		return fail(-EBADMSG, "the handshake was changed on its way");
	if (memcmp(theirs.node, ours->node, sizeof(ours->node)) == 0 &&
	    (memcmp(theirs.address, ours->address, sizeof(ours->address)) != 0 ||
	     memcmp(theirs.port, ours->port, sizeof(ours->port)) != 0))
		return fail(-EACCES,
			    "this runtime's own handshake was reflected back to it; to call "
			    "its own server, it must dial an address that it listens on");
	return 0;
}

static bool export_secret(struct tls *tls, enum direction direction, struct seal_secret *secret)
{
	const uint8_t context[] = { (uint8_t)direction, 0 /* the link's first ordered stream */ };

	return SSL_export_keying_material(tls->ssl, (uint8_t *)secret, sizeof(*secret),
					  EXPORTER_LABEL, strlen(EXPORTER_LABEL), context,
					  sizeof(context), 1) == 1;
}

static int export_seal(struct tls *tls)
{
	struct seal_secret out, in;

	if (export_secret(tls, tls->is_server ? TO_CLIENT : TO_SERVER, &out) &&
	    export_secret(tls, tls->is_server ? TO_SERVER : TO_CLIENT, &in))
		tls->seal = seal_new(&out, &in);
	explicit_bzero(&out, sizeof(out));
	explicit_bzero(&in, sizeof(in));
	return tls->seal ? 0 : crypto_fail(-ENOMEM, "cannot make a link's keys");
}

static int advance(struct tls *tls)
{
	int error = 0;

	if (!SSL_is_init_finished(tls->ssl)) {
		int result = SSL_do_handshake(tls->ssl);

		if (result != 1)
			return SSL_get_error(tls->ssl, result) == SSL_ERROR_WANT_READ
				       ? 0
				       : explain_failure(tls);
		error = identify_peer(tls);
		if (error || !tls->is_server)
			return error ?: send_binding(tls);
	}
	error = check_binding(tls);
	if (!error && tls->is_server)
		error = send_binding(tls);
	if (!error && tls->binding.sealed)
		error = export_seal(tls);
	tls->done = !error;
	return error;
}

static int take_flight(struct tls *tls, uint8_t *flight, uint32_t *length)
{
	BIO *output = SSL_get_wbio(tls->ssl);
	size_t pending = BIO_ctrl_pending(output);

	if (pending > FLIGHT_BYTES_MAX)
		return fail(-EMSGSIZE, "the certificates take %zu bytes, and may take %u", pending,
			    FLIGHT_BYTES_MAX);
	/* Each flight is whole, and so calls for an answer. That bounds the number of steps. */
	if ((pending == 0) != (tls->done && !tls->is_server))
		return fail(-EBADMSG, "a flight of the TLS handshake is out of turn, or cut short");
	if (pending > 0 && BIO_read(output, flight, (int)pending) != (int)pending)
		return crypto_fail(-EIO, "cannot take a flight of the TLS handshake");
	*length = (uint32_t)pending;
	return 0;
}

int tls_step(struct tls *tls, uint8_t *flight, uint32_t *length)
{
	int error = tls->ssl ? 0 : begin(tls);

	if (!error && *length > 0 &&
	    BIO_write(SSL_get_rbio(tls->ssl), flight, (int)*length) != (int)*length)
		error = fail(-ENOMEM, "cannot allocate a flight of the TLS handshake");
	crypto_clear_errors(); /* SSL_get_error() would take an old one for its own */
	if (!error)
		error = advance(tls) ?: take_flight(tls, flight, length);
	crypto_clear_errors();
	if (error || tls->done)
		tls_end(tls);
	return error;
}

void tls_end(struct tls *tls)
{
	SSL_free(tls->ssl);
	tls->ssl = NULL;
}
