/* SPDX-License-Identifier: BSD-3-Clause */

/* The monotonic clock. The simulator links one of its own. */
#pragma once

#include <stdint.h>

/* Once, after the EAL has started. */
void clock_calibrate(void);

uint64_t clock_now(void);
