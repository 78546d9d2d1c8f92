/* SPDX-License-Identifier: BSD-3-Clause */

/* The options for keys and certificates, which are the same in every tool. */
#ifndef APP_KEYS_H
#define APP_KEYS_H

#include <gyre/security.h>

#include <getopt.h>

/* Their values for getopt_long(), which lie past those of any tool's own. */
enum keys_option {
	KEYS_KEY_FILE = 0x4000,
	KEYS_IDENTITY,
	KEYS_CERTIFICATE,
	KEYS_PRIVATE_KEY,
	KEYS_AUTHORITY,
	KEYS_SERVER_NAME,
	KEYS_UNSEALED,
	KEYS_KEY_DIR, /* only for a server */
};

/* Entries for a table of getopt_long(). */
/* clang-format off */
#define KEYS_OPTIONS                                                                               \
	{ "key-file", required_argument, NULL, KEYS_KEY_FILE },                                    \
	{ "identity", required_argument, NULL, KEYS_IDENTITY },                                    \
	{ "certificate", required_argument, NULL, KEYS_CERTIFICATE },                              \
	{ "private-key", required_argument, NULL, KEYS_PRIVATE_KEY },                              \
	{ "authority", required_argument, NULL, KEYS_AUTHORITY },                                  \
	{ "server-name", required_argument, NULL, KEYS_SERVER_NAME },                              \
	{ "unsealed", no_argument, NULL, KEYS_UNSEALED }
#define KEYS_SERVER_OPTIONS KEYS_OPTIONS, { "key-dir", required_argument, NULL, KEYS_KEY_DIR }
/* clang-format on */

#define KEYS_USAGE                                                                                 \
	"Keys, with which TCP and RDMA traffic is encrypted:\n"                                    \
	"  --key-file FILE           32 bytes that both sides have; see gyre-keygen\n"             \
	"  --identity NAME           that key's name, the same on both sides (none)\n"             \
	"  --certificate FILE        in PEM, in place of a key; with the next two\n"               \
	"  --private-key FILE        of that certificate\n"                                        \
	"  --authority FILE          whose signature the peer's certificate needs\n"               \
	"  --server-name NAME        in the server's certificate (its address's host)\n"           \
	"  --unsealed                only authenticate, if both sides say so\n"
#define KEYS_SERVER_USAGE                                                                          \
	KEYS_USAGE "  --key-dir FOLDER          a server also admits the keys NAME.key there\n"

/* All zeros is none. The strings are the caller's. */
struct keys {
	const char *key_file;
	const char *identity;
	const char *key_dir;
	const char *certificate;
	const char *private_key;
	const char *authority;
	const char *server_name;
	bool unsealed;
};

/* Returns false if `option` is none of enum keys_option. */
bool keys_take(struct keys *keys, int option, const char *value);

#define KEYS_CAUSE_MAX 512

/* Reads the files. `*credentials` is NULL if none was given. On false, `cause` says why. */
bool keys_load(const struct keys *keys, struct gyre_credentials **credentials,
	       char cause[KEYS_CAUSE_MAX]);

/* keys_load() for a running server: a folder that has no key is a warning, and no error. */
bool keys_reload(const struct keys *keys, struct gyre_credentials **credentials,
		 char cause[KEYS_CAUSE_MAX]);

/*
 * As keys_load(), when a tool starts, before it has a runtime or takes the log. It prints any
 * warning, and exits with EXIT_USAGE after an error.
 */
struct gyre_credentials *keys_load_or_exit(const struct keys *keys);

#endif
