/* SPDX-License-Identifier: BSD-3-Clause */

/* The io_uring engine: a poller that submits a turn's calls together, and reaps them. */
#include "engine.h"

#include <errno.h>
#include <liburing.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* More than a reactor's requests, repairs and closing flush together, of one call each. */
#define RING_ENTRIES 1024U

struct ring {
	struct engine engine; /* first */
	struct io_uring uring;
	struct gyre_poller *poller;
};

static void submit(struct engine *engine, struct io *io)
{
	static const int transfers[] = { [IO_READV] = IORING_OP_READV,
					 [IO_WRITEV] = IORING_OP_WRITEV,
					 [IO_READ] = IORING_OP_READ,
					 [IO_WRITE] = IORING_OP_WRITE };
	struct io_uring_sqe *sqe = io_uring_get_sqe(&((struct ring *)engine)->uring);

	if (io->call == IO_FDATASYNC) {
		io_uring_prep_fsync(sqe, io->fd, IORING_FSYNC_DATASYNC);
	} else if (io->call == IO_FALLOCATE) {
		io_uring_prep_fallocate(sqe, io->fd, io->flags, (off_t)io->offset,
					(off_t)io->length);
	} else {
		io_uring_prep_rw(transfers[io->call], sqe, io->fd, io->address,
				 (unsigned)io->length, io->offset);
		sqe->rw_flags = io->flags;
	}
	io_uring_sqe_set_data(sqe, io);
}

static bool poll_ring(void *arg)
{
	struct ring *ring = arg;
	struct io_uring_cqe *cqes[ENGINE_REAP_BUDGET];
	bool submitting = io_uring_sq_ready(&ring->uring) > 0;

	/* What the kernel does not take now stays in the queue, for the next turn. */
	if (submitting)
		io_uring_submit(&ring->uring);

	unsigned count = io_uring_peek_batch_cqe(&ring->uring, cqes, ENGINE_REAP_BUDGET);

	for (unsigned i = 0; i < count; i++) {
		struct io *io = io_uring_cqe_get_data(cqes[i]);

		io->result = cqes[i]->res;
		ring->engine.done(io, ring->engine.arg);
	}
	io_uring_cq_advance(&ring->uring, count);
	return submitting || count > 0;
}

static void close_ring(struct engine *engine)
{
	struct ring *ring = (struct ring *)engine;

	gyre_poller_destroy(ring->poller);
	io_uring_queue_exit(&ring->uring);
	free(ring);
}

/* A ring that can be set up may still be of no use: a seccomp filter can forbid entering it. */
static int check_usable(const struct io_uring *uring)
{
	/* Linux 5.6 brought this feature together with read, write and fallocate. */
	if (!(uring->features & IORING_FEAT_RW_CUR_POS))
		return -ENOSYS;
	return syscall(SYS_io_uring_enter, uring->ring_fd, 0, 0, 0, NULL, 0) < 0 ? -errno : 0;
}

int ring_open(struct gyre_reactor *reactor, io_done_fn done, void *arg, struct engine **engine)
{
	struct ring *ring = malloc(sizeof(*ring));
	int error = ring ? io_uring_queue_init(RING_ENTRIES, &ring->uring, 0) : -ENOMEM;

	if (error) {
		free(ring);
		return error;
	}
	ring->engine = (struct engine){ submit, close_ring, done, arg };
	/* The descriptor is readable while completions wait, which wakes a reactor that sleeps. */
	error = check_usable(&ring->uring)
			?: gyre_poller_create(reactor, poll_ring, ring, ring->uring.ring_fd,
					      &ring->poller);
	if (error) {
		io_uring_queue_exit(&ring->uring);
		free(ring);
		return error;
	}
	*engine = &ring->engine;
	return 0;
}
