/* SPDX-License-Identifier: BSD-3-Clause */

/* The steps of a job: which system call comes next, whichever engine makes it. */
#include "queue.h"

#include "console.h"
#include "stamp.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

/*
 * Linux keeps the page cache and O_DIRECT in step only if they do not touch a folio at the same
 * time. So whatever goes through the cache claims this much around itself, even a read.
 */
#define FOLIO_MAX (UINT64_C(2) << 20)

/* How far a job has come. It lies in the job's scratch space. */
struct progress {
	struct io io; /* first; the job's latest step */
	struct block_job *job;
	bool must_fill; /* the kernel has refused to zero the range */
	uint64_t moved;
	SLIST_ENTRY(progress) entry;
};

static_assert(sizeof(struct progress) <= sizeof(((struct block_job *)NULL)->scratch), "it fits");

static _Alignas(DISK_PAGE) char zeroes[BLOCK_TRANSFER_MAX];

static bool is_direct(const struct disk *disk, const struct block_command *command)
{
	return disk->direct >= 0 && (command->offset | command->length) % DISK_PAGE == 0;
}

static uint64_t exclusion(void *arg, const struct block_command *command)
{
	const struct disk *disk = arg;

	if (disk->read_only || disk->direct < 0)
		return 0;
	return is_direct(disk, command) ? block_method_changes(command->method) : FOLIO_MAX;
}

/* An O_DIRECT write with FUA can use the device's own FUA, which spares it a whole flush. */
static bool writes_through(const struct disk *disk, const struct block_command *command)
{
	return command->method == BLOCK_WRITE && (command->flags & BLOCK_FUA) &&
	       is_direct(disk, command);
}

static int fd_for(const struct disk *disk, const struct block_command *command)
{
	return is_direct(disk, command) ? disk->direct : disk->cached;
}

/* Reads or writes the data. */
static struct io transfer_step(const struct disk *disk, const struct progress *progress)
{
	const struct block_command *command = progress->job->command;
	const struct iovec *segment = command->data;
	uint64_t skip = progress->moved;
	bool reads = command->method == BLOCK_READ;
	struct io io = {
		.call = reads ? IO_READV : IO_WRITEV,
		.fd = fd_for(disk, command),
		.flags = writes_through(disk, command) ? RWF_DSYNC : 0,
		.offset = command->offset + progress->moved,
		.address = segment,
		.length = command->segments,
	};

	if (skip == 0)
		return io;
	/* What a short transfer has left goes segment by segment. */
	while (skip >= segment->iov_len)
		skip -= segment++->iov_len;
	io.call = reads ? IO_READ : IO_WRITE;
	io.address = (char *)segment->iov_base + skip;
	io.length = segment->iov_len - skip;
	return io;
}

/*
 * How many of the next bytes the kernel is asked to zero. On a device that is whole pages only: it
 * cannot drop a page from its cache that also holds a write beside the range.
 */
static uint64_t length_to_fallocate(const struct disk *disk, const struct progress *progress)
{
	const struct block_command *command = progress->job->command;
	uint64_t left = command->length - progress->moved;

	if (progress->must_fill)
		return 0;
	if (!disk->is_device)
		return left;
	return (command->offset + progress->moved) % DISK_PAGE ? 0 : left - left % DISK_PAGE;
}

/* Has the kernel zero a part of the range. */
static struct io fallocate_step(const struct disk *disk, const struct progress *progress)
{
	const struct block_command *command = progress->job->command;
	bool punches = command->method == BLOCK_TRIM || (command->flags & BLOCK_MAY_TRIM);

	return (struct io){
		.call = IO_FALLOCATE,
		/* A device drops dirty pages only for the descriptor that holds it exclusively. */
		.fd = disk->direct >= 0 ? disk->direct : disk->cached,
		.flags = (punches ? FALLOC_FL_PUNCH_HOLE : FALLOC_FL_ZERO_RANGE) |
			 FALLOC_FL_KEEP_SIZE,
		.offset = command->offset + progress->moved,
		.length = length_to_fallocate(disk, progress),
	};
}

/* Writes zeroes over a part of the range that the kernel cannot zero. */
static struct io fill_step(const struct disk *disk, const struct progress *progress)
{
	const struct block_command *command = progress->job->command;
	uint64_t offset = command->offset + progress->moved;

	return (struct io){
		.call = IO_WRITE,
		.fd = fd_for(disk, command),
		.offset = offset,
		.address = zeroes,
		.length =
			MIN(command->length - progress->moved,
			    progress->must_fill ? sizeof(zeroes) : DISK_PAGE - offset % DISK_PAGE),
	};
}

static void take_step(struct queue *queue, struct progress *progress, struct io step)
{
	progress->io = step;
	queue->engine->submit(queue->engine, &progress->io);
}

