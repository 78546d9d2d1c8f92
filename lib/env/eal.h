/* SPDX-License-Identifier: BSD-3-Clause */

/* The process's one DPDK EAL. */
#pragma once

#include <stdbool.h>

/* Starts the EAL unless it runs. It then stays until the process ends: DPDK cannot restart it. */
int eal_start(void);

/* Whether the host started it. */
bool eal_is_the_hosts(void);
