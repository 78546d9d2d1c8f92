/* SPDX-License-Identifier: BSD-3-Clause */

/* Making and verifying the sums. */
#include "sums.h"

#define POLYNOMIAL 0x82f63b78U /* Castagnoli's, with its bits reversed */

#define MAGIC_BYTES     4U
#define REQUEST_MARK_AT 10U
#define REQUEST_SUM_AT  12U
#define VERDICT_SUM_AT  136U
#define VERDICT_MARK_AT 143U

uint32_t crc32c(uint32_t sum, const void *data, size_t length)
{
	const uint8_t *bytes = data;

	sum = ~sum;
	for (size_t bit = 0; bit < 8 * length; bit++)
		sum = sum >> 1 ^ ((sum ^ bytes[bit / 8] >> bit % 8) & 1 ? POLYNOMIAL : 0);
	return ~sum;
}

/* The sum of bytes that hold it, at `at`. It is taken as if those four were zeros. */
static uint32_t sum_around(const uint8_t *bytes, uint32_t length, uint32_t at)
{
	struct bytes copy = bytes_copy(bytes, length);

	put(copy.data + at, 4, 0);
	return crc32c(0, copy.data, length);
}

bool request_is_checked(const uint8_t *request)
{
	uint64_t mark = get(request + REQUEST_MARK_AT, 2);
	uint32_t sum = sum_around(request + MAGIC_BYTES, REQUEST_BYTES - MAGIC_BYTES,
				  REQUEST_SUM_AT - MAGIC_BYTES);

	CHECK_LE(mark, 1);
	CHECK_EQ(get(request + REQUEST_SUM_AT, 4), mark ? sum : 0);
	return mark != 0;
}

bool verdict_is_checked(const uint8_t *verdict)
{
	uint8_t mark = verdict[VERDICT_MARK_AT];

	CHECK(mark == 0 || mark == UINT8_MAX);
	CHECK_EQ(get(verdict + VERDICT_SUM_AT, 4),
		 mark ? sum_around(verdict, VERDICT_BYTES, VERDICT_SUM_AT) : 0);
	return mark != 0;
}

static void write_check(struct frame frame, uint32_t serial, uint8_t *check)
{
	const uint32_t lengths[] = { frame.head.length, frame.body.length, serial };

	put(check, 4, serial);
	put(check + 4, 4, crc32c(0, lengths, sizeof(lengths)));
	put(check + 8, 4, crc32c(0, frame.body.data, frame.body.length));
	put(check + 12, 4, crc32c(crc32c(0, check, 12), frame.head.data, frame.head.length));
}

void frame_check(struct peer *peer, struct frame frame, uint8_t *check)
{
	if (peer->checked)
		write_check(frame, peer->frames[peer->outward]++, check);
}

void frame_verify(struct peer *peer, struct frame frame, const uint8_t *check)
{
	uint8_t expected[CHECK_BYTES];

	if (!peer->checked)
		return;
	write_check(frame, peer->frames[!peer->outward]++, expected);
	for (unsigned at = 0; at < CHECK_BYTES; at += 4)
		CHECK_EQ(get(check + at, 4), get(expected + at, 4));
}
