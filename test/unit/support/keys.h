/* SPDX-License-Identifier: BSD-3-Clause */

/* Keys, certificates and credentials that last as long as the test. */
#pragma once

#include "client.h"

/*
 * With GYRE_TEST_SEAL set, server_opts() and channel_opts() have a key, so any suite runs sealed.
 * Its value is their frames_per_key. This is that key, or NULL.
 */
const void *suite_key(void);
uint32_t suite_frames_per_key(void);

/* Whether the links of such a run are sealed, which those on shm:// never are. */
bool suite_is_sealed(void);

/* A key whose bytes follow from `seed`. */
struct gyre_key key_new(const char *name, uint64_t seed);

struct gyre_credentials *credentials_new(const struct gyre_credentials_opts *opts);
struct gyre_credentials *credentials_of_keys(const struct gyre_key *keys, size_t count);

/* As in KEYS(key_new("alice", 1), key_new("bob", 2)). */
#define KEYS(...)                                                                                  \
	credentials_of_keys((const struct gyre_key[]){ __VA_ARGS__ },                              \
			    COUNT_OF(((const struct gyre_key[]){ __VA_ARGS__ })))

/* The path of a file with these bytes, which only its owner can read. */
const char *file_new(const void *bytes, size_t length);

/* A certificate with its private key, and the files that hold them. */
struct certificate {
	void *x509, *key;
	const char *chain; /* PEM: itself, and those above it but the root */
	const char *file, *key_file;
};

struct certificate_spec {
	const char *common_name;
	const char *other_names;          /* as in "DNS:storage1,IP:127.0.0.1"; or NULL */
	const struct certificate *issuer; /* NULL makes it a root */
	bool is_authority;
	bool has_expired;
	size_t padding; /* bytes of a comment in it */
};

struct certificate *certificate_new(struct certificate_spec spec);
struct certificate *authority_new(const char *name);

/* `server_name` may be NULL. */
struct gyre_credentials_opts certificate_opts(const struct certificate *own,
					      const struct certificate *authority,
					      const char *server_name);
struct gyre_credentials *credentials_of_certificate(const struct certificate *own,
						    const struct certificate *authority,
						    const char *server_name);

/* server_opts() and channel_opts() with these credentials, which may be NULL, and no other key. */
struct gyre_server_opts server_opts_proving(struct gyre_credentials *credentials);
struct gyre_channel_opts channel_opts_proving(struct gyre_credentials *credentials);

struct server *server_with(struct gyre_credentials *credentials);
struct client *client_with(const struct server *server, struct gyre_credentials *credentials);

/* Its calls fail at once with -EACCES and that cause: one that waited, and one made later. */
void check_kept_out(struct client *client, const char *cause);
