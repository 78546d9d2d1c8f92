/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping the library's descriptors off the numbers of standard input, output and error. */
#pragma once

/*
 * Puts a placeholder on each of descriptors 0, 1 and 2 that is closed. Call it before opening
 * anything: a socket with one of those numbers would get whatever the host prints. Any thread.
 */
int standard_fds_reserve(void);
