/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The system calls that a queue hands to its engine, and what it makes of results that a real disk
 * gives too rarely. The test stands between the two, and changes calls on their way.
 */
#include "latch.h"
#include "queue.h"
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define QUEUES      2U
#define JOBS_MAX    200U /* more than an engine has workers, or reaps in a turn */
#define DISK_BYTES  ((size_t)JOBS_MAX * DISK_PAGE)
#define SHORT_BYTES 3000U

static struct gyre_reactor *reactor;
static struct disk disk;
static struct queue *queues[QUEUES];
static void (*real_submit)(struct engine *engine, struct io *io);
static _Alignas(DISK_PAGE) uint8_t memory[DISK_BYTES], expected[DISK_BYTES];

/* Jobs that start in one turn. */
static struct batch {
	struct queue *queue;
	void (*meddle)(struct io *io); /* may be NULL */
	unsigned count;
	struct block_command commands[JOBS_MAX];
	struct block_job jobs[JOBS_MAX];
	struct latch results[JOBS_MAX];
	unsigned calls;         /* that the engine was given */
	unsigned calls_at_once; /* those of `calls` that it was given before any had ended */
} batch;

static void insist(bool holds, const char *otherwise)
{
	if (!holds)
		errx(EXIT_FAILURE, "%s", otherwise);
}

static void submit(struct engine *engine, struct io *io)
{
	batch.calls++;
	if (batch.meddle)
		batch.meddle(io);
	real_submit(engine, io);
}

static void open_queues(void *arg)
{
	for (unsigned i = 0; i < QUEUES; i++) {
		void *queue;

		insist(queue_ops.open_queue(&disk, reactor, &queue) == 0, "no queue");
		queues[i] = queue;
		real_submit = queues[i]->engine->submit;
		queues[i]->engine->submit = submit;
	}
}

static void close_queues(void *arg)
{
	for (unsigned i = 0; i < QUEUES; i++)
		queue_ops.close_queue(queues[i]);
}

/* A read or a write has the same range of `memory` as of the disk, in two segments. */
static void add(enum block_method method, uint32_t flags, uint64_t offset, uint64_t length)
{
	uint64_t first = MIN(length, DISK_PAGE);

	batch.commands[batch.count++] = (struct block_command){
		.method = method,
		.flags = flags,
		.offset = offset,
		.length = length,
		.data = { { memory + offset, first }, { memory + offset + first, length - first } },
		.segments = length > first ? 2 : 1,
	};
}

static void start_batch(void *arg)
{
	batch.calls = 0;
	for (unsigned i = 0; i < batch.count; i++) {
		latch_init(&batch.results[i]);
		batch.jobs[i] = (struct block_job){ .command = &batch.commands[i],
						    .done = latch_done,
						    .arg = &batch.results[i] };
		queue_ops.start(batch.queue, &batch.jobs[i]);
	}
	batch.calls_at_once = batch.calls;
}

static void run(struct queue *queue, void (*meddle)(struct io *io), int error)
{
	batch.queue = queue;
	batch.meddle = meddle;
	gyre_reactor_post_wait(reactor, start_batch, NULL);
	for (unsigned i = 0; i < batch.count; i++) {
		int result = latch_wait(&batch.results[i]);

		if (result != error)
			errx(EXIT_FAILURE, "a job gave %d, not %d", result, error);
	}
	batch.count = 0;
}

static void check_disk(const char *otherwise)
{
	static uint8_t held[DISK_BYTES];

	insist(pread(disk.cached, held, sizeof(held), 0) == sizeof(held) &&
		       memcmp(held, expected, sizeof(held)) == 0,
	       otherwise);
}

static void fill_memory(unsigned seed)
{
	for (unsigned i = 0; i < DISK_BYTES; i++)
		memory[i] = (uint8_t)(i % 251 + seed);
}

static void many_jobs_run_at_once(void)
{
	fill_memory(1);
	memcpy(expected, memory, DISK_BYTES);
	for (uint64_t i = 0; i < JOBS_MAX; i++)
		add(BLOCK_WRITE, 0, i * DISK_PAGE, DISK_PAGE);
	run(queues[0], NULL, 0);
	check_disk("a write of many is missing");
}

/* Linux gives this folder a link for each thread. */
static nlink_t count_threads(void)
{
	struct stat status;

	insist(stat("/proc/self/task", &status) == 0, "the threads cannot be counted");
	return status.st_nlink;
}

