/* SPDX-License-Identifier: BSD-3-Clause */

/* Copying out of and into a payload that lies in several segments. */
#include "mem/vector.h"

void vector_gather(struct vector *vector, uint32_t at, void *to, uint32_t length)
{
	for (uint32_t done = 0; done < length;) {
		struct iovec piece = vector_piece(vector, at + done, length - done);

		memcpy((uint8_t *)to + done, piece.iov_base, piece.iov_len);
		done += (uint32_t)piece.iov_len;
	}
}

void vector_scatter(struct vector *vector, uint32_t at, const void *from, uint32_t length)
{
	for (uint32_t done = 0; done < length;) {
		struct iovec piece = vector_piece(vector, at + done, length - done);

		memmove(piece.iov_base, (const uint8_t *)from + done, piece.iov_len);
		done += (uint32_t)piece.iov_len;
	}
}
