/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes and checks patterned payloads. */
#include "fixture.h"

/*
 * A pattern is laid and compared in blocks, to spare slow machines and sanitizers. Each block is a
 * slice of one table of noise, from a start that the seed and the block's number pick.
 */
#define BLOCK  (4 * KIB)
#define STARTS (64 * KIB)

static uint8_t noise[STARTS + BLOCK];

uint32_t random_next(uint64_t *state)
{
	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (uint32_t)(*state >> 32);
}

__attribute__((constructor)) static void make_noise(void)
{
	uint64_t state = 1;

	for (size_t i = 0; i < sizeof(noise); i++) {
		do
			noise[i] = (uint8_t)(random_next(&state) >> 24);
		while (noise[i] == POISON_BYTE || noise[i] == GUARD_BYTE);
	}
}

static const uint8_t *pattern_at(size_t offset, uint64_t seed)
{
	uint64_t state = seed * UINT64_C(0x9e3779b97f4a7c15) + offset / BLOCK;

	return noise + random_next(&state) % STARTS + offset % BLOCK;
}

static bool walk(const struct iovec *iov, size_t count, size_t length, uint64_t seed, bool fill)
{
	size_t offset = 0;

	for (size_t i = 0; i < count; i++) {
		size_t end = MIN(offset + iov[i].iov_len, length);

		for (uint8_t *at = iov[i].iov_base; offset < end;) {
			size_t run = MIN(BLOCK - offset % BLOCK, end - offset);

			if (fill)
				memcpy(at, pattern_at(offset, seed), run);
			else if (memcmp(at, pattern_at(offset, seed), run) != 0)
				return false;
			at += run;
			offset += run;
		}
	}
	return offset == length;
}

void pattern_fill(const struct iovec *iov, size_t count, size_t length, uint64_t seed)
{
	walk(iov, count, length, seed, true);
}

bool pattern_holds(const struct iovec *iov, size_t count, size_t length, uint64_t seed)
{
	return walk(iov, count, length, seed, false);
}

void pattern_fill_flat(void *memory, size_t length, uint64_t seed)
{
	pattern_fill(&(struct iovec){ memory, length }, 1, length, seed);
}

bool pattern_holds_flat(const void *memory, size_t length, uint64_t seed)
{
	return pattern_holds(&(struct iovec){ (void *)memory, length }, 1, length, seed);
}

bool has_run_of(uint8_t byte, const struct iovec *iov, size_t length)
{
	uint8_t run[8];

	memset(run, byte, sizeof(run));
	for (size_t i = 0; length > 0; i++) {
		const uint8_t *start = iov[i].iov_base;
		size_t size = MIN(iov[i].iov_len, length);
		const uint8_t *first =
			size ? memchr(start, byte, size) : NULL; /* the quicker search */

		if (first && memmem(first, size - (size_t)(first - start), run, sizeof(run)))
			return true;
		length -= size;
	}
	return false;
}

struct iovec *segment_new(size_t length)
{
	struct iovec *segment = scratch(sizeof(*segment));

	*segment = (struct iovec){ scratch(length), length };
	return segment;
}

struct registration {
	struct gyre *gyre;
	void *memory;
};

static void unregister(void *arg)
{
	struct registration *registration = arg;

	CHECK_OK(gyre_memory_unregister(registration->gyre, registration->memory));
}

void register_for_test(struct gyre *gyre, void *memory, size_t length)
{
	struct registration *registration = scratch(sizeof(*registration));

	*registration = (struct registration){ gyre, memory };
	CHECK_OK(gyre_memory_register(gyre, memory, MAX(length, 1)));
	defer(unregister, registration);
}

struct iovec *registered_segment(size_t length)
{
	struct iovec *segment = segment_new(length);

	register_for_test(shared_runtime(), segment->iov_base, length);
	return segment;
}
