/* SPDX-License-Identifier: BSD-3-Clause */

/* Making credentials, and finding a key among them. */
#include "transport/secure/credentials.h"

#include <stdio.h>
#include <stdlib.h>

#include <openssl/hmac.h>

#include "env/crypto.h"
#include "env/sized.h"

#define PSK_LABEL         "gyre psk "
#define FINGERPRINT_LABEL "gyre fingerprint "

bool identity_set_name(struct client_identity *identity, const void *name, size_t length)
{
	const char *text = name;

	if (length >= sizeof(identity->name))
		return false;
	for (size_t i = 0; i < length; i++) {
		if (text[i] < ' ' || text[i] > '~')
			return false;
	}
	copy_bytes(identity->name, text, length);
	identity->name[length] = '\0';
	return true;
}

static int compare_names(const void *name, const void *key)
{
	return strcmp(name, ((const struct named_key *)key)->identity.name);
}

/* Each may be a struct client_identity or a struct named_key, which starts with one. */
static int compare_keys(const void *first, const void *second)
{
	const struct client_identity *a = first, *b = second;

	return strcmp(a->name, b->name) ?: memcmp(&a->warrant, &b->warrant, sizeof(a->warrant));
}

const struct named_key *credentials_find_key(const struct gyre_credentials *credentials,
					     const struct client_identity *identity)
{
	if (credentials->key_count == 0)
		return NULL;
	return bsearch(identity, credentials->keys, credentials->key_count,
		       sizeof(*credentials->keys), compare_keys);
}

bool credentials_have_name(const struct gyre_credentials *credentials, const char *name)
{
	return credentials->key_count > 0 &&
	       bsearch(name, credentials->keys, credentials->key_count, sizeof(*credentials->keys),
		       compare_names);
}

bool credentials_admit(const struct gyre_credentials *credentials,
		       const struct client_identity *identity)
{
	if (!credentials || identity->kind == PROVED_NOTHING)
		return !credentials && identity->kind == PROVED_NOTHING;
	if (identity->kind == PROVED_KEY)
		return credentials_find_key(credentials, identity) != NULL;
	for (size_t i = 0; i < credentials->authority_count; i++) {
		if (memcmp(&credentials->authorities[i], &identity->warrant,
			   sizeof(identity->warrant)) == 0)
			return true;
	}
	return false;
}

/* HMAC-SHA256 of a label and a name. The key itself is used for nothing else. */
static bool derive(const uint8_t *key, const char *label, const char *name, uint8_t result[32])
{
	char text[sizeof(FINGERPRINT_LABEL) + GYRE_IDENTITY_MAX];
	int length = snprintf(text, sizeof(text), "%s%s", label, name);

	return HMAC(EVP_sha256(), key, GYRE_KEY_BYTES, (const uint8_t *)text, (size_t)length,
		    result, NULL) != NULL;
}

static int load_key(struct named_key *key, const struct gyre_key *given)
{
	const char *name = given->name ?: "";
	uint8_t read[GYRE_KEY_BYTES];
	const uint8_t *bytes = given->bytes ?: read;

	key->identity.kind = PROVED_KEY;
	if (!identity_set_name(&key->identity, name, strlen(name)))
		return fail(-EINVAL,
			    "the name \"%.140s\" is no identity, which has at most %u printable "
			    "ASCII characters",
			    name, GYRE_IDENTITY_MAX - 1);
	if (!given->bytes == !given->file)
		return fail(-EINVAL, "the key \"%s\" needs either bytes or a file", name);

	int error = given->file ? secret_file_read_key(given->file, read) : 0;

	if (!error && !(derive(bytes, PSK_LABEL, name, key->psk) &&
			derive(bytes, FINGERPRINT_LABEL, name, key->identity.warrant.bytes)))
		error = crypto_fail(-ENOMEM, "cannot derive from a key");
	explicit_bzero(read, sizeof(read));
	return error;
}

