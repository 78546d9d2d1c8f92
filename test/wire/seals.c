/* SPDX-License-Identifier: BSD-3-Clause */

/* Sealing and opening frames with OpenSSL's AES-128-GCM. */
#include "seals.h"

#include <openssl/evp.h>

#include "sums.h"

#define KEY_BYTES   16U
#define IV_BYTES    12U
#define TAG_BYTES   16U
#define BODY_TAG_AT 16U
#define HEAD_TAG_AT 32U

struct record {
	uint64_t number;
	struct bytes text, associated;
	uint8_t *tag;
};

/* Encrypts a record that goes outward, and decrypts and verifies one that comes in. */
static void apply_key(const struct peer *peer, enum direction way, struct record record)
{
	const uint8_t *secret = peer->secrets[way];
	struct bytes nonce = bytes_copy(secret + KEY_BYTES, IV_BYTES);
	EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
	bool sealing = way == peer->outward;
	int length;

	for (unsigned i = 0; i < 8; i++)
		nonce.data[IV_BYTES - 1 - i] ^= (uint8_t)(record.number >> 8 * i);

	bool is_authentic =
		EVP_CipherInit(cipher, EVP_aes_128_gcm(), secret, nonce.data, sealing) &&
		EVP_CipherUpdate(cipher, NULL, &length, record.associated.data,
				 (int)record.associated.length) &&
		EVP_CipherUpdate(cipher, record.text.data, &length, record.text.data,
				 (int)record.text.length) &&
		(sealing ||
		 EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, record.tag)) &&
		EVP_CipherFinal(cipher, record.text.data, &length) &&
		(!sealing ||
		 EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, record.tag));

	EVP_CIPHER_CTX_free(cipher);
	CHECK(is_authentic);
}

static void apply_to_frame(struct peer *peer, enum direction way, struct frame frame, uint8_t *seal)
{
	uint64_t number = 2 * (uint64_t)peer->sealed_frames[way]++;
	struct bytes padding = { frame.body.data + frame.body.length, -frame.body.length % 8 };

	if (frame.body.length > 0)
		apply_key(peer, way,
			  (struct record){ number + 1, frame.body, padding, seal + BODY_TAG_AT });
	apply_key(peer, way,
		  (struct record){ number, frame.head, { seal, HEAD_TAG_AT }, seal + HEAD_TAG_AT });
}

/* Writes a seal whose tags are still zeros. */
static void begin_seal(struct frame frame, uint8_t *seal)
{
	memset(seal, 0, SEAL_BYTES);
	put(seal, 4, frame.head.length);
	put(seal + 4, 4, frame.body.length);
	put(seal + 12, 4, crc32c(0, seal, 12));
}

void frame_seal(struct peer *peer, struct frame frame, uint8_t *seal)
{
	begin_seal(frame, seal);
	apply_to_frame(peer, peer->outward, frame, seal);
}

void frame_unseal(struct peer *peer, struct frame frame, const uint8_t *seal)
{
	uint8_t expected[SEAL_BYTES];

	begin_seal(frame, expected);
	CHECK_OK(memcmp(seal, expected, frame.body.length > 0 ? BODY_TAG_AT : HEAD_TAG_AT));
	apply_to_frame(peer, !peer->outward, frame, bytes_copy(seal, SEAL_BYTES).data);
}
