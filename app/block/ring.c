/* SPDX-License-Identifier: BSD-3-Clause */

/* The steps of a job, and the poller that submits a turn's steps together and reaps them. */
#include "ring.h"

#include "console.h"
#include "stamp.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define REAP_BUDGET 64U
#define RING_JOBS   1024U /* more than a reactor's requests, repairs and closing flush together */

/*
 * Linux keeps the page cache and O_DIRECT in step only if they do not touch a folio at the same
 * time. So whatever goes through the cache claims this much around itself, even a read.
 */
#define FOLIO_MAX (UINT64_C(2) << 20)

enum step {
	STEP_TRANSFER,  /* read or write the data */
	STEP_FALLOCATE, /* have the kernel zero a part of the range */
	STEP_FILL,      /* write zeroes, since it cannot */
	STEP_SYNC,
};

/* How far a job has come. It lies in the job's scratch space. */
struct progress {
	struct block_job *job;
	enum step step;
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

/* Such a write can use the device's own FUA, which spares it a flush of everything. */
static bool writes_through(const struct disk *disk, const struct block_command *command)
{
	return command->method == BLOCK_WRITE && (command->flags & BLOCK_FUA) &&
	       is_direct(disk, command);
}

static void prepare_transfer(struct io_uring_sqe *sqe, int fd, const struct progress *progress)
{
	const struct block_command *command = progress->job->command;
	const struct iovec *segment = command->data;
	uint64_t offset = command->offset + progress->moved;
	uint64_t skip = progress->moved;
	bool reads = command->method == BLOCK_READ;

	if (skip == 0) {
		io_uring_prep_rw(reads ? IORING_OP_READV : IORING_OP_WRITEV, sqe, fd, segment,
				 command->segments, offset);
		return;
	}
	/* What a short transfer has left goes segment by segment. */
	while (skip >= segment->iov_len)
		skip -= segment++->iov_len;
	io_uring_prep_rw(reads ? IORING_OP_READ : IORING_OP_WRITE, sqe, fd,
			 (char *)segment->iov_base + skip, (unsigned)(segment->iov_len - skip),
			 offset);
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

static unsigned length_to_fill(const struct progress *progress)
{
	const struct block_command *command = progress->job->command;
	uint64_t to_page_end = DISK_PAGE - (command->offset + progress->moved) % DISK_PAGE;

	return (unsigned)MIN(command->length - progress->moved,
			     progress->must_fill ? sizeof(zeroes) : to_page_end);
}

static void queue_step(struct ring *ring, struct progress *progress, enum step step)
{
	const struct disk *disk = ring->disk;
	const struct block_command *command = progress->job->command;
	uint64_t offset = command->offset + progress->moved;
	int fd = is_direct(disk, command) ? disk->direct : disk->cached;
	bool punches = command->method == BLOCK_TRIM || (command->flags & BLOCK_MAY_TRIM);
	int zeroing = punches ? FALLOC_FL_PUNCH_HOLE : FALLOC_FL_ZERO_RANGE;
	struct io_uring_sqe *sqe = io_uring_get_sqe(&ring->uring); /* each job has one */

	switch (step) {
	case STEP_TRANSFER:
		prepare_transfer(sqe, fd, progress);
		sqe->rw_flags = writes_through(disk, command) ? RWF_DSYNC : 0;
		break;
	case STEP_FALLOCATE:
		/* A device drops dirty pages only for the descriptor that holds it exclusively. */
		io_uring_prep_fallocate(sqe, disk->direct >= 0 ? disk->direct : fd,
					zeroing | FALLOC_FL_KEEP_SIZE, (off_t)offset,
					(off_t)length_to_fallocate(disk, progress));
		break;
	case STEP_FILL:
		io_uring_prep_write(sqe, fd, zeroes, length_to_fill(progress), offset);
		break;
	case STEP_SYNC:
		io_uring_prep_fsync(sqe, ring->sync_fd, IORING_FSYNC_DATASYNC);
		break;
	}
	progress->step = step;
	io_uring_sqe_set_data(sqe, progress);
}

static void finish(struct progress *progress, int error)
{
	progress->job->done(error, progress->job->arg);
}

static void sync_if_due(struct ring *ring)
{
	if (!SLIST_EMPTY(&ring->syncing) || SLIST_EMPTY(&ring->unsynced))
		return;
	SLIST_FIRST(&ring->syncing) = SLIST_FIRST(&ring->unsynced);
	SLIST_INIT(&ring->unsynced);
	queue_step(ring, SLIST_FIRST(&ring->syncing), STEP_SYNC);
}

static void await_sync(struct ring *ring, struct progress *progress)
{
	SLIST_INSERT_HEAD(&ring->unsynced, progress, entry);
	sync_if_due(ring);
}

static void synced(struct ring *ring, int result)
{
	struct progress *progress = SLIST_FIRST(&ring->syncing);

	if (result < 0)
		ring->disk->sync_error = result;
	SLIST_INIT(&ring->syncing);
	sync_if_due(ring);
	for (struct progress *next; progress; progress = next) {
		next = SLIST_NEXT(progress, entry);
		finish(progress, ring->disk->sync_error);
	}
}

static void go_on(struct ring *ring, struct progress *progress)
{
	const struct block_command *command = progress->job->command;

	if (progress->moved < command->length) {
		if (command->method == BLOCK_READ || command->method == BLOCK_WRITE)
			queue_step(ring, progress, STEP_TRANSFER);
		else if (length_to_fallocate(ring->disk, progress) > 0)
			queue_step(ring, progress, STEP_FALLOCATE);
		else
			queue_step(ring, progress, STEP_FILL);
	} else if (command->method == BLOCK_FLUSH ||
		   ((command->flags & BLOCK_FUA) && !writes_through(ring->disk, command))) {
		await_sync(ring, progress);
	} else {
		finish(progress, 0);
	}
}

static void start(void *ring, struct block_job *job)
{
	go_on(ring,
	      memcpy(job->scratch, &(struct progress){ .job = job }, sizeof(struct progress)));
}

static void fallocated(struct ring *ring, struct progress *progress, int result)
{
	/* The file system lacks the mode, or the device has larger sectors. */
	bool unable = result == -EOPNOTSUPP || result == -EINVAL;

	if (unable && progress->job->command->method == BLOCK_TRIM) {
		finish(progress, -EOPNOTSUPP);
	} else if (result < 0 && !unable) {
		finish(progress, result);
	} else {
		progress->must_fill = unable;
		progress->moved += length_to_fallocate(ring->disk, progress);
		go_on(ring, progress);
	}
}

static void step_done(struct ring *ring, struct progress *progress, int result)
{
	if (progress->step == STEP_SYNC) {
		synced(ring, result);
	} else if (progress->step == STEP_FALLOCATE) {
		fallocated(ring, progress, result);
	} else if (result <= 0) {
		finish(progress, result ?: -EIO); /* at 0, the disk has shrunk */
	} else {
		progress->moved += (unsigned)result;
		go_on(ring, progress);
	}
}

static bool poll_ring(void *arg)
{
	struct ring *ring = arg;
	struct io_uring_cqe *cqes[REAP_BUDGET];
	bool submitting = io_uring_sq_ready(&ring->uring) > 0;

	/* What the kernel does not take now stays in the queue, for the next turn. */
	if (submitting)
		io_uring_submit(&ring->uring);

	unsigned count = io_uring_peek_batch_cqe(&ring->uring, cqes, REAP_BUDGET);

	for (unsigned i = 0; i < count; i++)
		step_done(ring, io_uring_cqe_get_data(cqes[i]), cqes[i]->res);
	io_uring_cq_advance(&ring->uring, count);
	return submitting || count > 0;
}

static bool open_uring(struct ring *ring, struct gyre_reactor *reactor)
{
	int error = io_uring_queue_init(RING_JOBS, &ring->uring, 0);

	if (error) {
		console_say("cannot use io_uring: %s; %s", strerror(-error),
			    error == -EPERM || error == -ENOSYS || error == -EACCES
				    ? "allow it in the container's seccomp profile, and in sysctl "
				      "kernel.io_uring_disabled"
				    : "check the limits on open files and locked memory");
		return false;
	}
	/* The descriptor is readable while completions wait, which wakes a reactor that sleeps. */
	error = gyre_poller_create(reactor, poll_ring, ring, ring->uring.ring_fd, &ring->poller);
	if (error) {
		console_say("%s", gyre_last_error());
		io_uring_queue_exit(&ring->uring);
	}
	return !error;
}

static int open_ring(void *disk, struct gyre_reactor *reactor, void **queue)
{
	struct ring *ring = malloc(sizeof(*ring));

	if (!ring)
		return console_fail(-ENOMEM, "out of memory");
	*ring = (struct ring){ .disk = disk, .sync_fd = disk_reopen(disk) };
	if (ring->sync_fd >= 0 && open_uring(ring, reactor)) {
		*queue = ring;
		return 0;
	}
	if (ring->sync_fd >= 0)
		close(ring->sync_fd);
	free(ring);
	return -EIO;
}

static void close_ring(void *arg)
{
	struct ring *ring = arg;

	gyre_poller_destroy(ring->poller);
	io_uring_queue_exit(&ring->uring);
	close(ring->sync_fd);
	free(ring);
}

const struct block_disk_ops ring_ops = {
	.open_queue = open_ring,
	.close_queue = close_ring,
	.start = start,
	.exclusion = exclusion,
	.is_blank = disk_is_blank,
	.trims_to_zeroes = disk_trims_to_zeroes,
	.stamp = stamp_disk,
};
