/* SPDX-License-Identifier: BSD-3-Clause */

/* Succeeds if the system allows io_uring. */
#include <liburing.h>

int main(void)
{
	struct io_uring ring;

	return io_uring_queue_init(1, &ring, 0) != 0;
}
