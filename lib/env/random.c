/* SPDX-License-Identifier: BSD-3-Clause */

/* Unguessable bytes. */
#include "env/random.h"

#include <sodium/randombytes.h>

void random_fill(void *bytes, size_t length)
{
	randombytes_buf(bytes, length);
}
