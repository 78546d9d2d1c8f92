/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory that is lent to the library, and the bytes that calls carry. */
#include "loan.h"

#include <sanitizer/asan_interface.h>

#include "net.h"

#define PATTERN_KEYS 65521U
#define BRAND_BITS   7U /* of a byte: its brand, plus 1 */
#define RETURNED     0xa5

static struct loan *returned;
static unsigned outstanding;

const uint8_t *pattern(uint32_t key)
{
	static uint8_t noises[BRANDS][PAYLOAD_LIMIT + PATTERN_KEYS];
	uint8_t *noise = noises[key % BRANDS];
	uint32_t state = key % BRANDS;

	for (size_t i = noise[0] ? sizeof(noises[0]) : 0; i < sizeof(noises[0]); i++) {
		state = state * 1664525U + 1013904223U;
		noise[i] = (uint8_t)((state >> 24 & ~BRAND_BITS) | (key % BRANDS + 1));
	}
	return noise + key / BRANDS % PATTERN_KEYS;
}

bool iov_has_only(const struct iovec *iov, unsigned brand, size_t length)
{
	for (size_t at = 0; at < length; at += iov++->iov_len) {
		const uint8_t *bytes = iov->iov_base;

		for (size_t i = 0; i < MIN(iov->iov_len, length - at); i++) {
			if (bytes[i] != 0 && (bytes[i] & BRAND_BITS) != brand + 1)
				return false;
		}
	}
	return true;
}

void iov_fill(const struct iovec *iov, const uint8_t *bytes, size_t length)
{
	struct vector vector = { .iov = iov, .length = (uint32_t)length };

	vector_write(&vector, 0, bytes, vector.length);
}

bool iov_equals(const struct iovec *iov, const uint8_t *bytes, size_t length)
{
	for (size_t at = 0; at < length; at += iov++->iov_len) {
		if (memcmp(iov->iov_base, bytes + at, MIN(iov->iov_len, length - at)) != 0)
			return false;
	}
	return true;
}

struct loan *loan_new(size_t length)
{
	struct loan *loan = sim_alloc(sizeof(*loan));
	size_t left = length;

	loan->count = one_in(2) ? 1 : chance_spread(1, one_in(8) ? SEGMENTS_MAX + 16 : 8);
	loan->iov = sim_alloc(loan->count * sizeof(*loan->iov));
	loan->memory = sim_alloc_raw(length);
	loan->length = length;
	for (size_t i = 0; i < loan->count; i++) {
		size_t others = loan->count - 1 - i;
		size_t piece = others > 0 ? chance_between(0, 2 * left / (others + 1)) : left;

		left -= piece;
		loan->iov[i] = (struct iovec){ loan->memory + left, piece };
	}
	outstanding++;
	return loan;
}

/* A later read shows as wrong bytes, a later write in loans_settle(), and either one to ASan. */
void loan_return(struct loan *loan)
{
	check(loan->iov, "one completion", "memory was handed back twice");
	check(loan->length == 0 || !net_reaches(loan->memory, loan->length),
	      "buffers come back clean", "a link can still reach %zu bytes that were handed back",
	      loan->length);
	memset(loan->memory, RETURNED, loan->length);
	memset(loan->iov, RETURNED, loan->count * sizeof(*loan->iov));
	ASAN_POISON_MEMORY_REGION(loan->memory, loan->length);
	loan->iov = NULL;
	loan->next = returned;
	returned = loan;
	outstanding--;
}

void loans_settle(void)
{
	check(outstanding == 0, "all comes back", "%u loans were never handed back", outstanding);
	for (; returned; returned = returned->next) {
		const uint8_t *memory = returned->memory;
		size_t length = returned->length;

		ASAN_UNPOISON_MEMORY_REGION(memory, length);
		check(length == 0 || (memory[0] == RETURNED &&
				      memcmp(memory, memory + 1, length - 1) == 0),
		      "buffers come back clean", "memory was written after it was handed back");
	}
}
