/* SPDX-License-Identifier: BSD-3-Clause */

/* What sysfs says of the block device that a descriptor has open. */
#ifndef BLOCK_SYSFS_H
#define BLOCK_SYSFS_H

#include <limits.h>
#include <stdbool.h>

#define SYSFS_TEXT_MAX PATH_MAX

/* Reads an attribute, without its newline. Returns false if it is absent or empty. */
bool sysfs_read(int fd, const char *name, char *text);

/* Like sysfs_read(), but for a partition it reads the whole device's attribute. */
bool sysfs_read_of_whole(int fd, const char *name, char *text);

/* Gives the device's place among the host's buses. */
bool sysfs_place(int fd, char *text);

#endif
