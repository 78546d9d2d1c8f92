/* SPDX-License-Identifier: BSD-3-Clause */

/* The options for keys and certificates, which are the same in every tool. */
#include "keys.h"

#include "console.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SUFFIX ".key"

#define refuse(cause, ...) (snprintf(cause, KEYS_CAUSE_MAX, __VA_ARGS__), false)

bool keys_take(struct keys *keys, int option, const char *value)
{
	const char **const texts[] = {
		[0] = &keys->key_file,
		[KEYS_IDENTITY - KEYS_KEY_FILE] = &keys->identity,
		[KEYS_CERTIFICATE - KEYS_KEY_FILE] = &keys->certificate,
		[KEYS_PRIVATE_KEY - KEYS_KEY_FILE] = &keys->private_key,
		[KEYS_AUTHORITY - KEYS_KEY_FILE] = &keys->authority,
		[KEYS_SERVER_NAME - KEYS_KEY_FILE] = &keys->server_name,
		[KEYS_KEY_DIR - KEYS_KEY_FILE] = &keys->key_dir,
	};

	if (option < KEYS_KEY_FILE || option > KEYS_KEY_DIR)
		return false;
	if (option == KEYS_UNSEALED)
		keys->unsealed = true;
	else
		*texts[option - KEYS_KEY_FILE] = value;
	return true;
}

static int is_visible(const struct dirent *entry)
{
	return *entry->d_name != '.';
}

/* The keys of key-file and of key-dir. The folder's own their names and their paths. */
struct key_list {
	struct gyre_key *all;
	size_t count;
	size_t first_owned;
};

/* Both alice.key and alice+new.key are alice's, so that she can have two while one is rotated. */
static bool add_from_folder(struct key_list *list, const char *folder, const char *file)
{
	const char *suffix = strrchr(file, '.');

	if (!suffix || strcmp(suffix, SUFFIX) != 0) {
		console_say("%s/%s is not read: a key's file must be named NAME" SUFFIX, folder,
			    file);
		return true;
	}

	size_t stem = (size_t)(suffix - file), plus = strcspn(file, "+");
	struct gyre_key *key = &list->all[list->count++];
	char *path;

	key->name = strndup(file, plus < stem ? plus : stem);
	key->file = asprintf(&path, "%s/%s", folder, file) < 0 ? NULL : path;
	return key->name && key->file;
}

static bool list_keys(const struct keys *keys, struct key_list *list, char *cause)
{
	struct dirent **entries = NULL;
	int count = keys->key_dir ? scandir(keys->key_dir, &entries, is_visible, alphasort) : 0;

	if (count < 0)
		return refuse(cause, "cannot read the folder of keys %s: %s", keys->key_dir,
			      strerror(errno));
	list->all = calloc((size_t)count + 1, sizeof(*list->all));

	bool listed = list->all != NULL;

	if (listed && keys->key_file)
		list->all[list->count++] =
			(struct gyre_key){ .name = keys->identity, .file = keys->key_file };
	list->first_owned = list->count;
	for (int i = 0; i < count; i++) {
		listed = listed && add_from_folder(list, keys->key_dir, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return listed || refuse(cause, "cannot allocate a list of keys");
}

static void free_list(struct key_list *list)
{
	for (size_t i = list->first_owned; i < list->count; i++) {
		free((void *)list->all[i].name);
		free((void *)list->all[i].file);
	}
	free(list->all);
}

/* A server that runs must be able to revoke its last key, so it takes a folder without any. */
static bool accept_empty_folder(const char *folder, bool is_running, char *cause)
{
	if (!is_running)
		return refuse(cause,
			      "the folder of keys %s has no key; run: gyre-keygen %s/NAME" SUFFIX,
			      folder, folder);
	console_say("the folder of keys %s has no key now, so all of its clients are locked out",
		    folder);
	return true;
}

static bool load(const struct keys *keys, bool is_running, struct gyre_credentials **credentials,
		 char *cause)
{
	struct gyre_credentials_opts opts;
	struct key_list list = { 0 };

	*credentials = NULL;
	if (keys->identity && !keys->key_file)
		return refuse(cause, "an identity is the name of a key; give a key-file with it");
	if (!keys->key_file && !keys->key_dir && !keys->certificate && !keys->private_key &&
	    !keys->authority && !keys->server_name)
		return !keys->unsealed || refuse(cause, "unsealed needs a key or a certificate");

	bool loaded = list_keys(keys, &list, cause);

	if (loaded && keys->key_dir && list.count == list.first_owned)
		loaded = accept_empty_folder(keys->key_dir, is_running, cause);
	gyre_credentials_opts_init(&opts, sizeof(opts));
	opts.keys = list.all;
	opts.key_count = list.count;
	opts.certificate_file = keys->certificate;
	opts.private_key_file = keys->private_key;
	opts.authority_file = keys->authority;
	opts.server_name = keys->server_name;
	if (loaded && gyre_credentials_create(&opts, credentials) != 0)
		loaded = refuse(cause, "%s", gyre_last_error());
	free_list(&list);
	return loaded;
}

bool keys_load(const struct keys *keys, struct gyre_credentials **credentials,
	       char cause[KEYS_CAUSE_MAX])
{
	return load(keys, false, credentials, cause);
}

bool keys_reload(const struct keys *keys, struct gyre_credentials **credentials,
		 char cause[KEYS_CAUSE_MAX])
{
	return load(keys, true, credentials, cause);
}

struct gyre_credentials *keys_load_or_exit(const struct keys *keys)
{
	struct gyre_credentials *credentials;
	char cause[KEYS_CAUSE_MAX];

	console_hold_log(GYRE_LOG_WARNING, "");
	if (!keys_load(keys, &credentials, cause))
		exit(console_fail(EXIT_USAGE, "%s", cause));
	console_release_log();
	gyre_log_set(NULL, NULL, GYRE_LOG_ERROR);
	return credentials;
}
