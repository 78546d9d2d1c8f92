/* SPDX-License-Identifier: BSD-3-Clause */

/* Telling the log when a CPU quota holds the process back. */
#pragma once

#include "reactor/shared.h"

/* Looks at the quota now, and then from time to time until the runtime is freed. */
int quota_watch_start(struct gyre *gyre);
