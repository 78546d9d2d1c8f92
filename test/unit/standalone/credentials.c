/* SPDX-License-Identifier: BSD-3-Clause */

/* Making credentials from files, as people save them. */
#include "fixture.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define KEY "0123456789abcdef0123456789abcdef"

static int try_opts(const struct gyre_credentials_opts *opts)
{
	struct gyre_credentials *credentials = NULL;
	int error = gyre_credentials_create(opts, &credentials);

	gyre_credentials_release(credentials);
	CHECK_EQ(ERR_peek_error(), 0);
	return error;
}

static int try_key(struct gyre_key key)
{
	return try_opts(&(struct gyre_credentials_opts){ sizeof(struct gyre_credentials_opts),
							 .keys = &key, .key_count = 1 });
}

static int try_key_file(const char *bytes)
{
	return try_key((struct gyre_key){ .file = file_new(bytes, strlen(bytes)) });
}

TEST(a_key_file_is_the_same_key_as_its_bytes)
{
	struct gyre_server_opts opts = server_opts();
	struct gyre_key key = { .file = file_new(KEY, GYRE_KEY_BYTES) };

	opts.key = KEY;
	CHECK(round_trip(client_with(server_new(&opts), KEYS(key)), 64, 64));
	CHECK_EQ(logged("other users"), 0);
}

TEST(a_key_file_of_another_length_is_refused_with_the_cause)
{
	CHECK_REFUSED(try_key_file(KEY "\n"), -EINVAL, "33 bytes, and ends with a line break");
	CHECK_REFUSED(try_key_file(KEY "\r\n"), -EINVAL, "34 bytes, and ends with a line break");
	CHECK_REFUSED(try_key_file("\xef\xbb\xbf" KEY), -EINVAL, "byte order mark");
	CHECK_REFUSED(try_key_file(KEY KEY), -EINVAL, "64 bytes; a key has exactly 32");
	CHECK(!strstr(gyre_last_error(), "0123"));
	CHECK_REFUSED(try_key_file(""), -EINVAL, "gyre-keygen");
	CHECK_REFUSED(try_key((struct gyre_key){ .file = "/dev/zero" }), -EINVAL, "at least");
	CHECK_REFUSED(try_key((struct gyre_key){ .file = "/" }), -EISDIR, "key file /");
	CHECK_REFUSED(try_key((struct gyre_key){ .file = "/no/such" }), -ENOENT, "/no/such");
}

TEST(a_secret_that_others_can_read_gets_a_warning)
{
	struct certificate *own = authority_new("alice");
	struct gyre_credentials_opts opts = certificate_opts(own, own, NULL);
	const char *path = file_new(KEY, GYRE_KEY_BYTES);

	CHECK_OK(chmod(path, 0640) | chmod(own->key_file, 0604) | chmod(own->file, 0644));
	CHECK_OK(try_key((struct gyre_key){ .file = path }) | try_opts(&opts));
	CHECK_EQ(logged(text("other users can read the key file %s; run: chmod 600", path)), 1);
	CHECK_EQ(logged("other users can read the private key file"), 1);
	CHECK_EQ(logged("other users"), 2);
	CHECK_EQ(logged("0123"), 0);
}

TEST(a_key_that_root_grants_by_an_acl_as_systemd_does_gets_no_warning)
{
	const char *path = file_new(KEY, GYRE_KEY_BYTES);
	const struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[5];
	} acl = { { POSIX_ACL_XATTR_VERSION },
		  { { .e_tag = ACL_USER_OBJ, .e_perm = ACL_READ },
		    { .e_tag = ACL_USER, .e_perm = ACL_READ, .e_id = 1 },
		    { .e_tag = ACL_GROUP_OBJ },
		    { .e_tag = ACL_MASK, .e_perm = ACL_READ },
		    { .e_tag = ACL_OTHER } } };

	if (chown(path, 0, 0) || setxattr(path, "system.posix_acl_access", &acl, sizeof(acl), 0))
		SKIP("it needs root, and a file system with ACLs");
	CHECK_OK(try_key((struct gyre_key){ .file = path }));
	CHECK_EQ(logged("other users"), 0);
	CHECK_OK(chmod(path, 0444) | try_key((struct gyre_key){ .file = path }));
	CHECK_EQ(logged("other users"), 1);
}

TEST(a_bad_key_or_name_is_named)
{
	char *longest = memset(scratch(GYRE_IDENTITY_MAX + 1), 'n', GYRE_IDENTITY_MAX - 1);
	struct gyre_credentials *credentials = KEYS(key_new(longest, 1));
	struct gyre_server_opts both = server_opts_proving(credentials);
	struct gyre_server *server;

	CHECK(round_trip(client_with(server_with(credentials), credentials), 0, 0));
	longest[GYRE_IDENTITY_MAX - 1] = 'n';
	CHECK_REFUSED(try_key(key_new(longest, 1)), -EINVAL, "at most 127");
	CHECK_REFUSED(try_key(key_new("alice\n", 1)), -EINVAL, "printable");
	CHECK_REFUSED(try_key((struct gyre_key){ .name = "alice" }), -EINVAL, "bytes or a file");
	CHECK_REFUSED(try_key((struct gyre_key){ "alice", KEY, "/" }), -EINVAL, "bytes or a file");
	both.key = KEY;
	CHECK_REFUSED(gyre_server_create(shared_runtime(), &both, &server), -EINVAL, "both set");
}

