/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * In every program that has the fixture, a buffer is filled with POISON_BYTE when it goes back to
 * its pool. A test fails if poison is in any reply to the fixture's calls, and no
 * pattern has it, so the fixture's server finds it too.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>

/*
 * A small buffer that waits in a reactor's cache has not reached the pool, and is not poisoned.
 * Reactors that are made after this call have no cache.
 */
void poison_bypass_caches(void);

/* Turns it off or on. Poison hides what a buffer last held, and some tests look for just that. */
void poison_enable(bool enable);
