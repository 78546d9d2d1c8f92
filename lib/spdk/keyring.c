/* SPDX-License-Identifier: BSD-3-Clause */

#include "keyring.h"

#include <spdk/keyring.h>

#define explain(cause, error, ...) (snprintf(cause, MODULE_CAUSE_MAX, __VA_ARGS__), (error))

static int read_key(const char *name, uint8_t bytes[GYRE_KEY_BYTES], char *cause)
{
	struct spdk_key *key = spdk_keyring_get_key(name);

	if (!key)
		return explain(cause, -ENOKEY,
			       "SPDK's keyring has no key \"%s\"; add it with keyring_file_add_key",
			       name);

	int length = spdk_key_get_key(key, bytes, GYRE_KEY_BYTES);

	spdk_keyring_put_key(key);
	if (length != GYRE_KEY_BYTES)
		return explain(
			cause, -EINVAL,
			"the key \"%s\" cannot be read, or has not exactly %u bytes; make one "
			"with gyre-keygen",
			name, GYRE_KEY_BYTES);
	return 0;
}

int module_credentials_create(const struct keyring_key *keys, size_t count,
			      const struct certificate_opts *files,
			      struct gyre_credentials **credentials, char cause[MODULE_CAUSE_MAX])
{
	struct gyre_key *list = calloc(count + 1, sizeof(*list));
	uint8_t(*secrets)[GYRE_KEY_BYTES] = calloc(count + 1, sizeof(*secrets));
	int error = list && secrets ? 0 : explain(cause, -ENOMEM, "out of memory");
	struct gyre_credentials_opts opts;

	for (size_t i = 0; i < count && !error; i++) {
		list[i] = (struct gyre_key){ .name = keys[i].identity, .bytes = secrets[i] };
		error = read_key(keys[i].key, secrets[i], cause);
	}
	gyre_credentials_opts_init(&opts, sizeof(opts));
	opts.keys = list;
	opts.key_count = count;
	opts.certificate_file = files->certificate;
	opts.private_key_file = files->private_key;
	opts.authority_file = files->authority;
	opts.server_name = files->server_name;
	if (!error && (error = gyre_credentials_create(&opts, credentials)) != 0)
		snprintf(cause, MODULE_CAUSE_MAX, "%s", gyre_last_error());
	if (secrets)
		explicit_bzero(secrets, count * sizeof(*secrets));
	free(secrets);
	free(list);
	return error;
}

static void write_if_set(struct spdk_json_write_ctx *json, const char *name, const char *value)
{
	if (value)
		spdk_json_write_named_string(json, name, value);
}

void keyring_key_write(const struct keyring_key *key, struct spdk_json_write_ctx *json)
{
	write_if_set(json, "key", key->key);
	write_if_set(json, "identity", key->identity);
}

void certificate_opts_write(const struct certificate_opts *files, struct spdk_json_write_ctx *json)
{
	write_if_set(json, "certificate", files->certificate);
	write_if_set(json, "private_key", files->private_key);
	write_if_set(json, "authority", files->authority);
	write_if_set(json, "server_name", files->server_name);
}

void keyring_key_free(const struct keyring_key *key)
{
	free(key->key);
	free(key->identity);
}

void certificate_opts_free(const struct certificate_opts *files)
{
	free(files->certificate);
	free(files->private_key);
	free(files->authority);
	free(files->server_name);
}