/* No thread can start while the default stack is larger than the address space. */
static void workers_start_again_after_a_refusal(void)
{
	pthread_attr_t usual, impossible;
	nlink_t before = count_threads();

	pthread_getattr_default_np(&usual);
	pthread_attr_init(&impossible);
	pthread_attr_setstacksize(&impossible, (size_t)1 << 60);
	pthread_setattr_default_np(&impossible);
	many_jobs_run_at_once();
	insist(count_threads() == before, "the system has refused no thread");
	pthread_setattr_default_np(&usual);
	pthread_attr_destroy(&usual);
	pthread_attr_destroy(&impossible);
	for (uint64_t limit = gyre_now() + 10 * GYRE_SEC; count_threads() == before;) {
		insist(gyre_now() < limit, "no worker starts once one has been refused");
		many_jobs_run_at_once();
	}
}

static void shorten(struct io *io)
{
	if (io->call == IO_READV || io->call == IO_WRITEV) {
		io->call = io->call == IO_READV ? IO_READ : IO_WRITE;
		io->address = ((const struct iovec *)io->address)->iov_base;
	} else if (io->length <= SHORT_BYTES) {
		return;
	}
	io->length = SHORT_BYTES;
}

static void short_transfers_go_on(void)
{
	fill_memory(2);
	memcpy(expected + 7, memory + 7, 20000);
	add(BLOCK_WRITE, 0, 7, 20000);
	run(queues[0], shorten, 0);
	check_disk("a short write was not completed");

	fill_memory(3);
	add(BLOCK_READ, 0, 9, 20000);
	run(queues[0], shorten, 0);
	insist(memcmp(memory + 9, expected + 9, 20000) == 0, "a short read was not completed");
}

static void move_past_the_end(struct io *io)
{
	io->offset += DISK_BYTES;
}

static void a_read_of_nothing_fails(void)
{
	add(BLOCK_READ, 0, 0, 100);
	run(queues[0], move_past_the_end, -EIO);
}

/* No file system has a mode that both punches and collapses. */
static void refuse_fallocate(struct io *io)
{
	if (io->call == IO_FALLOCATE)
		io->flags |= FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE;
}

static void zeroing_falls_back_to_writes(void)
{
	memset(expected + 11, 0, 9000);
	add(BLOCK_ZERO, 0, 11, 9000);
	run(queues[0], refuse_fallocate, 0);
	add(BLOCK_TRIM, 0, 30000, 9000);
	run(queues[0], refuse_fallocate, -EOPNOTSUPP);
	check_disk("the wrong bytes were zeroed");
}

static void spoil_flags(struct io *io)
{
	io->flags = 1 << 30;
}

/* RWF_DSYNC leaves no trace here, but a flag that Linux does not know is refused. */
static void flags_reach_the_kernel(void)
{
	add(BLOCK_WRITE, 0, 0, DISK_PAGE);
	run(queues[0], spoil_flags, -EOPNOTSUPP);
}

/* Descriptors of one open file have one position, so that serves as a mark. */
static void claim_open_file(struct io *io)
{
	if (batch.calls == 1)
		insist(lseek(io->fd, 1, SEEK_CUR) == 1, "two queues sync through one open file");
}

static void fail_first_sync(struct io *io)
{
	claim_open_file(io);
	if (batch.calls == 1)
		io->fd = -1;
}

/* Linux would tell only one of two syncs that overlap on an open file of lost writes. */
static void syncs_take_turns(struct queue *queue, void (*meddle)(struct io *io), int error)
{
	for (unsigned i = 0; i < 3; i++)
		add(BLOCK_FLUSH, 0, 0, 0);
	run(queue, meddle, error);
	insist(batch.calls_at_once == 1, "syncs overlap on one queue");
	insist(batch.calls == 2, "late flushes do not share a sync of their own");
}

int main(void)
{
	int fd = memfd_create("disk", 0);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	insist(ftruncate(fd, DISK_BYTES) == 0 && disk_open(&disk, path, false), "no disk");

	struct gyre *gyre = runtime_start();

	reactor = gyre_reactor_at(gyre, 0);
	gyre_reactor_post_wait(reactor, open_queues, NULL);
	printf("the engine is %s\n", disk.uring_error ? "threads" : "io_uring");
	if (disk.uring_error)
		workers_start_again_after_a_refusal();
	many_jobs_run_at_once();
	short_transfers_go_on();
	a_read_of_nothing_fails();
	zeroing_falls_back_to_writes();
	flags_reach_the_kernel();
	syncs_take_turns(queues[0], claim_open_file, 0);
	syncs_take_turns(queues[1], fail_first_sync, -EBADF);
	gyre_reactor_post_wait(reactor, close_queues, NULL);
	insist(disk.sync_error == -EBADF, "the failed sync was forgotten");
	disk_close(&disk);
	gyre_stop(gyre, 0);
	return EXIT_SUCCESS;
}
