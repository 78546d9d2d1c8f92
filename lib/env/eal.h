/* SPDX-License-Identifier: BSD-3-Clause */

/* The process's one DPDK EAL. */
#pragma once

#include <stdbool.h>

/*
 * Starts the EAL unless it runs. It then stays until the process ends: DPDK cannot restart it. For
 * that reason a failure inside DPDK is final. After any other, a later call tries again.
 */
int eal_start(void);

/* Whether the EAL is running, and it was the host application that started it. */
bool eal_is_the_hosts(void);
