/* SPDX-License-Identifier: BSD-3-Clause */

/* The file or device that is served. Its functions block, and say why they fail. */
#ifndef BLOCK_DISK_H
#define BLOCK_DISK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What O_DIRECT is used for starts and ends on a multiple of this. */
#define DISK_PAGE 4096U

struct disk {
	const char *path;
	dev_t device; /* these two name the file that the path led to at first */
	ino_t inode;
	uint64_t size; /* when it was opened */
	bool read_only;
	bool is_device;
	int cached;
	int direct; /* with O_DIRECT, or -1 if the file does not allow that */
	/* Linux reports lost writes to one sync only. No later one may pass for a success. */
	_Atomic int sync_error;
	_Atomic int uring_error; /* why a queue uses worker threads, or 0 if all have io_uring */
};

/* Waits until no other target can write to the file. Close it even if this fails. */
bool disk_open(struct disk *disk, const char *path, bool read_only);

/* Returns a new descriptor, to which Linux reports lost writes apart from all others, or -1. */
int disk_reopen(const struct disk *disk);

/* Its size now, or 0 if that cannot be told. */
uint64_t disk_size(const struct disk *disk);

/* These two are for block_disk_ops. */
bool disk_is_blank(void *disk, bool read);
bool disk_trims_to_zeroes(void *disk);

void disk_close(struct disk *disk);

#endif
