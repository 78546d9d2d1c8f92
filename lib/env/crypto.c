/* SPDX-License-Identifier: BSD-3-Clause */

/* Starting OpenSSL, its errors, and the one hash that a reactor takes from it. */
#include "env/crypto.h"

#include <pthread.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/ssl.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Links without a key need BLAKE2b too, so no system's policy for ciphers applies to it. */
static OSSL_LIB_CTX *unconfigured;
static EVP_MAC *blake2b;

int crypto_start(void)
{
	pthread_mutex_lock(&lock);
	/* A control thread may still be in a handshake while the process exits. */
	if (!blake2b && OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL) &&
	    (unconfigured = unconfigured ?: OSSL_LIB_CTX_new()))
		blake2b = EVP_MAC_fetch(unconfigured, OSSL_MAC_NAME_BLAKE2BMAC, NULL);

	int error = blake2b ? 0 : crypto_fail(-EIO, "OpenSSL did not start");

	pthread_mutex_unlock(&lock);
	return error;
}

int crypto_mac(void *result, size_t size, const void *key, size_t key_len, const void *text,
	       size_t text_len)
{
	const OSSL_PARAM parameters[] = { OSSL_PARAM_size_t(OSSL_MAC_PARAM_SIZE, &size),
					  OSSL_PARAM_END };
	EVP_MAC_CTX *context = EVP_MAC_CTX_new(blake2b);
	bool done = context && EVP_MAC_init(context, key, key_len, parameters) &&
		    EVP_MAC_update(context, text, text_len) &&
		    EVP_MAC_final(context, result, &(size_t){ 0 }, size);

	EVP_MAC_CTX_free(context);
	return done ? 0 : crypto_fail(-ENOMEM, "cannot compute a hash");
}

bool crypto_is_equal(const void *a, const void *b, size_t length)
{
	return CRYPTO_memcmp(a, b, length) == 0;
}

const char *crypto_reason(void)
{
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	crypto_clear_errors();
	return reason ?: "OpenSSL gives no reason";
}

void crypto_clear_errors(void)
{
	ERR_clear_error();
}
