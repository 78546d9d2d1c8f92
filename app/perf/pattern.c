/* SPDX-License-Identifier: BSD-3-Clause */

/* The payloads of --verify: bytes that depend on the call, the direction and the offset. */
#include "pattern.h"

#include <endian.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#define BLOCK_BYTES 4096U
#define WORD        sizeof(uint64_t)

/* A walk over a payload, in pieces that each lie within one segment and one block. */
struct walk {
	const struct iovec *segment;
	size_t segment_used;
	size_t offset;
	size_t length;
	uint64_t seed;
	uint64_t block[BLOCK_BYTES / WORD];
};

struct piece {
	void *memory;
	const void *pattern;
	size_t length;
};

static uint64_t scramble(uint64_t value)
{
	value *= UINT64_C(0x9e3779b97f4a7c15);
	return value ^ value >> 32;
}

static size_t intended_length(const struct perf_verify_args *call, enum pattern_direction direction)
{
	return le32toh(direction == PATTERN_TO_SERVER ? call->payload_len : call->reply_len);
}

static void walk_begin(struct walk *walk, const struct perf_verify_args *call,
		       enum pattern_direction direction, const struct iovec *iov, size_t length)
{
	uint64_t lane = scramble(le64toh(call->run) + le32toh(call->lane));

	*walk = (struct walk){ .segment = iov, .length = length };
	walk->seed = scramble(scramble(lane + le64toh(call->sequence) * 2 + direction));
}

static void walk_make_block(struct walk *walk)
{
	size_t words = howmany(MIN(walk->length - walk->offset, BLOCK_BYTES), WORD);
	uint64_t first = walk->seed + walk->offset / WORD;

	for (size_t i = 0; i < words; i++)
		walk->block[i] = htole64(scramble(first + i));
}

static bool walk_next(struct walk *walk, struct piece *piece)
{
	size_t block_used = walk->offset % BLOCK_BYTES;

	if (walk->offset == walk->length)
		return false;
	if (block_used == 0)
		walk_make_block(walk);
	while (walk->segment_used == walk->segment->iov_len) {
		walk->segment++;
		walk->segment_used = 0;
	}
	piece->memory = (char *)walk->segment->iov_base + walk->segment_used;
	piece->pattern = (const char *)walk->block + block_used;
	piece->length = MIN(walk->length - walk->offset, BLOCK_BYTES - block_used);
	piece->length = MIN(piece->length, walk->segment->iov_len - walk->segment_used);
	walk->offset += piece->length;
	walk->segment_used += piece->length;
	return true;
}

void pattern_fill(const struct perf_verify_args *call, enum pattern_direction direction,
		  const struct iovec *iov)
{
	struct piece piece;
	struct walk walk;

	walk_begin(&walk, call, direction, iov, intended_length(call, direction));
	while (walk_next(&walk, &piece))
		memcpy(piece.memory, piece.pattern, piece.length);
}

uint64_t pattern_check(const struct perf_verify_args *call, enum pattern_direction direction,
		       const struct iovec *iov, size_t length)
{
	size_t intended = intended_length(call, direction);
	uint64_t wrong = MAX(length, intended) - MIN(length, intended);
	struct piece piece;
	struct walk walk;

	walk_begin(&walk, call, direction, iov, MIN(length, intended));
	while (walk_next(&walk, &piece))
		wrong += pattern_differences(piece.memory, piece.pattern, piece.length);
	return wrong;
}

uint64_t pattern_differences(const void *first, const void *second, size_t length)
{
	const unsigned char *a = first, *b = second;
	uint64_t count = 0;

	if (memcmp(a, b, length) == 0)
		return 0;
	for (size_t i = 0; i < length; i++)
		count += a[i] != b[i];
	return count;
}
