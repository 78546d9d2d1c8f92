/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading certificates, and telling whose they are. */
#include <stdio.h>
#include <stdlib.h>

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "env/crypto.h"
#include "env/log.h"
#include "transport/secure/credentials.h"

static bool take_name(struct client_identity *identity, const ASN1_STRING *string)
{
	unsigned char *text = NULL;
	int length = ASN1_STRING_to_UTF8(&text, string);
	bool taken = length > 0 && identity_set_name(identity, text, (size_t)length);

	OPENSSL_free(text);
	return taken;
}

bool certificate_name(X509 *certificate, struct client_identity *identity)
{
	const X509_NAME *subject = X509_get_subject_name(certificate);
	int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);

	/* Of two common names, an authority may have checked either one. */
	if (index >= 0)
		return X509_NAME_get_index_by_NID(subject, NID_commonName, index) < 0 &&
		       take_name(identity,
				 X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));

	GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
	const ASN1_STRING *first = NULL;

	for (int i = 0; !first && i < sk_GENERAL_NAME_num(names); i++) {
		const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);

		if (name->type == GEN_DNS || name->type == GEN_URI)
			first = name->d.ia5;
	}

	bool taken = first && take_name(identity, first);

	GENERAL_NAMES_free(names);
	return taken;
}

bool certificate_fingerprint(const X509 *certificate, struct fingerprint *fingerprint)
{
	return X509_pubkey_digest(certificate, EVP_sha256(), fingerprint->bytes, NULL) == 1;
}

/* Without this, OpenSSL would ask on the terminal. */
static int refuse_passphrase(char *buffer, int size, int is_writing, void *was_asked)
{
	*(bool *)was_asked = true;
	return -1;
}

/* `*certificates` is the caller's to free, also after an error. */
static int read_certificates(const char *path, const char *what, STACK_OF(X509) * *certificates)
{
	FILE *file = fopen(path, "re");

	if (!file)
		return fail_errno("cannot read the %s file %s", what, path);

	STACK_OF(X509_INFO) *items =
		PEM_X509_INFO_read(file, NULL, refuse_passphrase, &(bool){ false });
	int error = items ? 0 : crypto_fail(-EINVAL, "the %s file %s is damaged", what, path);

	fclose(file);
	*certificates = sk_X509_new_null();
	for (int i = 0; !error && i < sk_X509_INFO_num(items); i++) {
		const X509_INFO *item = sk_X509_INFO_value(items, i);

		if (item->crl)
			error = fail(-EINVAL,
				     "the %s file %s has a revocation list, which Gyre would not "
				     "heed; take that out, and refuse those clients in on_open",
				     what, path);
		else if (item->x509 &&
			 !X509_add_cert(*certificates, item->x509, X509_ADD_FLAG_UP_REF))
			error = fail(-ENOMEM, "cannot allocate a certificate");
	}
	sk_X509_INFO_pop_free(items, X509_INFO_free);
	if (!error && sk_X509_num(*certificates) <= 0)
		error = fail(
			-EINVAL,
			"the %s file %s has no certificate; it must be PEM, in ASCII or UTF-8, "
			"with a line -----BEGIN CERTIFICATE-----",
			what, path);
	return error;
}

static int load_own(struct gyre_credentials *credentials, const char *path)
{
	int error = read_certificates(path, "certificate", &credentials->intermediates);

	if (error)
		return error;
	credentials->certificate = sk_X509_shift(credentials->intermediates);
	/* Only the peer's clock decides, so this is no error. */
	if (X509_cmp_current_time(X509_get0_notAfter(credentials->certificate)) < 0 ||
	    X509_cmp_current_time(X509_get0_notBefore(credentials->certificate)) > 0)
		log_line(GYRE_LOG_WARNING,
			 "the certificate in %s has expired or is not valid yet, so peers will "
			 "refuse it; issue a new one, or set the clock",
			 path);
	/* Only a client's needs such a name, and the server checks that. */
	credentials->own = (struct client_identity){ .kind = PROVED_CERTIFICATE };
	certificate_name(credentials->certificate, &credentials->own);
	return 0;
}

static int load_private_key(struct gyre_credentials *credentials, const char *path)
{
	bool has_passphrase = false;
	FILE *file;
	int error = secret_file_open(path, "private key", &file);

	if (error)
		return error;
	credentials->private_key =
		PEM_read_PrivateKey(file, NULL, refuse_passphrase, &has_passphrase);
	fclose(file);
	if (has_passphrase)
		return fail(-EINVAL,
			    "the private key in %s has a passphrase; remove it with openssl pkey",
			    path);
	if (!credentials->private_key)
		return fail(-EINVAL,
			    "the private key file %s has no private key; it must be PEM, in ASCII "
			    "or UTF-8",
			    path);
	if (X509_check_private_key(credentials->certificate, credentials->private_key) != 1)
		return fail(-EINVAL, "the private key in %s is not that of the certificate", path);
	return 0;
}

static int trust(struct gyre_credentials *credentials, const STACK_OF(X509) * authorities)
{
	size_t count = (size_t)sk_X509_num(authorities);

	credentials->authorities = calloc(count, sizeof(*credentials->authorities));
	credentials->store = X509_STORE_new();
	if (!credentials->authorities || !credentials->store)
		return fail(-ENOMEM, "cannot allocate the authorities");
	for (; credentials->authority_count < count; credentials->authority_count++) {
		X509 *authority = sk_X509_value(authorities, (int)credentials->authority_count);

		if (!X509_STORE_add_cert(credentials->store, authority) ||
		    !certificate_fingerprint(
			    authority, &credentials->authorities[credentials->authority_count]))
			return crypto_fail(-ENOMEM, "cannot add an authority");
	}
	return 0;
}

int certificate_load(struct gyre_credentials *credentials, const struct gyre_credentials_opts *opts)
{
	STACK_OF(X509) *authorities = NULL;
	int error = load_own(credentials, opts->certificate_file);

	if (!error)
		error = load_private_key(credentials, opts->private_key_file);
	if (!error)
		error = read_certificates(opts->authority_file, "authority", &authorities);
	if (!error)
		error = trust(credentials, authorities);
	if (!error && opts->server_name && !(credentials->server_name = strdup(opts->server_name)))
		error = fail(-ENOMEM, "cannot allocate a name");
	sk_X509_pop_free(authorities, X509_free);
	crypto_clear_errors();
	return error;
}