static void finish(struct progress *progress, int error)
{
	progress->job->done(error, progress->job->arg);
}

static void sync_if_due(struct queue *queue)
{
	if (!SLIST_EMPTY(&queue->syncing) || SLIST_EMPTY(&queue->unsynced))
		return;
	SLIST_FIRST(&queue->syncing) = SLIST_FIRST(&queue->unsynced);
	SLIST_INIT(&queue->unsynced);
	take_step(queue, SLIST_FIRST(&queue->syncing),
		  (struct io){ .call = IO_FDATASYNC, .fd = queue->sync_fd });
}

static void await_sync(struct queue *queue, struct progress *progress)
{
	SLIST_INSERT_HEAD(&queue->unsynced, progress, entry);
	sync_if_due(queue);
}

static void synced(struct queue *queue, int result)
{
	struct progress *progress = SLIST_FIRST(&queue->syncing);

	if (result < 0)
		queue->disk->sync_error = result;
	SLIST_INIT(&queue->syncing);
	sync_if_due(queue);
	for (struct progress *next; progress; progress = next) {
		next = SLIST_NEXT(progress, entry);
		finish(progress, queue->disk->sync_error);
	}
}

static void go_on(struct queue *queue, struct progress *progress)
{
	const struct block_command *command = progress->job->command;

	if (progress->moved < command->length) {
		if (command->method == BLOCK_READ || command->method == BLOCK_WRITE)
			take_step(queue, progress, transfer_step(queue->disk, progress));
		else if (length_to_fallocate(queue->disk, progress) > 0)
			take_step(queue, progress, fallocate_step(queue->disk, progress));
		else
			take_step(queue, progress, fill_step(queue->disk, progress));
	} else if (command->method == BLOCK_FLUSH ||
		   ((command->flags & BLOCK_FUA) && !writes_through(queue->disk, command))) {
		await_sync(queue, progress);
	} else {
		finish(progress, 0);
	}
}

static void start(void *queue, struct block_job *job)
{
	go_on(queue,
	      memcpy(job->scratch, &(struct progress){ .job = job }, sizeof(struct progress)));
}

static void fallocated(struct queue *queue, struct progress *progress, int result)
{
	/* The file system lacks the mode, or the device has larger sectors. */
	bool unable = result == -EOPNOTSUPP || result == -EINVAL;

	if (unable && progress->job->command->method == BLOCK_TRIM) {
		finish(progress, -EOPNOTSUPP);
	} else if (result < 0 && !unable) {
		finish(progress, result);
	} else {
		progress->must_fill = unable;
		progress->moved += length_to_fallocate(queue->disk, progress);
		go_on(queue, progress);
	}
}

static void step_done(struct io *io, void *queue)
{
	struct progress *progress = (struct progress *)io;
	int result = io->result;

	if (io->call == IO_FDATASYNC) {
		synced(queue, result);
	} else if (io->call == IO_FALLOCATE) {
		fallocated(queue, progress, result);
	} else if (result <= 0) {
		finish(progress, result ?: -EIO); /* at 0, the disk has shrunk */
	} else {
		progress->moved += (unsigned)result;
		go_on(queue, progress);
	}
}

static bool open_engine(struct queue *queue, struct gyre_reactor *reactor)
{
	int error = ring_open(reactor, step_done, queue, &queue->engine);

	if (!error)
		return true;
	queue->disk->uring_error = error;
	error = threads_open(reactor, step_done, queue, &queue->engine);
	if (error)
		console_say("cannot use io_uring (%s) or a worker thread (%s); check the limits on "
			    "open files and on processes",
			    strerror(-queue->disk->uring_error), strerror(-error));
	return !error;
}

static int open_queue(void *disk, struct gyre_reactor *reactor, void **result)
{
	struct queue *queue = malloc(sizeof(*queue));

	if (!queue)
		return console_fail(-ENOMEM, "out of memory");
	*queue = (struct queue){ .disk = disk, .sync_fd = disk_reopen(disk) };
	if (queue->sync_fd >= 0 && open_engine(queue, reactor)) {
		*result = queue;
		return 0;
	}
	if (queue->sync_fd >= 0)
		close(queue->sync_fd);
	free(queue);
	return -EIO;
}

static void close_queue(void *arg)
{
	struct queue *queue = arg;

	queue->engine->close(queue->engine);
	close(queue->sync_fd);
	free(queue);
}

const struct block_disk_ops queue_ops = {
	.open_queue = open_queue,
	.close_queue = close_queue,
	.start = start,
	.exclusion = exclusion,
	.is_blank = disk_is_blank,
	.trims_to_zeroes = disk_trims_to_zeroes,
	.stamp = stamp_disk,
};