/* A copy of a file as Notepad saves it, with a byte order mark and CRLF. */
static const char *from_notepad(const char *path)
{
	char *copy = scratch(16 * KIB), *end = stpcpy(copy, "\xef\xbb\xbf");
	FILE *file = fopen(path, "re");

	for (int c; (c = fgetc(file)) != EOF; *end++ = (char)c) {
		if (c == '\n')
			*end++ = '\r';
	}
	fclose(file);
	return file_new(copy, (size_t)(end - copy));
}

TEST(pem_files_may_have_a_byte_order_mark_and_crlf)
{
	struct certificate *own = certificate_new(
		(struct certificate_spec){ "alice", "IP:127.0.0.1", .issuer = NULL });
	struct gyre_credentials_opts opts = certificate_opts(own, own, "127.0.0.1");

	opts.certificate_file = opts.authority_file = from_notepad(own->file);
	opts.private_key_file = from_notepad(own->key_file);

	struct gyre_credentials *credentials = credentials_new(&opts);

	CHECK(round_trip(client_with(server_with(credentials), credentials), 64, 64));
}

/* Frees the BIO. */
static const char *file_of(BIO *bio)
{
	char *bytes;
	size_t length = (size_t)BIO_get_mem_data(bio, &bytes);
	const char *path = file_new(bytes, length);

	BIO_free(bio);
	return path;
}

static const char *with_passphrase(const struct certificate *certificate)
{
	BIO *bio = BIO_new(BIO_s_mem());

	CHECK(PEM_write_bio_PrivateKey(bio, certificate->key, EVP_aes_128_cbc(),
				       (const uint8_t *)"secret", 6, NULL, NULL));
	return file_of(bio);
}

static const char *with_revocations(const struct certificate *authority)
{
	BIO *bio = BIO_new(BIO_s_mem());
	X509_CRL *list = X509_CRL_new();

	CHECK(X509_CRL_set1_lastUpdate(list, X509_get0_notBefore(authority->x509)) &&
	      X509_CRL_sign(list, authority->key, EVP_sha256()));
	CHECK(PEM_write_bio_X509(bio, authority->x509) && PEM_write_bio_X509_CRL(bio, list));
	X509_CRL_free(list);
	return file_of(bio);
}

#define CHECK_BAD_FILE(good, member, value, error, words)                                          \
	do {                                                                                       \
		struct gyre_credentials_opts bad = good;                                           \
		bad.member = value;                                                                \
		CHECK_REFUSED(try_opts(&bad), error, words);                                       \
	} while (0)

TEST(a_bad_certificate_file_is_named)
{
	struct certificate *own = authority_new("alice"), *other = authority_new("bob");
	struct gyre_credentials_opts good = certificate_opts(own, own, NULL);
	const char *cut = file_new(own->chain, strlen(own->chain) / 2);

	CHECK_OK(try_opts(&good));
	CHECK_BAD_FILE(good, authority_file, NULL, -EINVAL, "together");
	CHECK_BAD_FILE(good, private_key_file, NULL, -EINVAL, "together");
	CHECK_BAD_FILE(good, server_name, "", -EINVAL, "whole name");
	CHECK_BAD_FILE(good, certificate_file, "/no/such", -ENOENT, "certificate file /no/such");
	CHECK_BAD_FILE(good, certificate_file, own->key_file, -EINVAL, "has no certificate");
	CHECK_BAD_FILE(good, authority_file, cut, -EINVAL, "is damaged");
	CHECK_BAD_FILE(good, authority_file, with_revocations(own), -EINVAL, "revocation list");
	CHECK_BAD_FILE(good, private_key_file, own->file, -EINVAL, "has no private key");
	CHECK_BAD_FILE(good, private_key_file, other->key_file, -EINVAL, "not that of");
	CHECK_BAD_FILE(good, private_key_file, with_passphrase(own), -EINVAL, "passphrase");
}

TEST(only_loopback_and_shm_are_local)
{
	static const char *const local[] = { "shm://x", "tcp://127.0.0.1:1", "rdma://127.8.9.1:0",
					     "tcp://[::1]:1", "tcp://[::ffff:127.0.0.1]:1" };
	static const char *const open[] = { "tcp://0.0.0.0:1", "tcp://0:1", "tcp://[::]:1",
					    "rdma://192.0.2.1:1", "tcp://[::ffff:192.0.2.127]:1" };
	bool is_local;

	for (size_t i = 0; i < COUNT_OF(local); i++) {
		CHECK(gyre_address_is_local(local[i], &is_local) == 0 && is_local);
		CHECK(gyre_address_is_local(open[i], &is_local) == 0 && !is_local);
	}
	CHECK_REFUSED(gyre_address_is_local("tcp://x", &is_local), -EINVAL, "no port");
}
