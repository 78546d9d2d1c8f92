/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sealing against published vectors: test cases 2 to 4 of "The Galois/Counter Mode of Operation",
 * by McGrew and Viega, as submitted to NIST. With the right IV, a frame's body is such a case.
 */
#include <isa-l/crc.h>
#include <openssl/crypto.h>

#include "check.h"
#include "transport/check.h"
#include "transport/secure/seal.h"

#define KEY   "feffe9928665731c6d6a8f9467308308"
#define NONCE "cafebabefacedbaddecaf888"
#define PLAIN                                                                                      \
	"d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"                         \
	"1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b391aafd255"
#define CIPHER                                                                                     \
	"42831ec2217774244b7221b784d0d49ce3aa212f2c02a4e035c17e2329aca12e"                         \
	"21d514b25466931c7d8f6a5aac84aa051ba30b396a0aac973d58e091473f5985"
#define TAG   "4d5c2af327cd64a62cf35abd2ba6fab4"
#define ZEROS "00000000000000000000000000000000"

static const struct {
	const char *key, *nonce, *associated, *plain, *cipher, *tag;
	uint32_t length;
} cases[] = {
	{ ZEROS, ZEROS, "", ZEROS, "0388dace60b6a392f328c2b971b2fe78",
	  "ab6e47d42cec13bdf53a67b21257bddf", 16 },
	{ KEY, NONCE, "", PLAIN, CIPHER, TAG, 64 },
	{ KEY, NONCE, "feedfacedeadbeeffeedfacedeadbeefabaddad2", PLAIN, CIPHER,
	  "5bc94fbc3221a5db94fae95ae7121a47", 60 },
};

struct bytes {
	uint8_t at[64];
	size_t length;
};

static struct bytes from_hex(const char *hex)
{
	struct bytes bytes = { 0 };

	CHECK(OPENSSL_hexstr2buf_ex(bytes.at, sizeof(bytes.at), &bytes.length, hex, 0));
	return bytes;
}

static bool is_hex(const void *bytes, const char *hex, size_t length)
{
	return memcmp(bytes, from_hex(hex).at, length) == 0;
}

/* These three stand in for the rest of the library. */
uint32_t check_sum(uint32_t sum, const void *data, size_t length)
{
	return ~crc32_iscsi((unsigned char *)data, (int)length, ~sum);
}

bool check_mismatch(struct link *link, const char *what)
{
	return false;
}

void link_fail(struct link *link, int error, const char *format, ...)
{
	FAIL("%s", format);
}

static void check_case(struct gcm *gcm, size_t index, uint32_t cut)
{
	uint32_t length = cases[index].length;
	struct bytes plain = from_hex(cases[index].plain), cipher, tag;
	struct bytes associated = from_hex(cases[index].associated);
	struct iovec iov[] = { { plain.at, cut }, { plain.at + cut, length - cut } };
	struct gcm_record record = {
		.associated = associated.at,
		.associated_len = (uint32_t)associated.length,
		.plain = &(struct vector){ .iov = iov, .length = length },
		.length = length,
		.cipher = cipher.at,
		.tag = tag.at,
	};

	memcpy(record.nonce, from_hex(cases[index].nonce).at, GCM_NONCE_BYTES);
	CHECK(gcm_set_key(gcm, from_hex(cases[index].key).at) && gcm_encrypt(gcm, &record));
	CHECK(is_hex(cipher.at, cases[index].cipher, length));
	CHECK(is_hex(tag.at, cases[index].tag, GCM_TAG_BYTES));
	memset(plain.at, 1, length);
	CHECK(gcm_decrypt(gcm, &record) && is_hex(plain.at, cases[index].plain, length));
	tag.at[cut % GCM_TAG_BYTES] ^= 1;
	CHECK(!gcm_decrypt(gcm, &record) && is_hex(plain.at, "00", length));
}

TEST(the_cipher_gives_the_published_results_wherever_the_text_is_cut)
{
	struct gcm *gcm = gcm_new();

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		for (uint32_t cut = 0; cut <= cases[i].length; cut++)
			check_case(gcm, i, cut);
	}
	gcm_free(gcm);
}

/* A link that reads its own frames. */
static struct link *loop_new(const struct seal_secret *secret)
{
	static const struct link_events events;
	static struct gyre_reactor reactor;
	static struct link link;

	seal_free(link.seal);
	link = (struct link){ .events = &events, .reactor = &reactor };
	link.seal = seal_new(secret, secret);
	return &link;
}