static int load_keys(struct gyre_credentials *credentials, const struct gyre_key *keys,
		     size_t count)
{
	credentials->keys = calloc(count, sizeof(*credentials->keys));
	if (!credentials->keys)
		return fail(-ENOMEM, "cannot allocate %zu keys", count);
	while (credentials->key_count < count) {
		size_t index = credentials->key_count++;
		int error = load_key(&credentials->keys[index], &keys[index]);

		if (error)
			return error;
	}
	credentials->own = credentials->keys[0].identity;
	qsort(credentials->keys, count, sizeof(*credentials->keys), compare_keys);
	return 0;
}

void gyre_credentials_opts_init(struct gyre_credentials_opts *opts, size_t size)
{
	sized_init(opts, size, &(struct gyre_credentials_opts){ 0 }, sizeof(*opts));
}

static int check_opts(const struct gyre_credentials_opts *opts)
{
	if (opts->key_count > 0 && !opts->keys)
		return fail(-EINVAL, "key_count is %zu, and keys is NULL", opts->key_count);
	if (!opts->certificate_file != !opts->private_key_file ||
	    !opts->certificate_file != !opts->authority_file)
		return fail(-EINVAL,
			    "give a certificate, its private key and an authority together");
	if (opts->server_name &&
	    (!opts->certificate_file || !*opts->server_name || *opts->server_name == '.'))
		return fail(-EINVAL,
			    "a server's name needs a certificate, and must be a whole name");
	return 0;
}

static void destroy(struct gyre_credentials *credentials)
{
	if (credentials->keys)
		explicit_bzero(credentials->keys,
			       credentials->key_count * sizeof(*credentials->keys));
	free(credentials->keys);
	X509_free(credentials->certificate);
	sk_X509_pop_free(credentials->intermediates, X509_free);
	EVP_PKEY_free(credentials->private_key);
	X509_STORE_free(credentials->store);
	free(credentials->authorities);
	free(credentials->server_name);
	free(credentials);
}

int gyre_credentials_create(const struct gyre_credentials_opts *given,
			    struct gyre_credentials **result)
{
	struct gyre_credentials_opts opts = { 0 };
	int error = sized_import(&opts, sizeof(opts), given, "gyre_credentials_opts")
			    ?: check_opts(&opts);

	if (!error)
		error = crypto_start();
	if (error)
		return error;

	struct gyre_credentials *credentials = calloc(1, sizeof(*credentials));

	if (!credentials)
		return fail(-ENOMEM, "cannot allocate credentials");
	credentials->holds = 1;
	if (opts.key_count > 0)
		error = load_keys(credentials, opts.keys, opts.key_count);
	if (!error && opts.certificate_file)
		error = certificate_load(credentials, &opts);
	if (error)
		destroy(credentials);
	else
		*result = credentials;
	return error;
}

struct gyre_credentials *gyre_credentials_hold(struct gyre_credentials *credentials)
{
	if (credentials)
		credentials->holds++;
	return credentials;
}

void gyre_credentials_release(struct gyre_credentials *credentials)
{
	if (credentials && --credentials->holds == 0)
		destroy(credentials);
}

int credentials_from_keys(const void *first, const void *second, struct gyre_credentials **result)
{
	const struct gyre_key keys[] = { { .bytes = first ?: second }, { .bytes = second } };
	const struct gyre_credentials_opts opts = {
		.size = sizeof(opts),
		.keys = keys,
		.key_count = first && second ? 2 : 1,
	};

	*result = NULL;
	return first || second ? gyre_credentials_create(&opts, result) : 0;
}

int credentials_from_opts(const void *key, struct gyre_credentials *given,
			  struct gyre_credentials **result)
{
	*result = NULL;
	if (key && given)
		return fail(-EINVAL, "key and credentials are both set; put the key into those");
	if (key)
		return credentials_from_keys(key, NULL, result);
	*result = gyre_credentials_hold(given);
	return 0;
}

struct gyre_credentials *credentials_for_nobody(void)
{
	static struct gyre_credentials nobody = { .holds = 1 };

	return gyre_credentials_hold(&nobody);
}

int credentials_check_for_channel(const struct gyre_credentials *credentials)
{
	if (credentials && credentials->own.kind == PROVED_NOTHING)
		return fail(-EINVAL, "a channel's credentials need a key or a certificate");
	return 0;
}
