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

const struct iovec *loan_renew(struct loan **loan, size_t length, size_t *count)
{
	if (*loan)
		loan_return(*loan);
	*loan = loan_new(length);
	*count = (*loan)->count;
	return (*loan)->iov;
}

struct kept {
	struct timer timer;
	struct process *process;
	const struct gyre_buffers *buffers;
	uint8_t bytes[];
};

static void free_kept(struct timer *timer)
{
	struct kept *kept = container_of(timer, struct kept, timer);

	process_enter(kept->process);
	check(iov_equals(kept->buffers->iov, kept->bytes, kept->buffers->length), "right bytes",
	      "buffers changed while the application kept them");
	gyre_buffers_free(kept->buffers);
	process_release(kept->process);
}

void buffers_judge(const struct gyre_result *result, uint64_t keep_ns)
{
	const struct gyre_buffers *buffers = result->buffers;

	check(buffers && buffers->length == result->payload_len &&
		      iov_length(buffers->iov, buffers->count) == buffers->length,
	      "right bytes", "a result's buffers are not as long as its payload");
	for (const struct iovec *iov = buffers->iov; iov < buffers->iov + buffers->count; iov++)
		check(iov->iov_len == 0 || !net_reaches(iov->iov_base, iov->iov_len),
		      "buffers come back clean", "a link can reach a result's buffers");
	if (!one_in(4))
		return;

	struct kept *kept = sim_alloc(sizeof(*kept) + buffers->length);

	gyre_buffers_read(buffers, 0, kept->bytes, buffers->length);
	kept->buffers = gyre_buffers_keep(buffers);
	kept->process = sim.process;
	process_retain(kept->process);
	timer_init(&kept->timer, free_kept);
	sim_after(&kept->timer, keep_ns);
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
