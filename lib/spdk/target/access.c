/* SPDX-License-Identifier: BSD-3-Clause */

#include "access.h"

#include "server.h"

static struct access_opts *saved; /* the application thread's; NULL before gyre_target_set_keys */
static bool allows_no_key;

void access_opts_free(struct access_opts *opts)
{
	if (!opts)
		return;
	for (size_t i = 0; i < KEYS_MAX; i++)
		keyring_key_free(&opts->keys[i]);
	certificate_opts_free(&opts->files);
	free(opts);
}

static int save(void *opts)
{
	access_opts_free(saved);
	saved = opts;
	return 0;
}

static int apply(void *arg)
{
	struct access_opts *opts = arg;
	struct block_security security = { .unsealed = opts->unsealed };
	char cause[MODULE_CAUSE_MAX];
	int error = module_credentials_create(opts->keys, opts->key_count, &opts->files,
					      &security.credentials, cause);

	if (error)
		return task_fail(error, "%s", cause);
	error = server_secure(&security);
	gyre_credentials_release(security.credentials);
	return error ?: task_call_app(save, opts);
}

static void free_unless_saved(void *opts)
{
	if (opts != saved)
		access_opts_free(opts);
}

void access_set(struct access_opts *opts, task_done_fn done, void *arg)
{
	task_start(apply, free_unless_saved, opts, done, arg);
}

int access_check_address(const char *address)
{
	bool is_local = true;
	int error = allows_no_key || server_has_credentials()
			    ? 0
			    : gyre_address_is_local(address, &is_local);

	if (error)
		return task_fail(error, "%s", gyre_last_error());
	if (!is_local)
		return task_fail(
			-ENOKEY,
			"anybody who reaches %s could read and write every export. Run "
			"`gyre-keygen block.key`, and give both sides that key "
			"(--key-file block.key, or gyre_target_set_keys); or, to do without "
			"one, give --no-key (no_key of gyre_target_add_listener)",
			address);
	return 0;
}

void access_allow_no_key(void)
{
	allows_no_key = true;
}

void access_write_config(struct spdk_json_write_ctx *json)
{
	if (!saved)
		return;
	config_step_begin(json, "gyre_target_set_keys");
	spdk_json_write_named_array_begin(json, "keys");
	for (size_t i = 0; i < saved->key_count; i++) {
		spdk_json_write_object_begin(json);
		keyring_key_write(&saved->keys[i], json);
		spdk_json_write_object_end(json);
	}
	spdk_json_write_array_end(json);
	certificate_opts_write(&saved->files, json);
	spdk_json_write_named_bool(json, "unsealed", saved->unsealed);
	config_step_end(json);
}

void access_fini(void)
{
	save(NULL);
}
