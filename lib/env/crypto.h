/* SPDX-License-Identifier: BSD-3-Clause */

/* Starting OpenSSL, its errors, and the one hash that a reactor takes from it. */
#pragma once

#include "env/error.h"

struct digest {
	uint8_t bytes[32];
};

/* Any thread, any number of times. The first reads OpenSSL's configuration. */
int crypto_start(void);

/*
 * After crypto_start(): BLAKE2b of `size` bytes, keyed with 1 to 64, which makes it a message
 * authentication code. It makes no system call, but allocates, and so can fail with -ENOMEM.
 */
int crypto_mac(void *result, size_t size, const void *key, size_t key_len, const void *text,
	       size_t text_len);

/* Compares in a time that does not depend on the bytes. */
bool crypto_is_equal(const void *a, const void *b, size_t length);

/* OpenSSL's words for the calling thread's oldest error. */
const char *crypto_reason(void);

/* The thread's errors are shared with its host's use of OpenSSL, so none may be left behind. */
void crypto_clear_errors(void);

/* As fail(), with OpenSSL's words behind the caller's. */
#define crypto_fail(error, format, ...) fail(error, format ": %s", ##__VA_ARGS__, crypto_reason())
