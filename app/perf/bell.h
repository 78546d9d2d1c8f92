/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How the client's main thread sleeps while the reactors work. A reactor or a signal rings, and the
 * main thread looks again at whatever it waits for.
 */
#ifndef PERF_BELL_H
#define PERF_BELL_H

#include <stdint.h>

/* Takes SIGINT and SIGTERM, which then leave `wind_up_ns`. A second Ctrl-C leaves no time. */
void bell_init(uint64_t wind_up_ns);

/* Any thread. */
void bell_ring(void);

/* Returns after a ring, or after `timeout_ns`, or for no reason. */
void bell_wait(uint64_t timeout_ns);

/* The signal that asked the program to stop, or 0. */
int bell_signal(void);

/* If there was such a signal, ends the process by it, so that a shell sees the interruption. */
void bell_obey_signal(void);

#endif
