/* SPDX-License-Identifier: BSD-3-Clause */

#include "block/record.h"

#include <fcntl.h>
#include <isa-l/crc.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECORD_MAGIC   "GYREVOL\n"
#define RECORD_VERSION 1U
#define SLOT_BYTES     4096
#define SAVE_TRIES     4U

/* A target that was killed may let go of its disk a moment before it lets go of its record. */
#define LOCK_TRIES  100
#define LOCK_NAP_US 20000

#define SAVE_SLACK_NS (20 * GYRE_MSEC) /* between `saved_at` and the time of its write */

static_assert(sizeof(struct record) == 2864, "the layout is that of the file");

int record_find_member(const struct record *record, const struct block_id *copy)
{
	for (unsigned i = 0; i < record->member_count; i++) {
		if (block_id_equal(&record->members[i].copy, copy))
			return (int)i;
	}
	return -1;
}

bool member_has_address(const struct member *member, const char *address)
{
	return strncmp(member->address, address, sizeof(member->address) - 1) == 0;
}

static int lock(int fd)
{
	for (int tries = 1; flock(fd, LOCK_EX | LOCK_NB) != 0; tries++) {
		if (errno != EWOULDBLOCK)
			return -errno;
		if (tries == LOCK_TRIES)
			return -EBUSY;
		usleep(LOCK_NAP_US);
	}
	return 0;
}

/* Not every folder can be read or synced. Those that cannot are left to the file's own sync. */
static void sync_folder_of(const char *path)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);

	int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0) {
		fsync(fd);
		close(fd);
	}
}

int record_open(const char *path, int creation_flags)
{
	int fd = open(path, O_RDWR | O_CLOEXEC | creation_flags, 0666);
	int error = fd < 0 ? -errno : lock(fd);

	if (!error) {
		sync_folder_of(path);
		return fd;
	}
	if (fd >= 0)
		close(fd);
	return error;
}

static uint32_t checksum(struct record *record)
{
	size_t start = offsetof(struct record, volume);

	return ~crc32_iscsi((unsigned char *)record + start, (int)(sizeof(*record) - start), ~0U);
}

static int load_slot(int fd, off_t offset, struct record *record)
{
	ssize_t length = pread(fd, record, sizeof(*record), offset);

	if (length < 0)
		return -errno;
	if (length == 0)
		return -ENODATA;
	if (length < (ssize_t)offsetof(struct record, checksum) ||
	    memcmp(record->magic, RECORD_MAGIC, sizeof(record->magic)) != 0)
		return -EBADMSG;
	if (record->version > RECORD_VERSION)
		return -EPROTO;
	if (length != sizeof(*record) || record->checksum != checksum(record) ||
	    record->member_count > BLOCK_MIRRORS_MAX)
		return -EBADMSG;
	return 0;
}

/* The first is never older than the second. */
int record_load(int fd, struct record *record)
{
	int error = load_slot(fd, 0, record);

	return error && error != -EPROTO && load_slot(fd, SLOT_BYTES, record) == 0 ? 0 : error;
}

/* 0 if that cannot be told. */
static uint64_t change_time(int fd)
{
	struct stat status;

	if (fstat(fd, &status) != 0)
		return 0;
	return (uint64_t)status.st_ctim.tv_sec * GYRE_SEC + (uint64_t)status.st_ctim.tv_nsec;
}

static int save_slot(int fd, off_t offset, struct record *record)
{
	/* Each write moves the file's time on, and so tells the next what to record. */
	for (unsigned tries = 0; tries < SAVE_TRIES; tries++) {
		record->saved_at = change_time(fd);
		record->checksum = checksum(record);

		ssize_t length = pwrite(fd, record, sizeof(*record), offset);

		if (length != sizeof(*record))
			return length < 0 ? -errno : -ENOSPC;
		if (change_time(fd) <= record->saved_at + SAVE_SLACK_NS)
			break;
	}
	return fdatasync(fd) == 0 ? 0 : -errno;
}

int record_save(int fd, struct record *record)
{
	memcpy(record->magic, RECORD_MAGIC, sizeof(record->magic));
	record->version = RECORD_VERSION;
	return save_slot(fd, 0, record) ?: save_slot(fd, SLOT_BYTES, record);
}

bool record_was_touched(int fd)
{
	uint64_t saved_at = 0;
	struct record record;

	for (off_t offset = 0; offset <= SLOT_BYTES; offset += SLOT_BYTES) {
		if (load_slot(fd, offset, &record) == 0)
			saved_at = MAX(saved_at, record.saved_at);
	}
	return change_time(fd) > saved_at + SAVE_SLACK_NS;
}
