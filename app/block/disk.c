/* SPDX-License-Identifier: BSD-3-Clause */

/* Opening the disk twice, with and without the page cache, and keeping other writers out. */
#include "disk.h"

#include "console.h"
#include "sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * Each descriptor locks a byte of its own. Such a lock lasts until the descriptor's last I/O is
 * over, so the writes of a target that was killed cannot land on top of its successor's.
 */
enum {
	CACHED_BYTE,
	DIRECT_BYTE,
	LOCKED_BYTES,
};

static bool complain(const struct disk *disk, const char *verb)
{
	console_say("cannot %s %s: %s", verb, disk->path, strerror(errno));
	return false;
}

static bool lock(int fd, int how, short type, off_t start, off_t length)
{
	struct flock range = { .l_type = type, .l_start = start, .l_len = length };

	return fcntl(fd, how, &range) == 0;
}

static bool await_other_writers(const struct disk *disk)
{
	if (!lock(disk->cached, F_OFD_SETLK, F_WRLCK, 0, LOCKED_BYTES)) {
		if (errno == EAGAIN)
			console_say("another process holds %s; waiting for it to end", disk->path);
		if (!lock(disk->cached, F_OFD_SETLKW, F_WRLCK, 0, LOCKED_BYTES))
			return complain(disk, "lock");
	}
	return lock(disk->cached, F_OFD_SETLK, F_UNLCK, DIRECT_BYTE, 1) || complain(disk, "lock");
}

/* The wait for the lock may be long, and the path may lead elsewhere after it. */
static bool is_same_file(const struct disk *disk, int fd)
{
	struct stat status;

	if (fstat(fd, &status) != 0)
		return complain(disk, "examine");
	if (status.st_dev == disk->device && status.st_ino == disk->inode)
		return true;
	console_say("%s was replaced by another file while it was being opened; start again",
		    disk->path);
	return false;
}

/* Some file systems refuse O_DIRECT at once, and some only when it is used. */
static bool open_direct(struct disk *disk, int flags)
{
	_Alignas(DISK_PAGE) char page[DISK_PAGE];

	disk->direct = open(disk->path, flags | O_DIRECT);
	if (disk->direct < 0)
		return errno == EINVAL || complain(disk, "open");
	if (!is_same_file(disk, disk->direct))
		return false;
	if (pread(disk->direct, page, sizeof(page), 0) < 0 && errno == EINVAL) {
		close(disk->direct);
		disk->direct = -1;
		return true;
	}
	/* Reading ahead would fill the cache with pages that nobody has claimed. */
	posix_fadvise(disk->cached, 0, 0, POSIX_FADV_RANDOM);
	return disk->read_only || lock(disk->direct, F_OFD_SETLK, F_WRLCK, DIRECT_BYTE, 1) ||
	       complain(disk, "lock");
}

static bool measure(struct disk *disk)
{
	off_t end = lseek(disk->cached, 0, SEEK_END);

	if (end < 0)
		return complain(disk, "find the size of");
	if (end == 0)
		console_say("%s is empty; give it a size, as with truncate -s 1G", disk->path);
	disk->size = (uint64_t)end;
	return end > 0;
}

bool disk_open(struct disk *disk, const char *path, bool read_only)
{
	int flags = (read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC;
	struct stat status;

	*disk = (struct disk){ .path = path, .read_only = read_only, .cached = -1, .direct = -1 };
	if (stat(path, &status) != 0)
		return complain(disk, "open");
	if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode)) {
		console_say("%s is neither a file nor a block device", path);
		return false;
	}
	disk->cached = open(path, flags);
	if (disk->cached < 0 || fstat(disk->cached, &status) != 0)
		return complain(disk, "open");
	disk->device = status.st_dev;
	disk->inode = status.st_ino;
	disk->is_device = S_ISBLK(status.st_mode);
	/* On a device, this refuses one that is mounted. */
	if (disk->is_device && !read_only)
		flags |= O_EXCL;
	return (read_only || await_other_writers(disk)) && measure(disk) &&
	       open_direct(disk, flags);
}

int disk_reopen(const struct disk *disk)
{
	int fd = open(disk->path, (disk->read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC);

	if (fd < 0) {
		complain(disk, "open");
	} else if (!is_same_file(disk, fd)) {
		close(fd);
		return -1;
	}
	return fd;
}

uint64_t disk_size(const struct disk *disk)
{
	return (uint64_t)MAX(lseek(disk->cached, 0, SEEK_END), 0);
}

bool disk_is_blank(void *arg, bool read)
{
	const struct disk *disk = arg;
	_Alignas(DISK_PAGE) char bytes[64 * DISK_PAGE];

	for (off_t offset = 0;;) {
		off_t data = lseek(disk->cached, offset, SEEK_DATA);

		if (data < 0 && errno == ENXIO)
			return true;
		if (!read)
			return false;
		offset = MAX(offset, data - data % DISK_PAGE); /* a device knows of no holes */

		ssize_t length = pread(disk->direct >= 0 ? disk->direct : disk->cached, bytes,
				       sizeof(bytes), offset);

		if (length <= 0)
			return length == 0;
		if (*bytes != 0 || memcmp(bytes, bytes + 1, (size_t)length - 1) != 0)
			return false;
		offset += length;
	}
}

bool disk_trims_to_zeroes(void *arg)
{
	const struct disk *disk = arg;
	char limit[SYSFS_TEXT_MAX];

	if (disk->read_only)
		return false;
	if (disk->is_device)
		return sysfs_read_of_whole(disk->cached, "queue/write_zeroes_max_bytes", limit) &&
		       strcmp(limit, "0") != 0;
	/* The hole lies beyond the end, where there is nothing to lose. */
	return fallocate(disk->cached, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			 (off_t)disk_size(disk), 1) == 0;
}

void disk_close(struct disk *disk)
{
	if (disk->direct >= 0)
		close(disk->direct);
	if (disk->cached >= 0)
		close(disk->cached);
}
