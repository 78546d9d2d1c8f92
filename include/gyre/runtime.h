/* SPDX-License-Identifier: BSD-3-Clause */

/* The runtime: one pool, one control thread, and the reactors that share them. */
#ifndef GYRE_RUNTIME_H
#define GYRE_RUNTIME_H

#include <gyre/reactor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Pages of 2 MiB come first. A pool below 64 MiB takes one of 1 GiB only if they are required. */
enum gyre_hugepages {
	GYRE_HUGEPAGES_AUTO, /* if enough are free; else ordinary pages, and a line in the log */
	GYRE_HUGEPAGES_REQUIRED,
	GYRE_HUGEPAGES_NEVER,
};

/*
 * For `cores`, in an ordinary program: one reactor, which the kernel may run on any of the
 * process's cores. It starts in event mode, unless the options ask for adaptive mode.
 */
#define GYRE_CORES_UNPINNED "unpinned"

struct gyre_opts {
	size_t size;
	/*
	 * The cores that each get a pinned reactor, as in "0,2-3". A core named twice gets two.
	 * "" starts no reactor, for a host that brings its own threads. See also
	 * GYRE_CORES_UNPINNED.
	 *
	 * Default NULL: every core that the process may use. But if its cgroup has a CPU quota of
	 * less than those, it gets an unpinned reactor for each whole CPU of the quota, and at
	 * least one. Where polling would leave under a tenth of a CPU for other threads, these
	 * start in adaptive mode in place of poll mode; one that gets a poller without a descriptor
	 * polls.
	 */
	const char *cores;
	/* The options of the reactors that `cores` asks for. */
	struct gyre_reactor_opts reactor;
	/*
	 * The size of the pool. From 2 MiB to 1 TiB; default 64 MiB. RDMA locks all of it. It is
	 * divided among the reactors' NUMA nodes, and one that runs out borrows from the others.
	 */
	size_t pool_bytes;
	/* The share of the pool that is cut into small buffers. 5 to 95; default 25. */
	unsigned small_percent;
	enum gyre_hugepages hugepages;
	/*
	 * The largest payload that travels in one frame with its arguments: a multiple of 4 KiB up
	 * to 64 KiB; default 4 KiB. Two peers use the smaller of their values.
	 */
	uint32_t eager_bytes;
	/*
	 * Small buffers that one reactor may post as RDMA receives beyond each link's minimum.
	 * Default 256; never more than a quarter of the small buffers.
	 */
	uint32_t receive_budget;
	/*
	 * Lets gyre-top look into the runtime and switch its reactors' modes, through a Unix socket
	 * that answers only this user and root. Default true.
	 */
	bool monitor;
	/*
	 * The host's memory to make the pool of, so that its own devices can use every buffer:
	 * `pool_bytes`, 4 KiB-aligned, and lent until gyre_stop() returns. `hugepages` then has no
	 * effect. Default NULL: Gyre maps the pool.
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
	 * that has memory windows. Default true. Without them bulk payloads still move in place,
	 * and a reply takes one more round trip.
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
 * runtime. Every handle is invalid afterwards, even that of an unanswered request. With a
 * peer that does not answer it takes up to a channel's `grace_ns` longer. Any thread that is not
 * a reactor; it blocks.
 *
 * It waits for blocking handlers to return, however long they take.
 *
 * The pool is freed too. So if handlers give their buffers to a disk or another device, first
 * call gyre_server_close(), and wait for that device. A server with unanswered requests leaves one
 * descriptor open, which keeps its successor's fences from passing while the process lives.
 *
 * -ETIMEDOUT: it has stopped, but work was cut short. -EBUSY: a reactor that the host created
 * still exists, and nothing was done. -EDEADLK: called on one of the runtime's own threads, or on
 * a server's worker.
 */
int gyre_stop(struct gyre *gyre, uint64_t drain_ns);

/* The reactors that gyre_start() made, in the order of `cores`; NULL past the last. Any thread. */
unsigned gyre_reactor_count(const struct gyre *gyre);
struct gyre_reactor *gyre_reactor_at(const struct gyre *gyre, unsigned index);

#ifdef __cplusplus
}
#endif
#endif
