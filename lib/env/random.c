/* SPDX-License-Identifier: BSD-3-Clause */

/* Unguessable bytes. */
#include "env/random.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

/* Up to 256 bytes come whole, so this fails only where the system call is forbidden. */
void random_fill(void *bytes, size_t length)
{
	if (TEMP_FAILURE_RETRY(getrandom(bytes, length, 0)) != (ssize_t)length)
		abort();
}
