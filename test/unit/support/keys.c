/* SPDX-License-Identifier: BSD-3-Clause */

/* Keys, certificates and credentials that last as long as the test. */
#include "fixture.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define HOUR 3600L

/* A host's settings can choose a far slower key exchange. The tools' tests run with them. */
__attribute__((constructor)) static void use_openssls_defaults(void)
{
	OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

const void *suite_key(void)
{
	return getenv("GYRE_TEST_SEAL") ? "the key of a whole sealed suite." : NULL;
}

uint32_t suite_frames_per_key(void)
{
	return (uint32_t)strtoul(getenv("GYRE_TEST_SEAL") ?: "0", NULL, 10);
}

bool suite_is_sealed(void)
{
	return suite_key() && !testing("shm");
}

struct gyre_key key_new(const char *name, uint64_t seed)
{
	uint8_t *bytes = scratch(GYRE_KEY_BYTES);

	/* No pattern, since a payload could contain that. */
	for (size_t i = 0; i < GYRE_KEY_BYTES; i++)
		bytes[i] = (uint8_t)(random_next(&seed) >> 8);
	return (struct gyre_key){ .name = name, .bytes = bytes };
}

static void release(void *credentials)
{
	gyre_credentials_release(credentials);
}

struct gyre_credentials *credentials_new(const struct gyre_credentials_opts *opts)
{
	struct gyre_credentials *credentials;

	CHECK_OK(gyre_credentials_create(opts, &credentials));
	defer(release, credentials);
	return credentials;
}

struct gyre_credentials *credentials_of_keys(const struct gyre_key *keys, size_t count)
{
	struct gyre_credentials_opts opts;

	gyre_credentials_opts_init(&opts, sizeof(opts));
	opts.keys = keys;
	opts.key_count = count;
	return credentials_new(&opts);
}

static void close_file(void *fd)
{
	close(*(int *)fd);
}

const char *file_new(const void *bytes, size_t length)
{
	int *fd = scratch(sizeof(*fd));

	*fd = memfd_create("test-file", MFD_CLOEXEC);
	CHECK_OK(fchmod(*fd, 0600));
	CHECK_EQ(write(*fd, bytes, length), length);
	defer(close_file, fd);
	return text("/proc/self/fd/%d", *fd);
}

/* Frees the BIO. */
static const char *text_of(BIO *bio, const char *more)
{
	char *bytes;
	size_t length = (size_t)BIO_get_mem_data(bio, &bytes);
	char *all = scratch(length + strlen(more) + 1);

	memcpy(mempcpy(all, bytes, length), more, strlen(more) + 1);
	BIO_free(bio);
	return all;
}

static void extend(X509 *x509, int kind, const char *value)
{
	X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, kind, value);

	CHECK(extension && X509_add_ext(x509, extension, -1));
	X509_EXTENSION_free(extension);
}

static void free_certificate(void *arg)
{
	struct certificate *certificate = arg;

	X509_free(certificate->x509);
	EVP_PKEY_free(certificate->key);
}

static void write_files(struct certificate *certificate, const struct certificate *issuer)
{
	BIO *public = BIO_new(BIO_s_mem()), *secret = BIO_new(BIO_s_mem());
	bool is_below_root = issuer && X509_self_signed(issuer->x509, 0) != 1;

	CHECK(PEM_write_bio_X509(public, certificate->x509));
	CHECK(PEM_write_bio_PrivateKey(secret, certificate->key, NULL, NULL, 0, NULL, NULL));

	const char *key = text_of(secret, "");

	certificate->chain = text_of(public, is_below_root ? issuer->chain : "");
	certificate->file = file_new(certificate->chain, strlen(certificate->chain));
	certificate->key_file = file_new(key, strlen(key));
}

struct certificate *certificate_new(struct certificate_spec spec)
{
	static long serial;
	struct certificate *certificate = scratch(sizeof(*certificate));
	const struct certificate *signer = spec.issuer ?: certificate;
	X509 *x509 = certificate->x509 = X509_new();
	X509_NAME *subject = X509_get_subject_name(x509);

	certificate->key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
	defer(free_certificate, certificate);
	X509_set_version(x509, X509_VERSION_3);
	ASN1_INTEGER_set(X509_get_serialNumber(x509), ++serial);
	X509_gmtime_adj(X509_getm_notBefore(x509), -2 * HOUR);
	X509_gmtime_adj(X509_getm_notAfter(x509), spec.has_expired ? -HOUR : 24 * HOUR);
	CHECK(X509_NAME_add_entry_by_txt(subject, spec.common_name ? "CN" : "O", MBSTRING_UTF8,
					 (const uint8_t *)(spec.common_name ?: "tests"), -1, -1,
					 0));
	X509_set_issuer_name(x509, X509_get_subject_name(signer->x509));
	if (spec.is_authority)
		extend(x509, NID_basic_constraints, "critical,CA:TRUE");
	if (spec.other_names)
		extend(x509, NID_subject_alt_name, spec.other_names);
	if (spec.padding)
		extend(x509, NID_netscape_comment,
		       memset(scratch(spec.padding + 1), 'x', spec.padding));
	CHECK(X509_set_pubkey(x509, certificate->key) &&
	      X509_sign(x509, signer->key, EVP_sha256()));
	write_files(certificate, spec.issuer);
	return certificate;
}

struct certificate *authority_new(const char *name)
{
	return certificate_new((struct certificate_spec){ name, .is_authority = true });
}

struct gyre_credentials_opts certificate_opts(const struct certificate *own,
					      const struct certificate *authority,
					      const char *server_name)
{
	struct gyre_credentials_opts opts;

	gyre_credentials_opts_init(&opts, sizeof(opts));
	opts.certificate_file = own->file;
	opts.private_key_file = own->key_file;
	opts.authority_file = authority->file;
	opts.server_name = server_name;
	return opts;
}

struct gyre_credentials *credentials_of_certificate(const struct certificate *own,
						    const struct certificate *authority,
						    const char *server_name)
{
	struct gyre_credentials_opts opts = certificate_opts(own, authority, server_name);

	return credentials_new(&opts);
}

struct gyre_server_opts server_opts_proving(struct gyre_credentials *credentials)
{
	struct gyre_server_opts opts = server_opts();

	opts.key = NULL;
	opts.credentials = credentials;
	return opts;
}

struct gyre_channel_opts channel_opts_proving(struct gyre_credentials *credentials)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.key = NULL;
	opts.credentials = credentials;
	return opts;
}

struct server *server_with(struct gyre_credentials *credentials)
{
	struct gyre_server_opts opts = server_opts_proving(credentials);

	return server_new(&opts);
}

struct client *client_with(const struct server *server, struct gyre_credentials *credentials)
{
	struct gyre_channel_opts opts = channel_opts_proving(credentials);

	return client_new(server->address, &opts);
}

void check_kept_out(struct client *client, const char *cause)
{
	struct call *call = call_new(WORK, 64, 64);

	call->spec.timeout_ns = NEVER;
	CHECK_FAILS(call_start(client, call), -EACCES, GYRE_NOT_RUN);
	CHECK_SAYS(client_down(client)->cause, cause);
	CHECK_EQ(client->error, -EACCES);
	CHECK_FAILS(call_start(client, call_like(call)), -EACCES, GYRE_NOT_RUN);
	CHECK_EQ(client->ups, 0);
	client_close(client, 0);
}
