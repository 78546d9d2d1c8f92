/* SPDX-License-Identifier: BSD-3-Clause */

/* Plays the recorded conversations of wire version 1. The first argument is an address. */
#include <sodium/randombytes.h>

#include "scenes.h"

uint8_t first_random_byte = FIRST_RANDOM_BYTE;

/* It stands in front of libsodium's, so that every id, nonce and token is as on the tapes. */
void randombytes_buf(void *const buf, const size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)buf)[i] = (uint8_t)(first_random_byte + i);
}

int main(int argc, char **argv)
{
	return run_tests(NULL, argc, argv);
}
