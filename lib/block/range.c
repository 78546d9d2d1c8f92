/* SPDX-License-Identifier: BSD-3-Clause */

/* OpenSSL 3 deprecates SHA256_Init(), but what it has in its place allocates for each sum. */
#define OPENSSL_API_COMPAT 10101

#include "block/range.h"

#include <openssl/sha.h>
#include <sys/param.h>

int range_alloc(struct gyre *gyre, struct gyre_reactor *reactor, struct block_command *command)
{
	command->segments = 0;
	for (uint64_t left = command->length; left > 0; command->segments++) {
		struct iovec *segment = &command->data[command->segments];

		segment->iov_len = MIN(left, GYRE_BUFFER_MAX);
		left -= segment->iov_len;
		if (gyre_buffer_alloc(gyre, reactor, segment->iov_len, &segment->iov_base) != 0) {
			range_free(gyre, reactor, command);
			return -EBUSY;
		}
	}
	return 0;
}

void range_free(struct gyre *gyre, struct gyre_reactor *reactor, struct block_command *command)
{
	while (command->segments > 0)
		gyre_buffer_free(gyre, reactor, command->data[--command->segments].iov_base);
}

static bool is_blank(const struct block_command *command)
{
	for (unsigned i = 0; i < command->segments; i++) {
		const char *bytes = command->data[i].iov_base;

		if (*bytes != 0 || memcmp(bytes, bytes + 1, command->data[i].iov_len - 1) != 0)
			return false;
	}
	return true;
}

/* A CRC would not do: blocks that end in their own CRC all have the same one. */
struct block_sum range_sum(const struct block_command *command)
{
	struct block_sum sum = { 0 };
	SHA256_CTX state;

	static_assert(sizeof(sum.bytes) == SHA256_DIGEST_LENGTH, "a sum is a SHA-256");
	if (is_blank(command))
		return sum;
	SHA256_Init(&state);
	for (unsigned i = 0; i < command->segments; i++)
		SHA256_Update(&state, command->data[i].iov_base, command->data[i].iov_len);
	SHA256_Final(sum.bytes, &state);
	return sum;
}

void range_cover(struct claim *claim, const struct block_command *command, uint64_t unit)
{
	claim->start = command->offset - command->offset % unit;
	claim->end = roundup(command->offset + command->length, unit);
}
