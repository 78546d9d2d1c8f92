/* SPDX-License-Identifier: BSD-3-Clause */

/* shm://name: rings in shared memory, between processes of one user. */
#pragma once

#include "transport/transport.h"

extern const struct transport shm_transport;
