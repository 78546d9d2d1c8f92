/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * No two syncs overlap on one open file, where Linux would tell only one of them of lost writes.
 * This looks at what rings hand to the kernel, since a real disk loses that race too rarely.
 */
#include "latch.h"
#include "ring.h"
#include "support.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define RINGS   2U
#define FLUSHES 3U

static struct gyre_reactor *reactor;
static struct disk disk;
static void *rings[RINGS];
static struct block_job jobs[FLUSHES];
static struct latch results[FLUSHES];

static void require(bool holds, const char *otherwise)
{
	if (!holds)
		errx(EXIT_FAILURE, "%s", otherwise);
}

static void open_rings(void *arg)
{
	for (unsigned i = 0; i < RINGS; i++)
		require(ring_ops.open_queue(&disk, reactor, &rings[i]) == 0, "no ring");
}

static void close_rings(void *arg)
{
	for (unsigned i = 0; i < RINGS; i++)
		ring_ops.close_queue(rings[i]);
}

/* Returns the ring's first entry, which the kernel has not seen yet. */
static struct io_uring_sqe *start_flushes(struct ring *ring)
{
	static const struct block_command flush = { .method = BLOCK_FLUSH };

	for (unsigned i = 0; i < FLUSHES; i++) {
		latch_init(&results[i]);
		jobs[i] = (struct block_job){ .command = &flush,
					      .done = latch_done,
					      .arg = &results[i] };
		ring_ops.start(ring, &jobs[i]);
	}
	require(io_uring_sq_ready(&ring->uring) == 1, "syncs overlap on one ring");
	return ring->uring.sq.sqes;
}

/* Descriptors of one open file have one position, so that serves as a mark. */
static void claim_open_file(int fd)
{
	require(lseek(fd, 1, SEEK_CUR) == 1, "two rings sync through one open file");
}

static void flush_well(void *ring)
{
	claim_open_file(start_flushes(ring)->fd);
}

static void flush_badly(void *ring)
{
	struct io_uring_sqe *sqe = start_flushes(ring);

	claim_open_file(sqe->fd);
	sqe->fd = -1;
}

static void expect_flushes(gyre_fn start, struct ring *ring, int error)
{
	gyre_reactor_post_wait(reactor, start, ring);
	for (unsigned i = 0; i < FLUSHES; i++)
		require(latch_wait(&results[i]) == error, "a flush has the wrong result");
	require(ring->uring.sq.sqe_tail == 2, "late flushes do not share a sync of their own");
}

int main(void)
{
	int fd = memfd_create("disk", 0);
	struct io_uring probe;
	char path[32];

	if (io_uring_queue_init(1, &probe, 0) != 0)
		errx(77, "skipped: io_uring is not allowed here");
	io_uring_queue_exit(&probe);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	require(ftruncate(fd, DISK_PAGE) == 0 && disk_open(&disk, path, false), "no disk");

	struct gyre *gyre = runtime_start();

	reactor = gyre_reactor_at(gyre, 0);
	gyre_reactor_post_wait(reactor, open_rings, NULL);
	expect_flushes(flush_well, rings[0], 0);
	expect_flushes(flush_badly, rings[1], -EBADF);
	gyre_reactor_post_wait(reactor, close_rings, NULL);
	require(disk.sync_error == -EBADF, "the failed sync was forgotten");
	disk_close(&disk);
	gyre_stop(gyre, 0);
	return EXIT_SUCCESS;
}
