/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An engine makes system calls on the disk for one reactor, so that the reactor never blocks. It
 * knows nothing of commands: it makes each call once, in any order, and reports the result.
 */
#ifndef BLOCK_ENGINE_H
#define BLOCK_ENGINE_H

#include <gyre/reactor.h>

#include <sys/queue.h>

/* The most results that an engine reports in one turn of its reactor. */
#define ENGINE_REAP_BUDGET 64U

enum io_call {
	IO_READV,
	IO_WRITEV,
	IO_READ,
	IO_WRITE,
	IO_FALLOCATE,
	IO_FDATASYNC,
};

/* One system call. The engine has it from submit() until done(). */
struct io {
	enum io_call call;
	int fd;
	int flags;  /* RWF_ flags, or the mode of fallocate() */
	int result; /* for done(): what the call returned, or a negative errno */
	uint64_t offset;
	const void *address; /* of the bytes, or of the iovecs */
	uint64_t length;     /* in bytes, or in iovecs */
	STAILQ_ENTRY(io) entry;
};

typedef void (*io_done_fn)(struct io *io, void *arg);

/* Its functions are for its reactor, and `done` runs there, in a later step than submit(). */
struct engine {
	void (*submit)(struct engine *engine, struct io *io);
	/* Frees an engine that has no call left. */
	void (*close)(struct engine *engine);
	io_done_fn done;
	void *arg;
};

/* The two engines: io_uring, and threads that block. Each returns 0 or a negative errno. */
int ring_open(struct gyre_reactor *reactor, io_done_fn done, void *arg, struct engine **engine);
int threads_open(struct gyre_reactor *reactor, io_done_fn done, void *arg, struct engine **engine);

#endif
