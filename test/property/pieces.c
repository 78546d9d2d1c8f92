/* SPDX-License-Identifier: BSD-3-Clause */

/* Cuts memory into pieces, in the shapes that applications use and in some that none would. */
#include "pieces.h"

#define PAGE       (4 * KIB)
#define PIECES_MAX 900U
#define GAP_MAX    24U
#define MARGIN     ((size_t)64)

enum shape {
	SHAPE_WHOLE,
	SHAPE_PAGES,  /* cut at page edges, from an unaligned start */
	SHAPE_EVEN,   /* pieces of random lengths around one mean */
	SHAPE_CRUMBS, /* pieces of 0 to 8 bytes, among a few long ones */
	SHAPE_TAIL,   /* one long piece, and then dozens of 0 to 8 bytes */
	SHAPES
};

/* Sets the pieces' lengths, and returns how many there are. */
static size_t cut(uint64_t *dice, enum shape shape, size_t length, size_t start, struct iovec *iov)
{
	size_t count = shape == SHAPE_WHOLE ? 1 : 1 + roll_magnitude(dice, PIECES_MAX - 1);
	size_t crumb_max = 1 + roll_magnitude(dice, 7);
	size_t left = length;

	if (shape == SHAPE_PAGES)
		count = MIN((start + length + PAGE - 1) / PAGE, PIECES_MAX);
	if (shape == SHAPE_TAIL)
		count = 2 + roll(dice, 128);
	for (size_t i = 0; i < count; i++) {
		size_t wanted = 0;

		if (shape == SHAPE_PAGES)
			wanted = PAGE - (start + length - left) % PAGE;
		else if (shape == SHAPE_TAIL)
			wanted = roll(dice, crumb_max + 1);
		else if (shape == SHAPE_CRUMBS)
			wanted = roll(dice, one_in(dice, 64) ? left / 2 : crumb_max + 1);
		else if (!one_in(dice, 8))
			wanted = roll(dice, 2 * length / count + 1);
		iov[i].iov_len = MIN(wanted, left);
		left -= iov[i].iov_len;
	}
	iov[shape == SHAPE_TAIL ? 0 : roll(dice, count)].iov_len += left;
	return count;
}

struct pieces pieces_new(uint64_t *dice, struct gyre *gyre, size_t length)
{
	struct iovec iov[PIECES_MAX] = { 0 };
	enum shape shape = roll(dice, SHAPES);
	size_t at = one_in(dice, 4) ? PAGE : MARGIN + roll(dice, PAGE);
	size_t count = cut(dice, shape, length, at % PAGE + (length == 0), iov);
	size_t gap_max = one_in(dice, 4) ? 0 : GAP_MAX; /* a transport may join pieces that touch */
	bool backwards = one_in(dice, 4);
	struct pieces pieces = {
		.iov = scratch(count * sizeof(*iov)),
		.count = count,
		.length = length,
		.arena = *segment_new(at + length + count * gap_max + MARGIN),
	};

	for (size_t n = 0; n < count; n++) {
		size_t i = backwards ? count - 1 - n : n;

		pieces.iov[i].iov_base = (uint8_t *)pieces.arena.iov_base + at;
		pieces.iov[i].iov_len = iov[i].iov_len;
		at += iov[i].iov_len + roll(dice, gap_max + 1);
	}
	pieces_clear(&pieces);
	if (gyre && !one_in(dice, 3))
		register_for_test(gyre, pieces.arena.iov_base,
				  pieces.arena.iov_len / (one_in(dice, 6) ? 2 : 1));
	return pieces;
}

void pieces_clear(const struct pieces *pieces)
{
	memset(pieces->arena.iov_base, GUARD_BYTE, pieces->arena.iov_len);
}

bool pieces_guards_hold(const struct pieces *pieces, size_t used)
{
	const uint8_t *arena = pieces->arena.iov_base;

	for (const struct iovec *piece = pieces->iov; used > 0; piece++) {
		size_t length = MIN(piece->iov_len, used);

		memset(piece->iov_base, GUARD_BYTE, length);
		used -= length;
	}
	return !arena ||
	       (arena[0] == GUARD_BYTE && !memcmp(arena, arena + 1, pieces->arena.iov_len - 1));
}
