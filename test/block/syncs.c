/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * No two syncs overlap on one open file, where Linux would tell only one of them of lost writes.
 * This looks at what rings hand to the kernel, since a real disk loses that race too rarely. And
 * a write with FUA that fails is a failed sync, unless it only lacked room.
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
static struct ring rings[RINGS];
static struct job jobs[FLUSHES];
static struct latch results[FLUSHES];

static void require(bool holds, const char *otherwise)
{
	if (!holds)
		errx(EXIT_FAILURE, "%s", otherwise);
}

static void open_rings(void *arg)
{
	for (unsigned i = 0; i < RINGS; i++)
		require(ring_open(&rings[i], reactor, &disk, FLUSHES), "no ring");
}

static void close_rings(void *arg)
{
	for (unsigned i = 0; i < RINGS; i++)
		ring_close(&rings[i]);
}

/* Returns the ring's first entry, which the kernel has not seen yet. */
static struct io_uring_sqe *start_flushes(struct ring *ring)
{
	static const struct command flush = { .method = BLOCK_FLUSH };

	for (unsigned i = 0; i < FLUSHES; i++) {
		latch_init(&results[i]);
		jobs[i] = (struct job){ .command = &flush, .done = latch_done, .arg = &results[i] };
		ring_start(ring, &jobs[i]);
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

struct attempt {
	struct command command;
	int fd; /* the kernel gets it in place of the disk's */
	struct latch result;
};

static void start_attempt(void *arg)
{
	struct attempt *attempt = arg;
	struct io_uring_sq *queue = &rings[0].uring.sq;

	jobs[0] = (struct job){ .command = &attempt->command,
				.done = latch_done,
				.arg = &attempt->result };
	ring_start(&rings[0], &jobs[0]);
	queue->sqes[(queue->sqe_tail - 1) & *queue->kring_mask].fd = attempt->fd;
}

static int run_on(int fd, struct command command)
{
	struct attempt attempt = { .command = command, .fd = fd };

	latch_init(&attempt.result);
	gyre_reactor_post_wait(reactor, start_attempt, &attempt);
	return latch_wait(&attempt.result);
}

/* Returns the result of a flush that follows an aligned write, which fails with `error` on `fd`. */
static int flush_after_failure(int fd, uint32_t flags, int error)
{
	static _Alignas(DISK_PAGE) char page[DISK_PAGE];
	struct command write = { .method = BLOCK_WRITE,
				 .args = { .length = DISK_PAGE, .flags = flags },
				 .data = { { page, DISK_PAGE } },
				 .segments = 1 };

	require(run_on(fd, write) == error, "a write has the wrong result");
	return run_on(rings[0].sync_fd, (struct command){ .method = BLOCK_FLUSH });
}

static void fail_writes(const char *path)
{
	int full = open("/dev/full", O_WRONLY);

	require(full >= 0 && disk_open(&disk, path, false), "no disk");
	if (disk.direct < 0) /* before Linux 6.6, memory has no O_DIRECT */
		disk.direct = dup(disk.cached);
	gyre_reactor_post_wait(reactor, open_rings, NULL);
	require(flush_after_failure(-1, 0, -EBADF) == 0, "a plain write has failed a flush");
	require(flush_after_failure(full, BLOCK_FUA, -ENOSPC) == 0, "ENOSPC has failed a flush");
	require(flush_after_failure(-1, BLOCK_FUA, -EBADF) == -EBADF, "a flush hides a failed FUA");
	gyre_reactor_post_wait(reactor, close_rings, NULL);
	require(!disk_close(&disk), "the failed write was forgotten");
	close(full);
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
	expect_flushes(flush_well, &rings[0], 0);
	expect_flushes(flush_badly, &rings[1], -EBADF);
	gyre_reactor_post_wait(reactor, close_rings, NULL);
	require(!disk_close(&disk), "the failed sync was forgotten");
	fail_writes(path);
	gyre_stop(gyre, 0);
	return EXIT_SUCCESS;
}
