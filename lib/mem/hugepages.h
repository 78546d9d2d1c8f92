/* SPDX-License-Identifier: BSD-3-Clause */

/* The machine's supply of hugepages, and what to tell its operator when that falls short. */
#pragma once

#include "mem/layout.h"

#define HUGEPAGE_2M ((size_t)2 << 20)
#define HUGEPAGE_1G ((size_t)1 << 30)

/* A shorter pool would leave too much of a 1 GiB page unused. It takes one only if it must. */
#define POOL_MIN_FOR_1G ((size_t)64 << 20)

/*
 * Says in gyre_last_error() why the pool could not have hugepages of either size, and how to add
 * them. Returns -ENOMEM.
 */
int hugepages_explain(const struct layout *layout, bool tried_1g);
