/* SPDX-License-Identifier: BSD-3-Clause */

/* The scene with a bulk call, which RDMA plays in a second way. */
#pragma once

#include "stage.h"

/* More than a ring in shared memory holds, and no multiple of 8. */
#define BULK_BYTES 600001U

/* As far as the WELCOME. */
struct stage *bulk_stage(enum cast cast);
