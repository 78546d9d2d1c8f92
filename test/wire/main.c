/* SPDX-License-Identifier: BSD-3-Clause */

/* Plays the recorded conversations of wire version 1. The first argument is an address. */
#include <sys/random.h>
#include <sys/syscall.h>

#include "scenes.h"

uint8_t first_random_byte = FIRST_RANDOM_BYTE;
bool truly_random;

/* It stands in front of the C library's, so that every id, nonce and token is as on the tapes. */
ssize_t getrandom(void *buffer, size_t length, unsigned flags)
{
	if (truly_random)
		return syscall(SYS_getrandom, buffer, length, flags);
	for (size_t i = 0; i < length; i++)
		((uint8_t *)buffer)[i] = (uint8_t)(first_random_byte + i);
	return (ssize_t)length;
}

int main(int argc, char **argv)
{
	return run_tests(NULL, argc, argv);
}
