/* SPDX-License-Identifier: BSD-3-Clause */

/* Credentials for the two modules, with keys from SPDK's keyring. */
#pragma once

#include <spdk/json.h>

#include <gyre/security.h>

#include "json_rpc.h"

#define KEYS_MAX         4096U /* of one JSON-RPC request */
#define MODULE_CAUSE_MAX 512

struct keyring_key {
	char *key;      /* its name in the keyring */
	char *identity; /* its name for Gyre, or NULL */
};

/* The paths of gyre_credentials_opts. Any may be NULL. */
struct certificate_opts {
	char *certificate;
	char *private_key;
	char *authority;
	char *server_name;
};

/* Entries of a decoder's table, for a struct with a member `files` of that type. */
#define CERTIFICATE_PARAMETER(type, member)                                                        \
	{                                                                                          \
#member, offsetof(type, files.member), spdk_json_decode_string, true               \
	}
#define CERTIFICATE_PARAMETERS(type)                                                               \
	CERTIFICATE_PARAMETER(type, certificate), CERTIFICATE_PARAMETER(type, private_key),        \
		CERTIFICATE_PARAMETER(type, authority)

/* Reads the keys and the files. An error comes with a sentence in `cause`. */
int module_credentials_create(const struct keyring_key *keys, size_t count,
			      const struct certificate_opts *files,
			      struct gyre_credentials **credentials, char cause[MODULE_CAUSE_MAX]);

/* These write the members that are set, as named values. */
void keyring_key_write(const struct keyring_key *key, struct spdk_json_write_ctx *json);
void certificate_opts_write(const struct certificate_opts *files, struct spdk_json_write_ctx *json);

void keyring_key_free(const struct keyring_key *key);
void certificate_opts_free(const struct certificate_opts *files);
