/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How the client's main thread sleeps while the reactors work. A reactor or a signal wakes it, and
 * it looks again at whatever it waits for.
 */
#ifndef PERF_WAKEUP_H
#define PERF_WAKEUP_H

#include <stdint.h>

/* After SIGINT or SIGTERM the process has `wind_up_ns` to end. A second Ctrl-C ends it at once. */
void wakeup_init(uint64_t wind_up_ns);

/* Any thread. */
void wakeup_send(void);

/* Returns after wakeup_send(), or after `timeout_ns`, or for no reason. */
void wakeup_wait(uint64_t timeout_ns);

/* The signal that asked the program to stop, or 0. */
int wakeup_signal(void);

/* If there was such a signal, ends the process by it, so that a shell sees the interruption. */
void wakeup_raise_signal(void);

#endif
