/* SPDX-License-Identifier: BSD-3-Clause */

/* AES-128-GCM by one of two libraries. */
#include "transport/secure/gcm.h"

#include <pthread.h>
#include <stdlib.h>

#include <openssl/crypto.h>
#include <openssl/evp.h>

#if HAVE_IPSEC_MB
#define NO_COMPAT_IMB_API_053
#include <intel-ipsec-mb.h>
#endif

struct gcm {
	EVP_CIPHER_CTX *openssl; /* NULL if intel-ipsec-mb does the work */
#if HAVE_IPSEC_MB
	_Alignas(CACHE_LINE) struct gcm_key_data expanded;
#endif
};

#if HAVE_IPSEC_MB

/* Only its table of functions for this processor is used, so all threads share it. */
static IMB_MGR *manager;

static void make_manager(void)
{
	if (!__builtin_cpu_supports("aes") || !__builtin_cpu_supports("pclmul"))
		return;
	manager = alloc_mb_mgr(0);
	if (manager)
		init_mb_mgr_auto(manager, NULL);
	if (manager && imb_get_errno(manager) != 0) {
		free_mb_mgr(manager);
		manager = NULL;
	}
}

static bool ipsec_mb_is_usable(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_manager);
	return manager != NULL;
}

static bool ipsec_mb_set_key(struct gcm *gcm, const uint8_t *key)
{
	manager->gcm128_pre(key, &gcm->expanded);
	return true;
}

/* Writes the tag that the record should have to `tag`. */
static bool ipsec_mb_run(struct gcm *gcm, const struct gcm_record *record, bool encrypts,
			 uint8_t *tag)
{
	const struct gcm_key_data *key = &gcm->expanded;
	struct gcm_context_data state;

	for (uint32_t done = 0; done < record->length;) {
		struct iovec piece =
			vector_piece(record->plain, record->at + done, record->length - done);
		uint8_t *to = encrypts ? record->cipher + done : piece.iov_base;
		const uint8_t *from = encrypts ? piece.iov_base : record->cipher + done;

		if (likely(piece.iov_len == record->length)) {
			(encrypts ? manager->gcm128_enc : manager->gcm128_dec)(
				key, &state, to, from, piece.iov_len, record->nonce,
				record->associated, record->associated_len, tag, GCM_TAG_BYTES);
			return true;
		}
		if (done == 0)
			manager->gcm128_init(key, &state, record->nonce, record->associated,
					     record->associated_len);
		(encrypts ? manager->gcm128_enc_update
			  : manager->gcm128_dec_update)(key, &state, to, from, piece.iov_len);
		done += (uint32_t)piece.iov_len;
	}
	(encrypts ? manager->gcm128_enc_finalize : manager->gcm128_dec_finalize)(key, &state, tag,
										 GCM_TAG_BYTES);
	return true;
}

#else
#define ipsec_mb_is_usable()  false
#define ipsec_mb_set_key(...) false
#define ipsec_mb_run(...)     false
#endif

/* Encrypting writes the record's tag, and decrypting verifies it. */
static bool openssl_run(EVP_CIPHER_CTX *context, const struct gcm_record *record, bool encrypts)
{
	int count;
	bool good = EVP_CipherInit_ex2(context, NULL, NULL, record->nonce, encrypts, NULL) &&
		    (record->associated_len == 0 ||
		     EVP_CipherUpdate(context, NULL, &count, record->associated,
				      (int)record->associated_len));

	for (uint32_t done = 0; good && done < record->length;) {
		struct iovec piece =
			vector_piece(record->plain, record->at + done, record->length - done);
		uint8_t *cipher = record->cipher + done;

		good = EVP_CipherUpdate(context, encrypts ? cipher : piece.iov_base, &count,
					encrypts ? piece.iov_base : cipher, (int)piece.iov_len);
		done += (uint32_t)piece.iov_len;
	}
	if (encrypts)
		return good && EVP_CipherFinal_ex(context, record->cipher, &count) &&
		       EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, GCM_TAG_BYTES,
					   record->tag) > 0;
	return good &&
	       EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, GCM_TAG_BYTES, record->tag) >
		       0 &&
	       EVP_CipherFinal_ex(context, record->cipher, &count) > 0;
}

struct gcm *gcm_new(void)
{
	struct gcm *gcm = aligned_alloc(_Alignof(struct gcm), sizeof(*gcm));

	if (!gcm)
		return NULL;
	gcm->openssl = NULL;
	if (ipsec_mb_is_usable())
		return gcm;
	gcm->openssl = EVP_CIPHER_CTX_new();
	if (gcm->openssl &&
	    EVP_CipherInit_ex2(gcm->openssl, EVP_aes_128_gcm(), NULL, NULL, 1, NULL))
		return gcm;
	gcm_free(gcm);
	return NULL;
}

void gcm_free(struct gcm *gcm)
{
	if (!gcm)
		return;
	EVP_CIPHER_CTX_free(gcm->openssl);
	explicit_bzero(gcm, sizeof(*gcm));
	free(gcm);
}

bool gcm_set_key(struct gcm *gcm, const uint8_t key[GCM_KEY_BYTES])
{
	return gcm->openssl ? EVP_CipherInit_ex2(gcm->openssl, NULL, key, NULL, -1, NULL)
			    : ipsec_mb_set_key(gcm, key);
}

bool gcm_encrypt(struct gcm *gcm, const struct gcm_record *record)
{
	assert(record->length > 0);
	if (gcm->openssl ? openssl_run(gcm->openssl, record, true)
			 : ipsec_mb_run(gcm, record, true, record->tag))
		return true;
	memset(record->cipher, 0, record->length);
	return false;
}

bool gcm_decrypt(struct gcm *gcm, const struct gcm_record *record)
{
	uint8_t tag[GCM_TAG_BYTES];

	assert(record->length > 0);
	if (gcm->openssl ? openssl_run(gcm->openssl, record, false)
			 : ipsec_mb_run(gcm, record, false, tag) &&
				   CRYPTO_memcmp(tag, record->tag, sizeof(tag)) == 0)
		return true;
	for (uint32_t done = 0; done < record->length;) {
		struct iovec piece =
			vector_piece(record->plain, record->at + done, record->length - done);

		memset(piece.iov_base, 0, piece.iov_len);
		done += (uint32_t)piece.iov_len;
	}
	return false;
}
