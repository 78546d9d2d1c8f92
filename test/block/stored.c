/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The records in v1/ must open in every later release, and still describe their images.
 * Usage: stored PRIMARY_RECORD MIRROR_RECORD
 *
 * gyre-block 0.2 wrote them for a primary and its mirror, which then stopped in good order. Never
 * record them anew.
 */
#include "block/copy.h"
#include "stamp.h"
#include "support.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uuid.h>

#define VOLUME            "e3caa6f9-6d9b-46b8-91ff-a54c9904cd8e"
#define MIRROR_ADDRESS    "shm://stored-copy"
#define IMAGE_BYTES       ((1U << 20) + 512)
#define RECORD_FILE_BYTES (4096 + 2864)

static char image_path[] = "/var/tmp/gyre-image-XXXXXX";
static char record_path[] = "/var/tmp/gyre-record-XXXXXX";
static struct disk disk;
static struct block_stamp recorded_stamp;

static void remove_files(void)
{
	unlink(image_path);
	unlink(record_path);
}

/* Both copies held these bytes. The zeroes are the one write that they took. */
static void make_image(void)
{
	static uint8_t bytes[IMAGE_BYTES];
	int fd = mkstemp(image_path);

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)(i % 251);
	memset(bytes + 12288, 0, 512);
	require(write(fd, bytes, sizeof(bytes)) == sizeof(bytes) && close(fd) == 0);
	require(disk_open(&disk, image_path, false));
}

/* No file can be made with a stored inode and its times, so these are worked out here. */
static void check_identity_and_times(const struct block_stamp *stamp)
{
	struct statx status;
	long generation = 0;
	char name[128];
	uuid_t identity;

	require(statx(AT_FDCWD, image_path, 0, STATX_BASIC_STATS | STATX_BTIME, &status) == 0);
	ioctl(disk.cached, FS_IOC_GETVERSION, &generation);
	if (!(status.stx_mask & STATX_BTIME))
		status.stx_btime = (struct statx_timestamp){ 0 };
	snprintf(name, sizeof(name), "file %llu %lld %ld", status.stx_ino,
		 status.stx_btime.tv_sec * 1000000000 + status.stx_btime.tv_nsec, generation);
	uuid_generate_sha1(identity, *uuid_get_template("url"), name, strlen(name));
	require(memcmp(identity, stamp->identity.bytes, sizeof(identity)) == 0);
	require(stamp->modified ==
		(uint64_t)status.stx_mtime.tv_sec * GYRE_SEC + status.stx_mtime.tv_nsec);
	require(stamp->changed ==
		(uint64_t)status.stx_ctime.tv_sec * GYRE_SEC + status.stx_ctime.tv_nsec);
}

/* The image's own stamp, as if the image were the very file that the record was written for. */
static int stamp_as_original(void *arg, uint64_t size, struct block_stamp *stamp)
{
	must(stamp_disk(arg, size, stamp));
	check_identity_and_times(stamp);
	stamp->identity = recorded_stamp.identity;
	stamp->modified = recorded_stamp.modified;
	stamp->changed = recorded_stamp.changed;
	return 0;
}

/* Opens the image with a copy of a stored record, and returns the record that it then has. */
static struct record open_stored(const char *path, int copy_fd)
{
	static const struct block_disk_ops ops = { .stamp = stamp_as_original };
	const struct block_target_opts opts = { .label = path,
						.ops = &ops,
						.disk = &disk,
						.size = IMAGE_BYTES,
						.record = record_path,
						.log.write = say };
	uint8_t bytes[RECORD_FILE_BYTES];
	struct record record;
	struct copy copy;
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	require(fd >= 0 && read(fd, bytes, sizeof(bytes)) == sizeof(bytes) && close(fd) == 0);
	require(pwrite(copy_fd, bytes, sizeof(bytes), 0) == sizeof(bytes));
	require(record_load(copy_fd, &record) == 0);
	recorded_stamp = record.stamp;
	require(copy_open(&copy, &opts) == 0 && copy_close(&copy, IMAGE_BYTES, true) == 0);
	require(strcmp(block_id_format(&copy.record.volume).text, VOLUME) == 0);
	require(copy.record.flags == 0 && copy.record.size == IMAGE_BYTES);
	return copy.record;
}

int main(int argc, char **argv)
{
	require(argc == 3 && atexit(remove_files) == 0);
	make_image();

	int fd = mkstemp(record_path);

	require(fd >= 0);

	struct record primary = open_stored(argv[1], fd), mirror = open_stored(argv[2], fd);
	struct block_state state = copy_state(&(struct copy){ .record = mirror });
	struct standing standing = { .disk_size = IMAGE_BYTES, .first = true };

	require(primary.member_count == 1 && member_has_address(primary.members, MIRROR_ADDRESS));
	require(block_id_equal(&mirror.primary, &primary.copy));
	require(lineage_judge(&primary, &standing, &state) == RELATION_MEMBER);
	require(primary.members->level);
	close(fd);
	disk_close(&disk);
	return EXIT_SUCCESS;
}
