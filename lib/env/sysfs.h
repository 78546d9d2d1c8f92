/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading the kernel's files of one number. */
#pragma once

/* The decimal number in the file whose path is formatted here, or `absent` if there is none. */
long sysfs_number(long absent, const char *format, ...) __attribute__((format(printf, 2, 3)));
