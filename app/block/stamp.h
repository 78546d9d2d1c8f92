/* SPDX-License-Identifier: BSD-3-Clause */

/* Telling one file or device from another, and from what it was before something wrote to it. */
#ifndef BLOCK_STAMP_H
#define BLOCK_STAMP_H

#include "block/target.h"
#include "disk.h"

/* For block_disk_ops. What it computes is stored in records, and so must not change. */
int stamp_disk(void *disk, uint64_t size, struct block_stamp *stamp);

/* The path of the record beside a file, for free(). NULL if there is no such place. */
char *stamp_default_record(const struct disk *disk);

#endif
