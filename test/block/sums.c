/* SPDX-License-Identifier: BSD-3-Clause */

/* A range's sum is its SHA-256. A reactor computes it, so it must allocate nothing. */
#include "block/range.h"

#include <err.h>
#include <stdlib.h>

#include <openssl/crypto.h>

static void *forbid_allocation(size_t size, const char *file, int line)
{
	errx(EXIT_FAILURE, "a sum has made OpenSSL allocate %zu bytes", size);
}

int main(void)
{
	/* The example of FIPS 180-2, appendix B.1. */
	static const char expected[] =
		"\xba\x78\x16\xbf\x8f\x01\xcf\xea\x41\x41\x40\xde\x5d\xae\x22\x23"
		"\xb0\x03\x61\xa3\x96\x17\x7a\x9c\xb4\x10\xff\x61\xf2\x00\x15\xad";
	char text[] = "abc";
	struct block_command command = { .segments = 2, .data = { { text, 1 }, { text + 1, 2 } } };

	if (!CRYPTO_set_mem_functions(forbid_allocation, NULL, NULL))
		errx(EXIT_FAILURE, "OpenSSL has started already");

	struct block_sum sum = range_sum(&command);

	if (memcmp(sum.bytes, expected, sizeof(sum.bytes)) != 0)
		errx(EXIT_FAILURE, "the sum of \"abc\" is wrong");
	return EXIT_SUCCESS;
}
