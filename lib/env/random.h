/* SPDX-License-Identifier: BSD-3-Clause */

/* Unguessable bytes. The simulator links a seeded source. */
#pragma once

#include <stddef.h>

void random_fill(void *bytes, size_t length);
