/* SPDX-License-Identifier: BSD-3-Clause */

#include "stamp.h"

#include "sysfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <uuid.h>

#define RECORD_SUFFIX ".gyre"
#define NAME_BYTES    (3 * SYSFS_TEXT_MAX)

static uint64_t nanoseconds(const struct statx_timestamp *time)
{
	return (uint64_t)time->tv_sec * GYRE_SEC + time->tv_nsec;
}

static int examine(int fd, struct statx *status)
{
	return statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, status) ? -errno : 0;
}

/* Inode numbers are used again, but not with the same birth and generation. */
static void name_file(int fd, char *name, size_t size)
{
	struct statx status = { 0 };
	long generation = 0;

	examine(fd, &status);
	ioctl(fd, FS_IOC_GETVERSION, &generation);
	snprintf(name, size, "file %" PRIu64 " %" PRIu64 " %ld", (uint64_t)status.stx_ino,
		 status.stx_mask & STATX_BTIME ? nanoseconds(&status.stx_btime) : 0, generation);
}

/* Its number and its name in /dev may go to another device at the next boot. */
static void name_whole_device(int fd, char *name, size_t size)
{
	static const char *const ids[] = { "dm/uuid", "md/uuid", "wwid", "device/wwid", "serial" };
	char text[SYSFS_TEXT_MAX];
	struct utsname host;

	for (size_t i = 0; i < sizeof(ids) / sizeof(*ids); i++) {
		if (sysfs_read_of_whole(fd, ids[i], text)) {
			snprintf(name, size, "device %s", text);
			return;
		}
	}

	int backing = sysfs_read_of_whole(fd, "loop/backing_file", text)
			      ? open(text, O_RDONLY | O_CLOEXEC)
			      : -1;

	if (backing >= 0) {
		name_file(backing, name, size);
		close(backing);
		return;
	}
	uname(&host);
	snprintf(name, size, "place %s %s", host.nodename, sysfs_place(fd, text) ? text : "");
}

static struct block_id identify(const struct disk *disk, const struct statx *status)
{
	char name[NAME_BYTES], start[SYSFS_TEXT_MAX], offset[SYSFS_TEXT_MAX];
	struct block_id id;

	if (disk->is_device) {
		name_whole_device(disk->cached, name, sizeof(name));
		sysfs_read(disk->cached, "start", start);
		sysfs_read_of_whole(disk->cached, "loop/offset", offset);

		size_t length = strlen(name);

		/* Without sysfs, only its number is left to go by. */
		if (sysfs_read(disk->cached, "dev", (char[SYSFS_TEXT_MAX]){ 0 }))
			snprintf(name + length, sizeof(name) - length, " %s %s", start, offset);
		else
			snprintf(name + length, sizeof(name) - length, " %u:%u",
				 status->stx_rdev_major, status->stx_rdev_minor);
	} else {
		name_file(disk->cached, name, sizeof(name));
	}
	uuid_generate_sha1(id.bytes, *uuid_get_template("url"), name, strlen(name));
	return id;
}

/* A sample that cannot be read counts as zeroes, so that a bad sector does not stop a target. */
static void take_samples(const struct disk *disk, uint64_t size, struct block_stamp *stamp)
{
	for (unsigned i = 0; i < BLOCK_SAMPLES && block_sample_offset(stamp, i) < size; i++) {
		_Alignas(DISK_PAGE) unsigned char page[DISK_PAGE] = { 0 };
		uuid_t hash;
		uint64_t offset = block_sample_offset(stamp, i) / DISK_PAGE * DISK_PAGE;

		if (pread(disk->direct >= 0 ? disk->direct : disk->cached, page, sizeof(page),
			  (off_t)offset) < 0)
			memset(page, 0, sizeof(page));
		uuid_generate_sha1(hash, *uuid_get_template("oid"), (const char *)page,
				   MIN(size - offset, sizeof(page)));
		memcpy(&stamp->samples[i], hash, sizeof(*stamp->samples));
	}
}

int stamp_disk(void *arg, uint64_t size, struct block_stamp *stamp)
{
	const struct disk *disk = arg;
	struct statx status = { 0 };

	/* A flush leaves the file's times in memory, and after a power cut they would differ. */
	int error = !disk->read_only && fsync(disk->cached) != 0 ? -errno
								 : examine(disk->cached, &status);

	if (error)
		return error;
	stamp->identity = identify(disk, &status);
	if (!disk->is_device) {
		stamp->modified = nanoseconds(&status.stx_mtime);
		stamp->changed = nanoseconds(&status.stx_ctime);
	}
	take_samples(disk, size, stamp);
	return 0;
}

/* Beside a file that is mounted by itself, as in a container, a record would not last as long. */
char *stamp_default_record(const struct disk *disk)
{
	char real[PATH_MAX], *path;
	struct statx status;

	if (disk->is_device || examine(disk->cached, &status) != 0 ||
	    (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) || !realpath(disk->path, real) ||
	    asprintf(&path, "%s" RECORD_SUFFIX, real) < 0)
		return NULL;
	return path;
}