/* The secret under which the record with this number has the key and the nonce of case 3. */
static struct seal_secret secret_for(uint64_t record)
{
	struct seal_secret secret;

	memcpy(secret.key, from_hex(KEY).at, sizeof(secret.key));
	memcpy(secret.iv, from_hex(NONCE).at, sizeof(secret.iv));
	for (unsigned i = 0; i < 8; i++)
		secret.iv[11 - i] ^= (uint8_t)(record >> 8 * i);
	return secret;
}

struct sealed {
	struct frame_seal seal;
	uint8_t head[64], body[64];
};

/* Its head and its body are both the plain text of case 3. */
static struct sealed send_frame(struct link *link, uint32_t body_len)
{
	struct bytes plain = from_hex(PLAIN);
	struct vector vector = { .iov = &(struct iovec){ plain.at, 64 }, .length = 64 };
	struct sealed frame = { 0 };

	memcpy(frame.head, plain.at, 64);
	seal_frame(link, &frame.seal, frame.head, 64, (struct seal_body){ &vector, 0, body_len },
		   frame.body);
	return frame;
}

static bool opens(struct link *link, struct sealed frame)
{
	return seal_check_lengths(link, &frame.seal) &&
	       seal_open_head(link, &frame.seal, frame.head) &&
	       seal_open_body(link, &frame.seal, frame.body, &(struct frame){ 0 }) &&
	       is_hex(frame.head, PLAIN, 64) && is_hex(frame.body, PLAIN, frame.seal.body_len);
}

TEST(a_records_nonce_is_its_number_xor_the_iv)
{
	static const uint32_t frames[] = { 0, 1, 200, SEAL_FRAMES_MAX - 1 };

	for (size_t i = 0; i < 2 * COUNT_OF(frames); i++) {
		struct seal_secret secret = secret_for(2 * (uint64_t)frames[i / 2] + i % 2);
		struct link *link = loop_new(&secret);

		link->seal->out.frames = link->seal->in.frames = frames[i / 2];

		struct sealed frame = send_frame(link, 64);

		CHECK(is_hex(i % 2 ? frame.body : frame.head, CIPHER, 64));
		CHECK(i % 2 == 0 || is_hex(frame.seal.body_tag, TAG, GCM_TAG_BYTES));
		CHECK(opens(link, frame));
	}
}

TEST(a_key_is_replaced_by_its_own_last_record_before_either_limit)
{
	struct seal_secret secret = secret_for(UINT64_MAX), next;

	for (size_t i = 0; i < sizeof(next); i++)
		((uint8_t *)&next)[i] = from_hex(PLAIN).at[i] ^ from_hex(CIPHER).at[i];

	struct sealed expected = send_frame(loop_new(&next), 64);

	CHECK(SEAL_FRAMES_MAX < 1U << 24 && SEAL_BYTES_MAX + 2 * MIB < UINT64_C(1) << 36);
	for (unsigned by_bytes = 0; by_bytes < 2; by_bytes++) {
		struct link *link = loop_new(&secret);

		if (by_bytes)
			link->seal->out.bytes = SEAL_BYTES_MAX - 100;
		else
			link->seal->out.frames = link->seal->in.frames = SEAL_FRAMES_MAX - 1;

		struct sealed last = send_frame(link, 64), first = send_frame(link, 64);

		CHECK(last.seal.key_number == 0 && first.seal.key_number == 1);
		CHECK(memcmp(first.body, expected.body, 64) == 0);
		CHECK(opens(link, last) && opens(link, first));
		CHECK(send_frame(link, 0).seal.key_number == 1);
	}
}

TEST(no_bit_of_a_frame_can_change_unnoticed)
{
	struct seal_secret secret = secret_for(0);

	for (uint32_t body_len = 0; body_len <= 59; body_len += 59) {
		struct sealed frame = send_frame(loop_new(&secret), body_len);
		size_t length = offsetof(struct sealed, body) + align8(body_len);

		for (size_t bit = 0; bit < 8 * length; bit++) {
			struct sealed changed = frame;

			((uint8_t *)&changed)[bit / 8] ^= (uint8_t)(1U << bit % 8);
			CHECK(!opens(loop_new(&secret), changed));
		}
		CHECK(opens(loop_new(&secret), frame));
	}
}

int main(int argc, char **argv)
{
	return run_tests("tcp://127.0.0.1:0", argc, argv);
}
