/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * AES-128-GCM, between a vector of plain text and contiguous cipher text. It is intel-ipsec-mb's if
 * the build has that and the processor has AES-NI, and else OpenSSL's. Only gcm_new() allocates.
 */
#pragma once

#include "mem/vector.h"

#define GCM_KEY_BYTES   16U
#define GCM_NONCE_BYTES 12U
#define GCM_TAG_BYTES   16U

/* A key, ready for use by one thread at a time. */
struct gcm;

/* What one nonce and one tag cover. */
struct gcm_record {
	uint8_t nonce[GCM_NONCE_BYTES];
	const void *associated; /* data that is authenticated, but not encrypted */
	uint32_t associated_len;
	struct vector *plain;
	uint32_t at; /* in `plain` */
	uint32_t length;
	uint8_t *cipher; /* it may be the very bytes of `plain`, but must not overlap them otherwise
			  */
	uint8_t *tag;
};

/* NULL if there is no memory. Freeing wipes the key, and accepts NULL. */
struct gcm *gcm_new(void);
void gcm_free(struct gcm *gcm);

bool gcm_set_key(struct gcm *gcm, const uint8_t key[GCM_KEY_BYTES]);

/* If one of these returns false, as the second does for a wrong tag, its output is all zeros. */
bool gcm_encrypt(struct gcm *gcm, const struct gcm_record *record);
bool gcm_decrypt(struct gcm *gcm, const struct gcm_record *record);
