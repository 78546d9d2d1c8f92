/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Memory that RDMA can use without a copy: buffers of the pool, and regions that the application
 * registers. Any other memory works as a payload too, but is copied.
 */
#ifndef GYRE_MEMORY_H
#define GYRE_MEMORY_H

#include <gyre/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The size of a large buffer. A small one has `eager_bytes` plus 4 KiB. */
#define GYRE_BUFFER_MAX (128U << 10)

/*
 * Takes a 4 KiB-aligned buffer of at least `size` bytes from the pool, until gyre_buffer_free().
 * Any thread. `reactor` is the reactor that the calling thread runs, whose cache of buffers is then
 * used, or NULL if the thread runs none.
 *
 * -EAGAIN: no buffer is free. The reactors then return their cached buffers to the pool, so a later
 * try may succeed. -EMSGSIZE: more than GYRE_BUFFER_MAX. -EPERM: the caller does not run `reactor`.
 * -EINVAL: `reactor` is another runtime's.
 */
int gyre_buffer_alloc(struct gyre *gyre, struct gyre_reactor *reactor, size_t size, void **buffer);

/*
 * Returns a buffer. Any thread, with `reactor` as for gyre_buffer_alloc(), though it need not be
 * the reactor that took the buffer.
 *
 * -EINVAL: the application does not hold this buffer, or `reactor` is another runtime's.
 * -EPERM: the caller does not run `reactor`.
 */
int gyre_buffer_free(struct gyre *gyre, struct gyre_reactor *reactor, void *buffer);

/*
 * Receives the buffer of gyre_buffer_wait(), which you later free with gyre_buffer_free(). `buffer`
 * is NULL if the reactor is being drained.
 */
typedef void (*gyre_buffer_fn)(void *buffer, void *arg);

/*
 * Has `fn` run with a buffer as soon as one is free. Waiters are served in order. Reactor only.
 *
 * -EAGAIN: this reactor has 256 waiters. -EMSGSIZE: more than GYRE_BUFFER_MAX. -EINVAL: no `fn`.
 * -ESHUTDOWN: the reactor is being drained, and its shards have finished.
 */
int gyre_buffer_wait(struct gyre_reactor *reactor, size_t size, gyre_buffer_fn fn, void *arg);

/* A payload that Gyre has found the memory for: a reply of unknown size, or a stream's message. */
struct gyre_buffers {
	const struct iovec *iov; /* one or more; all but the last have GYRE_BUFFER_MAX bytes */
	size_t count;
	size_t length; /* of all the segments together */
};

/*
 * Keeps a payload beyond the callback that got `buffers`, until gyre_buffers_free(). Call it inside
 * that callback, and from then on use the pointer that it returns: a short payload is copied to new
 * memory, though a long one is not. Each kept segment is 4 KiB-aligned, and lies in the pool unless
 * the pool was empty. Returns NULL if the heap has no memory either.
 */
const struct gyre_buffers *gyre_buffers_keep(const struct gyre_buffers *buffers);

/* Frees what has been kept, or does nothing for NULL. Any thread, before gyre_stop(). */
void gyre_buffers_free(const struct gyre_buffers *buffers);

/* Copies up to `length` bytes from `offset` on, and returns how many there were. Any thread. */
size_t gyre_buffers_read(const struct gyre_buffers *buffers, size_t offset, void *to,
			 size_t length);

/*
 * Registers the application's memory with every RDMA device that the runtime uses, now or later.
 * No peer can reach it except through a call that names it. It must stay mapped until it is
 * unregistered, or the runtime stops. Any thread, while calls run; it blocks.
 *
 * -EEXIST: it overlaps a registered region. -ENOMEM: the locked-memory limit is too low.
 * -EINVAL: `address` is NULL, or `length` is 0 or wraps around.
 */
int gyre_memory_register(struct gyre *gyre, void *address, size_t length);

/*
 * Undoes gyre_memory_register(). No call or reply may still use the region. Any thread; it blocks.
 *
 * -ENOENT: no region starts at `address`. -EBUSY: a device still lets a peer reach the region, for
 * a call. -ENOMEM.
 */
int gyre_memory_unregister(struct gyre *gyre, void *address);

#ifdef __cplusplus
}
#endif
#endif
