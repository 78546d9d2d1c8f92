/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Gyre in an SPDK application: one runtime for the process, and one reactor for each spdk_thread
 * that wants one. Both are reference-counted, so that an application and its modules can share
 * them. A reference is called a hold.
 *
 * These functions are in libgyre-spdk, and are called on an spdk_thread. They write the cause of a
 * failure to SPDK's log. A `done` may be NULL, and runs later, on the thread that passed it.
 */
#ifndef GYRE_SPDK_H
#define GYRE_SPDK_H

#include <gyre/gyre.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Takes a hold on the runtime. The first call starts the runtime on SPDK's EAL; later calls ignore
 * `opts`. It blocks.
 *
 * Two defaults differ from gyre_start(): `cores` starts no reactor, and `pool_memory` is SPDK's DMA
 * memory. So a bdev can use Gyre's buffers without a copy, and RDMA can use SPDK's. If `opts` is
 * NULL, the pool has the size that the JSON-RPC method gyre_set_options has set. Gyre's log goes to
 * SPDK's log.
 *
 * -EPERM: not on an spdk_thread. -ESHUTDOWN: the runtime is stopping. The errors of gyre_start().
 */
int gyre_spdk_start(const struct gyre_opts *opts, struct gyre **gyre);

/*
 * Gives up a hold on the runtime. Giving up the last hold waits for every thread to detach, and
 * stops the runtime before `done` runs.
 *
 * -EPERM: not on an spdk_thread. -ENOENT: there is no hold. -ENOMEM: nothing was done.
 *
 * `done` gets 0, or an error of gyre_stop(). -ETIMEDOUT: the runtime has stopped, but work was cut
 * short. -EBUSY: a reactor from gyre_reactor_create() still exists, so the runtime and its pool are
 * left behind; the hold is gone all the same.
 */
int gyre_spdk_stop(gyre_done_fn done, void *arg);

/*
 * Takes a hold on the calling thread's reactor. The first hold creates the reactor, as an SPDK
 * poller that follows the thread from core to core, and into and out of interrupt mode. It blocks
 * briefly.
 *
 * -EPERM: not on an spdk_thread. -ENODEV: the runtime has not been started. The errors of
 * gyre_reactor_create().
 */
int gyre_spdk_attach(struct gyre_reactor **reactor);

/*
 * Gives up a hold on the calling thread's reactor. Giving up the last hold drains the reactor as
 * gyre_reactor_drain() does, waits for the requests that handlers have not answered, and frees the
 * reactor before `done` runs. Only then may the thread exit. If you share the reactor with other
 * modules, close your own channels and servers first.
 *
 * -ENOENT: there is no hold. -ENOMEM: nothing was done.
 */
int gyre_spdk_detach(uint64_t drain_ns, gyre_done_fn done, void *arg);

/* The reactor that the calling thread holds, or NULL. It takes a lock, so keep the result. */
struct gyre_reactor *gyre_spdk_reactor(void);

#ifdef __cplusplus
}
#endif
#endif
