/* SPDX-License-Identifier: BSD-3-Clause */

/* The steps of a job, and the poller that submits a turn's steps together and reaps them. */
#include "ring.h"

#include "console.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#define REAP_BUDGET 64U

static _Alignas(DISK_PAGE) char zeroes[TRANSFER_MAX];

static bool is_direct(const struct disk *disk, const struct command *command)
{
	return disk->direct >= 0 && (command->args.offset | command->args.length) % DISK_PAGE == 0;
}

bool ring_mixes_caching(const struct ring *ring, const struct command *command)
{
	return !ring->disk->read_only && ring->disk->direct >= 0 && !is_direct(ring->disk, command);
}

/* Such a write can use the device's own FUA, which spares it a flush of everything. */
static bool writes_through(const struct disk *disk, const struct command *command)
{
	return command->method == BLOCK_WRITE && (command->args.flags & BLOCK_FUA) &&
	       is_direct(disk, command);
}

static void prepare_transfer(struct io_uring_sqe *sqe, int fd, const struct job *job)
{
	const struct command *command = job->command;
	const struct iovec *segment = command->data;
	uint64_t offset = command->args.offset + job->moved;
	uint64_t skip = job->moved;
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

static void queue_step(struct ring *ring, struct job *job, enum job_step step)
{
	const struct disk *disk = ring->disk;
	const struct block_args *args = &job->command->args;
	int fd = is_direct(disk, job->command) ? disk->direct : disk->cached;
	int zeroing = args->flags & BLOCK_MAY_TRIM ? FALLOC_FL_PUNCH_HOLE : FALLOC_FL_ZERO_RANGE;
	struct io_uring_sqe *sqe = io_uring_get_sqe(&ring->uring); /* each job has one */

	switch (step) {
	case JOB_TRANSFER:
		prepare_transfer(sqe, fd, job);
		sqe->rw_flags = writes_through(disk, job->command) ? RWF_DSYNC : 0;
		break;
	case JOB_FALLOCATE:
		io_uring_prep_fallocate(sqe, fd, zeroing | FALLOC_FL_KEEP_SIZE, (off_t)args->offset,
					(off_t)args->length);
		break;
	case JOB_FILL:
		io_uring_prep_write(sqe, fd, zeroes,
				    (unsigned)MIN(args->length - job->moved, sizeof(zeroes)),
				    args->offset + job->moved);
		break;
	case JOB_SYNC:
		io_uring_prep_fsync(sqe, ring->sync_fd, IORING_FSYNC_DATASYNC);
		break;
	}
	job->step = step;
	io_uring_sqe_set_data(sqe, job);
}

static void sync_if_due(struct ring *ring)
{
	if (!SLIST_EMPTY(&ring->syncing) || SLIST_EMPTY(&ring->unsynced))
		return;
	SLIST_FIRST(&ring->syncing) = SLIST_FIRST(&ring->unsynced);
	SLIST_INIT(&ring->unsynced);
	queue_step(ring, SLIST_FIRST(&ring->syncing), JOB_SYNC);
}

static void await_sync(struct ring *ring, struct job *job)
{
	SLIST_INSERT_HEAD(&ring->unsynced, job, entry);
	sync_if_due(ring);
}

static void synced(struct ring *ring, int result)
{
	struct job *job = SLIST_FIRST(&ring->syncing);

	if (result < 0)
		ring->disk->flush_error = result;
	SLIST_INIT(&ring->syncing);
	sync_if_due(ring);
	for (struct job *next; job; job = next) {
		next = SLIST_NEXT(job, entry);
		job->done(ring->disk->flush_error, job->arg);
	}
}

void ring_start(struct ring *ring, struct job *job)
{
	enum block_method method = job->command->method;

	job->moved = 0;
	if (method == BLOCK_FLUSH)
		await_sync(ring, job);
	else
		queue_step(ring, job, method == BLOCK_ZERO ? JOB_FALLOCATE : JOB_TRANSFER);
}

static void range_done(struct ring *ring, struct job *job)
{
	if ((job->command->args.flags & BLOCK_FUA) && !writes_through(ring->disk, job->command))
		await_sync(ring, job);
	else
		job->done(0, job->arg);
}

/*
 * A write through includes a sync, and that may have been the one to learn of other writes' loss.
 * A full disk, a quota or a size limit is assumed to concern this write alone.
 */
static void transfer_failed(struct ring *ring, struct job *job, int error)
{
	if (writes_through(ring->disk, job->command) && error != -ENOSPC && error != -EDQUOT &&
	    error != -EFBIG)
		ring->disk->flush_error = error;
	job->done(error, job->arg);
}

static void bytes_moved(struct ring *ring, struct job *job, int result)
{
	if (result <= 0) {
		transfer_failed(ring, job, result ?: -EIO); /* at 0, the disk has shrunk */
		return;
	}
	job->moved += (unsigned)result;
	if (job->moved < job->command->args.length)
		queue_step(ring, job, job->step);
	else
		range_done(ring, job);
}

static void fallocated(struct ring *ring, struct job *job, int result)
{
	/* The file system lacks the mode, or a device was asked for part of a sector. */
	if (result == -EOPNOTSUPP || result == -EINVAL)
		queue_step(ring, job, JOB_FILL);
	else if (result < 0)
		job->done(result, job->arg);
	else
		range_done(ring, job);
}

static void step_done(struct ring *ring, struct job *job, int result)
{
	switch (job->step) {
	case JOB_TRANSFER:
	case JOB_FILL:
		bytes_moved(ring, job, result);
		break;
	case JOB_FALLOCATE:
		fallocated(ring, job, result);
		break;
	case JOB_SYNC:
		synced(ring, result);
		break;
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

static bool open_uring(struct ring *ring, struct gyre_reactor *reactor, unsigned jobs)
{
	int error = io_uring_queue_init(jobs, &ring->uring, 0);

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

bool ring_open(struct ring *ring, struct gyre_reactor *reactor, struct disk *disk, unsigned jobs)
{
	*ring = (struct ring){ .disk = disk, .sync_fd = disk_reopen(disk) };
	if (ring->sync_fd < 0)
		return false;
	if (open_uring(ring, reactor, jobs))
		return true;
	close(ring->sync_fd);
	return false;
}

void ring_close(struct ring *ring)
{
	if (!ring->poller)
		return;
	gyre_poller_destroy(ring->poller);
	io_uring_queue_exit(&ring->uring);
	close(ring->sync_fd);
}
