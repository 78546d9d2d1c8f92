/* SPDX-License-Identifier: BSD-3-Clause */

/* A stand-in for getaddrinfo(), which asks no name server. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define NAME "storage.test"

/* These have the host of `test_address`: one name, and all those with a prefix. */
#define QUICK_NAME  "localhost"
#define SLOW_PREFIX "slow-"

extern struct resolver {
	atomic_uint hosts;     /* NAME has 127.0.0.N for each bit N of this */
	const char *slow_name; /* new for each test, since Gyre keeps a slow answer for a while */
	_Atomic uint64_t delay_ns; /* that each lookup of a slow name takes */
	atomic_bool held;          /* those lookups do not end */
	atomic_uint waiting;       /* how many of them are under way */
} resolver;

/* Both choose a `slow_name`. Its lookups take that long, or last until the release. */
void resolver_delay(uint64_t ns);
void resolver_hold(void);

/* Lets the lookups end, and waits until they have. The end of a test does this too. */
void resolver_release(void *unused);
