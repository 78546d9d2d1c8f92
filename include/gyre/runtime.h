/* SPDX-License-Identifier: BSD-3-Clause */

/* The runtime: one pool, one control thread, and the reactors that share them. */
#ifndef GYRE_RUNTIME_H
#define GYRE_RUNTIME_H

#include <gyre/reactor.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Whether the pool uses hugepages. Gyre prefers pages of 2 MiB to those of 1 GiB. A pool of less
 * than 64 MiB takes a 1 GiB page only with GYRE_HUGEPAGES_REQUIRED.
 */
enum gyre_hugepages {
	GYRE_HUGEPAGES_AUTO, /* if enough are free; else ordinary pages, and a line in the log */
	GYRE_HUGEPAGES_REQUIRED,
	GYRE_HUGEPAGES_NEVER,
};

/*
 * A value for `cores` that suits an ordinary program: one reactor, which the kernel may run on any
 * of the process's cores. It starts in event mode, unless the options ask for adaptive mode.
 */
#define GYRE_CORES_UNPINNED "unpinned"

struct gyre_opts {
	size_t size;
	/*
	 * The cores that each get a pinned reactor, as in "0,2-3". A core named twice gets two. ""
	 * starts no reactor, for a host that brings its own threads. See also GYRE_CORES_UNPINNED.
	 *
	 * Default NULL: every core that the process may use. But if the process's cgroup has a CPU
	 * quota of less than those cores, the runtime starts an unpinned reactor for each whole CPU
	 * of the quota, and at least one. If polling would leave less than a tenth of a CPU for
	 * other threads, those reactors start in adaptive mode in place of poll mode. Such a
	 * reactor switches to poll mode if it is given a poller without a descriptor.
	 */
	const char *cores;
	/* The options of the reactors that `cores` asks for. */
	struct gyre_reactor_opts reactor;
	/*
	 * The size of the pool. From 2 MiB to 1 TiB; default 64 MiB. RDMA locks all of it in
	 * memory. The pool is divided among the reactors' NUMA nodes, and a node that runs out
	 * borrows from the others.
	 */
	size_t pool_bytes;
	/* The percentage of the pool that is cut into small buffers. 5 to 95; default 25. */
	unsigned small_percent;
	enum gyre_hugepages hugepages;
	/*
	 * The largest payload that travels in one frame with its arguments: a multiple of 4 KiB up
	 * to 64 KiB; default 4 KiB. Two peers use the smaller of their values.
	 */
	uint32_t eager_bytes;
	/*
	 * The number of small buffers that one reactor may post as RDMA receives for its busy
	 * links, beyond each link's minimum. Default 256; never more than a quarter of the small
	 * buffers.
	 */
	uint32_t receive_budget;
	/*
	 * Lets gyre-top look into the runtime and switch its reactors' modes, through a Unix socket
	 * that answers only this user and root. Default true.
	 */
	bool monitor;
	/*
	 * Memory of the application's to use as the pool, so that its own devices can use every
	 * buffer. It has `pool_bytes`, is 4 KiB-aligned, and is lent until gyre_stop() returns.
	 * `hugepages` then has no effect. Default NULL: Gyre maps the pool.
	 */
	void *pool_memory;
	/*
	 * Lets an RDMA adapter reorder its accesses to memory on the PCIe bus, which some
	 * processors need for their full bandwidth. Gyre reads data only after a completion, so
	 * this is safe. Default true. Turn it off to compare, or if the platform's vendor says to.
	 */
	bool relaxed_ordering;
	/*
	 * Lets a client open a call's memory to the server's READs and WRITEs, on an RDMA adapter
	 * that has memory windows. Default true. Without windows, bulk payloads still move without
	 * a copy, and a bulk reply takes one more round trip.
	 */
	bool memory_windows;
};

void gyre_opts_init(struct gyre_opts *opts, size_t size);

/*
 * Starts a runtime; a process may have several. The first starts the DPDK EAL, unless the host
 * has done so. Any thread that is not a reactor; it blocks, and leaves the thread's affinity alone.
 *
 * -EINVAL: a bad option, or a core that the process may not use. -ENOMEM: no memory, or too few
 * hugepages where they are required. -ENOTSUP: DPDK has no mempool driver. -EMFILE: too few
 * free descriptors; the EAL needs 16. A start that has failed may be tried again. One that succeeds
 * leaves gyre_last_error() empty.
 */
int gyre_start(const struct gyre_opts *opts, struct gyre **gyre);

/*
 * Drains and closes the servers, then the channels, giving them `drain_ns` in all, and frees the
 * runtime. Every handle is invalid afterwards, even that of an unanswered request. Any thread that
 * is not a reactor; it blocks.
 *
 * Stopping can take longer than `drain_ns`. A peer that does not answer adds up to a channel's
 * `grace_ns`, and blocking handlers are waited for however long they take.
 *
 * The pool is freed too. So if handlers give their buffers to a disk or another device, first call
 * gyre_server_close(), and wait for that device.
 *
 * A server that still has unanswered requests leaves one descriptor open. That shows a successor
 * that the old run may still be at work, so clients' fences do not pass while this process lives.
 *
 * -ETIMEDOUT: the runtime has stopped, but work was cut short. -EBUSY: a reactor that the host
 * created still exists, and nothing was done. -EDEADLK: called on one of the runtime's own threads,
 * or on a server's worker.
 */
int gyre_stop(struct gyre *gyre, uint64_t drain_ns);

/* The reactors that gyre_start() made, in the order of `cores`; NULL past the last. Any thread. */
unsigned gyre_reactor_count(const struct gyre *gyre);
struct gyre_reactor *gyre_reactor_at(const struct gyre *gyre, unsigned index);

#ifdef __cplusplus
}
#endif
#endif
