/* SPDX-License-Identifier: BSD-3-Clause */

/* Sealing frames with AES-GCM, in the same way on every transport that can. */
#include "transport/secure/seal.h"

#include <stdlib.h>

#include "transport/check.h"

/* Under one key, frame n has the records 2n and 2n + 1. */
#define HEAD_RECORD(frame) (2 * (uint64_t)(frame))
#define BODY_RECORD(frame) (2 * (uint64_t)(frame) + 1)
#define NEXT_KEY_RECORD    UINT64_MAX

static bool take_secret(struct seal_stream *stream, const struct seal_secret *secret)
{
	memcpy(stream->iv, secret->iv, sizeof(stream->iv));
	stream->frames = 0;
	stream->bytes = 0;
	return gcm_set_key(stream->gcm, secret->key);
}

struct seal *seal_new(const struct seal_secret *out, const struct seal_secret *in)
{
	struct seal *seal = calloc(1, sizeof(*seal));

	if (seal && (seal->out.gcm = gcm_new()) && (seal->in.gcm = gcm_new()) &&
	    take_secret(&seal->out, out) && take_secret(&seal->in, in))
		return seal;
	seal_free(seal);
	return NULL;
}

void seal_free(struct seal *seal)
{
	if (!seal)
		return;
	gcm_free(seal->out.gcm);
	gcm_free(seal->in.gcm);
	explicit_bzero(seal, sizeof(*seal));
	free(seal);
}

/* RFC 8446, 5.3: the record's number, big-endian and padded on the left, XOR the IV. */
static inline void set_nonce(struct gcm_record *record, const struct seal_stream *stream,
			     uint64_t number)
{
	uint64_t tail;

	memcpy(&tail, stream->iv + GCM_NONCE_BYTES - sizeof(tail), sizeof(tail));
	tail ^= __builtin_bswap64(number);
	memcpy(record->nonce, stream->iv, GCM_NONCE_BYTES - sizeof(tail));
	memcpy(record->nonce + GCM_NONCE_BYTES - sizeof(tail), &tail, sizeof(tail));
}

/* Encrypts or decrypts bytes where they lie. `record` has only the associated data and the tag. */
static inline bool run_in_place(bool (*run)(struct gcm *gcm, const struct gcm_record *record),
				const struct seal_stream *stream, uint64_t number,
				struct gcm_record record, void *bytes, uint32_t length)
{
	record.plain =
		&(struct vector){ .iov = &(struct iovec){ bytes, length }, .length = length };
	record.cipher = bytes;
	record.length = length;
	set_nonce(&record, stream, number);
	return run(stream->gcm, &record);
}

/*
 * The next secret is zeros, encrypted as a record that no frame can be: the REKEY of the Noise
 * framework. The old key cannot be found from it, and OpenSSL's HKDF would allocate.
 */
static OUT_OF_LINE bool replace_key(struct link *link, struct seal_stream *stream)
{
	struct seal_secret next = { 0 };
	uint8_t tag[GCM_TAG_BYTES];
	bool done = run_in_place(gcm_encrypt, stream, NEXT_KEY_RECORD,
				 (struct gcm_record){ .tag = tag }, &next, sizeof(next)) &&
		    take_secret(stream, &next);

	explicit_bzero(&next, sizeof(next));
	stream->key_number++;
	link->reactor->counters.key_updates++;
	return done;
}

static inline uint32_t sum_of(const struct frame_seal *seal)
{
	return check_sum(0, seal, offsetof(struct frame_seal, sum));
}

static inline struct gcm_record head_record(struct frame_seal *seal)
{
	return (struct gcm_record){
		.associated = seal,
		.associated_len = offsetof(struct frame_seal, head_tag),
		.tag = seal->head_tag,
	};
}

/* The padding is the associated data, so that no byte of a frame can change unnoticed. */
static inline struct gcm_record body_record(struct frame_seal *seal, uint8_t *cipher)
{
	return (struct gcm_record){
		.associated = cipher + seal->body_len,
		.associated_len = (uint32_t)align8(seal->body_len) - seal->body_len,
		.length = seal->body_len,
		.cipher = cipher,
		.tag = seal->body_tag,
	};
}

void seal_frame(struct link *link, struct frame_seal *seal, uint8_t *head, uint32_t head_len,
		struct seal_body body, uint8_t *to)
{
	struct seal_stream *out = &link->seal->out;
	bool good = likely(out->frames < (link->opts.frames_per_key ?: SEAL_FRAMES_MAX) &&
			   out->bytes < SEAL_BYTES_MAX) ||
		    replace_key(link, out);

	*seal = (struct frame_seal){ head_len, body.length, .key_number = out->key_number };
	seal->sum = sum_of(seal);
	if (body.length > 0) {
		struct gcm_record record = body_record(seal, to);

		memset(to + body.length, 0, record.associated_len);
		record.plain = body.vector;
		record.at = body.at;
		set_nonce(&record, out, BODY_RECORD(out->frames));
		good = good && gcm_encrypt(out->gcm, &record);
	}
	good = good && run_in_place(gcm_encrypt, out, HEAD_RECORD(out->frames), head_record(seal),
				    head, head_len);
	out->frames++;
	out->bytes += head_len + body.length;
	if (likely(good))
		return;
	memset(head, 0, head_len);
	if (body.length > 0)
		memset(to, 0, body.length);
	link_fail(link, -EIO, "OpenSSL cannot encrypt a frame");
}

bool seal_check_lengths(struct link *link, const struct frame_seal *seal)
{
	return likely(seal->sum == sum_of(seal) && seal->head_len > 0 && seal->head_len % 8 == 0) ||
	       check_mismatch(link, "the start of a frame");
}

bool seal_open_head(struct link *link, struct frame_seal *seal, uint8_t *head)
{
	struct seal_stream *in = &link->seal->in;
	bool has_key = likely(seal->key_number == in->key_number) ||
		       (seal->key_number == in->key_number + 1 && replace_key(link, in));

	return likely(has_key && in->frames < SEAL_FRAMES_MAX &&
		      run_in_place(gcm_decrypt, in, HEAD_RECORD(in->frames), head_record(seal),
				   head, seal->head_len)) ||
	       check_mismatch(link, "the head of a frame");
}

bool seal_open_body(struct link *link, struct frame_seal *seal, uint8_t *body, struct frame *frame)
{
	struct seal_stream *in = &link->seal->in;
	uint64_t number = BODY_RECORD(in->frames++);

	frame->body_len = seal->body_len;
	if (seal->body_len == 0)
		return true;

	struct gcm_record record = body_record(seal, body);
	bool good;

	record.plain = link->events->place ? link->events->place(link, frame, &record.at) : NULL;
	if (record.plain) {
		set_nonce(&record, in, number);
		good = gcm_decrypt(in->gcm, &record);
		frame->placed = seal->body_len;
	} else {
		record.at = 0;
		good = run_in_place(gcm_decrypt, in, number, record, body, seal->body_len);
		frame->body = body;
	}
	return likely(good) || check_mismatch(link, "the body of a frame");
}
