/* SPDX-License-Identifier: BSD-3-Clause */

/* Keys and certificates, as the handshake uses them. They never change, so any thread may. */
#pragma once

#include <stdatomic.h>

#include <openssl/x509.h>

#include <gyre/security.h>

#include "env/error.h"

/* Names a key, or an authority, and gives nothing away. */
struct fingerprint {
	uint8_t bytes[32];
};

enum proof_kind {
	PROVED_NOTHING,
	PROVED_KEY,
	PROVED_CERTIFICATE,
};

/* Who a client is, and why that is believed. All zeros is one that was asked for no proof. */
struct client_identity {
	enum proof_kind kind;
	struct fingerprint warrant; /* of its key, or of the authority behind its certificate */
	char name[GYRE_IDENTITY_MAX];
};

struct named_key {
	struct client_identity identity;
	uint8_t psk[32]; /* for TLS; derived from the key and its name */
};

struct gyre_credentials {
	atomic_uint holds;
	struct named_key *keys; /* sorted by name, and then by fingerprint */
	size_t key_count;
	/* What a channel proves: the certificate, or else the key that was given first. */
	struct client_identity own;

	/* All NULL without a certificate. */
	X509 *certificate;
	STACK_OF(X509) * intermediates;
	EVP_PKEY *private_key;
	X509_STORE *store;
	struct fingerprint *authorities; /* of the certificates in `store` */
	size_t authority_count;
	char *server_name; /* or NULL */
};

/* What the `key` options stand for: up to two keys named "". `*result` is NULL if both are NULL. */
int credentials_from_keys(const void *first, const void *second, struct gyre_credentials **result);

/* Takes a hold on whichever of an option struct's `key` and `credentials` is set, if any. */
int credentials_from_opts(const void *key, struct gyre_credentials *given,
			  struct gyre_credentials **result);

/* A hold on credentials that admit nobody. It cannot fail. */
struct gyre_credentials *credentials_for_nobody(void);

/* Fails unless a channel can use them. It can use NULL. */
int credentials_check_for_channel(const struct gyre_credentials *credentials);

/* The key with the name and the warrant of `identity`, or NULL. */
const struct named_key *credentials_find_key(const struct gyre_credentials *credentials,
					     const struct client_identity *identity);
bool credentials_have_name(const struct gyre_credentials *credentials, const char *name);

/* Whether a server with these credentials, which may be NULL, stands by a client's proof. */
bool credentials_admit(const struct gyre_credentials *credentials,
		       const struct client_identity *identity);

/* Whether two clients are one, whichever key or certificate each has proved. */
static inline bool identity_is_same(const struct client_identity *a,
				    const struct client_identity *b)
{
	return (a->kind == PROVED_NOTHING) == (b->kind == PROVED_NOTHING) &&
	       strcmp(a->name, b->name) == 0;
}

/* Sets the name, if its `length` bytes are few enough and all printable. */
bool identity_set_name(struct client_identity *identity, const void *name, size_t length);

/* certificate.c: reads the three files into credentials. */
int certificate_load(struct gyre_credentials *credentials,
		     const struct gyre_credentials_opts *opts);

/* Sets the name from a certificate. False if that has none which would do. */
bool certificate_name(X509 *certificate, struct client_identity *identity);

/* Hashes only the public key, so an authority keeps its fingerprint when it is renewed. */
bool certificate_fingerprint(const X509 *certificate, struct fingerprint *fingerprint);

/* secret_file.c: opens a file, with a warning if other users can read it. */
int secret_file_open(const char *path, const char *what, FILE **file);
int secret_file_read_key(const char *path, uint8_t key[GYRE_KEY_BYTES]);
