/* SPDX-License-Identifier: BSD-3-Clause */

/* Turning the failures of verbs into errors that say what to check. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "env/log.h"
#include "transport/rdma/link.h"

/* Each driver has its own names: these are Soft-RoCE's, mlx5's, bnxt_re's and irdma's. */
static const char *const counter_names[] = {
	"out_of_seq_request", "rcvd_seq_err",    "duplicate_request", "completer_retry_err",
	"retry_exceeded_err", "out_of_sequence", "packet_seq_err",    "local_ack_timeout_err",
	"roce_adp_retrans",   "rp_cnp_handled",  "to_retransmits",    "seq_err_naks_rcvd",
	"oos_drop_count",     "tcpRetransSegs",  "ip4InDiscards",     "cnpHandled",
};

static_assert(RTE_DIM(counter_names) == PORT_COUNTERS, "each counter has a name");

void explain_read_counters(const struct rdma_link *link, uint64_t values[PORT_COUNTERS])
{
	uint32_t *absent = &link->device->on_control.counters_absent;

	for (unsigned i = 0; i < PORT_COUNTERS; i++) {
		char path[256], line[32];

		snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/%u/hw_counters/%s",
			 link->device->name, link->port, counter_names[i]);

		FILE *file = *absent & (1U << i) ? NULL : fopen(path, "re");

		values[i] = file && fgets(line, sizeof(line), file) ? strtoull(line, NULL, 10) : 0;
		if (file)
			fclose(file);
		else if (errno == ENOENT)
			*absent |= 1U << i;
	}
}

/* Lists the counters that have risen since the link was built. With none, it writes nothing. */
static void describe_counters(const struct rdma_link *link, char *text, size_t size)
{
	const uint64_t *before = link->on_control.port_counters;
	uint64_t now[PORT_COUNTERS];

	explain_read_counters(link, now);
	for (size_t i = 0, used = 0; i < PORT_COUNTERS && used < size; i++) {
		if (now[i] > before[i])
			used += (size_t)snprintf(text + used, size - used, "%s%s +%" PRIu64,
						 used ? ", " : "", counter_names[i],
						 now[i] - before[i]);
	}
}

static const char *meaning(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_RETRY_EXC_ERR:
		return "the peer acknowledged nothing, however often it was sent; check that the "
		       "peer is up, the cable, the MTU on both sides and the switches, and on RoCE "
		       "PFC and ECN";
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return "the peer had no receive posted for a credit that it gave; see its log";
	case IBV_WC_REM_ACCESS_ERR:
		return "the peer had closed the memory of a call; see its log";
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_OP_ERR:
		return "the peer could not take a frame; check that both sides have the same MTU";
	case IBV_WC_LOC_PROT_ERR:
		return "the device could not reach local memory; check that none is unregistered "
		       "or unmapped while a call uses it";
	case IBV_WC_MW_BIND_ERR:
		return "the device could not bind a memory window, so from now on it uses "
		       "none; check that no memory is unregistered while a call uses "
		       "it";
	case IBV_WC_WR_FLUSH_ERR:
		return "the queue pair had failed, or the peer had closed it";
	default:
		return "see the kernel's log on both sides";
	}
}

/* On the control thread, because the counters are files. */
static void log_completion(struct job *job)
{
	struct rdma_link *link = container_of(job, struct rdma_link, explanation.job);
	const struct ibv_wc *wc = &link->explanation.completion;
	char risen[256] = "none";

	describe_counters(link, risen, sizeof(risen));
	log_line(GYRE_LOG_WARNING,
		 "%s port %u, peer %s: completion status %d (%s, vendor error %#x): %s. Loss "
		 "counters that rose during this link: %s",
		 link->device->name, link->port, link->link.address.text, wc->status,
		 ibv_wc_status_str(wc->status), wc->vendor_err, meaning(wc->status), risen);
}

void explain_silence(const struct rdma_link *link)
{
	char risen[256] = "none";

	if (link->explanation.completion.status != IBV_WC_SUCCESS)
		return; /* log_completion() has given the counters */
	describe_counters(link, risen, sizeof(risen));
	log_line(GYRE_LOG_WARNING,
		 "%s port %u, peer %s: the link timed out before the device reported a fault. Loss "
		 "counters that rose during this link: %s",
		 link->device->name, link->port, link->link.address.text, risen);
}

void explain_refused_invalidation(struct rdma_device *device, int result)
{
	if (!atomic_exchange(&device->invalidations_fail, true))
		log_line(GYRE_LOG_NOTICE,
			 "%s refuses to post a reply that closes a memory window (%s); "
			 "from now on clients close their own",
			 device->name, strerror(abs(result)));
}

/*
 * Whether a failure may be due to a SEND_WITH_INV. Either end can be the only one that is told:
 * Soft-RoCE acknowledges an invalidation that it rejects, and fails the client's receive.
 */
static bool blames_invalidation(const struct rdma_link *link, const struct ibv_wc *completion)
{
	enum ibv_wc_status status = completion->status;

	if (completion->wr_id & WR_PIECE)
		return false;
	if (status != IBV_WC_LOC_QP_OP_ERR && status != IBV_WC_REM_INV_REQ_ERR &&
	    status != IBV_WC_REM_ACCESS_ERR && status != IBV_WC_REM_OP_ERR)
		return false;
	return completion->wr_id & WR_SEND ? send_queue_is_invalidating(&link->sq)
					   : link->remote.free_count < link->remote.count;
}

/* The link is no longer open after this, so the flushed completions that follow are discarded. */
void explain_completion(struct rdma_link *link, const struct ibv_wc *completion)
{
	if (completion->status == IBV_WC_WR_FLUSH_ERR) {
		link_fail(&link->link, -ECONNRESET, "%s", meaning(completion->status));
		return;
	}
	if (completion->status == IBV_WC_MW_BIND_ERR)
		link->device->binds_fail = true;
	/* A peer can bring this about at will, so the device's other links must not pay for it. */
	link->link.invalidation_failed = blames_invalidation(link, completion);
	if (link->link.invalidation_failed)
		log_line(GYRE_LOG_NOTICE,
			 "%s, peer %s: a reply may have failed to close a memory window; "
			 "from now on this client closes its own",
			 link->device->name, link->link.address.text);
	link->explanation = (struct explanation){ { .run = log_completion }, *completion };
	control_post(link_control(&link->link), &link->explanation.job);
	link_fail(&link->link, -EIO, "%s port %u: %s", link->device->name, link->port,
		  ibv_wc_status_str(completion->status));
}

/*
 * Once a queue pair has failed, most drivers take more work and flush it. bnxt_re, cxgb4 and siw
 * refuse it instead.
 */
int explain_post(const struct rdma_device *device, const char *what, int result)
{
	bool closed = abs(result) == EINVAL || abs(result) == ENOTCONN;

	return fail(closed ? -ECONNRESET : -EIO, "%s refused %s: %s", device->name, what,
		    closed ? meaning(IBV_WC_WR_FLUSH_ERR) : strerror(abs(result)));
}

/* Whether the process has a limit on locked memory, and if so its bytes. */
static bool is_memlock_limited(unsigned long long *bytes)
{
	struct rlimit limit = { .rlim_cur = RLIM_INFINITY };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	*bytes = limit.rlim_cur;
	return limit.rlim_cur != RLIM_INFINITY;
}

int explain_creation(const struct rdma_device *device, const char *what)
{
	unsigned long long limit;

	if (errno != ENOMEM || !is_memlock_limited(&limit))
		return fail_errno("cannot create %s on %s", errno == ENOMEM ? "a queue" : what,
				  device->name);
	return fail(-ENOMEM,
		    "cannot create a queue on %s under a locked-memory limit (memlock) of %llu "
		    "bytes; raise it above that with ulimit -l",
		    device->name, limit);
}

int explain_registration(const struct rdma_device *device, size_t length)
{
	int error = errno;
	unsigned long long limit;

	if (error == EINVAL && ibv_is_fork_initialized() == IBV_FORK_ENABLED)
		return fail(-EINVAL,
			    "cannot register %zu bytes with %s; if they are part of a hugepage, "
			    "set RDMAV_HUGEPAGES_SAFE=1",
			    length, device->name);
	errno = error;
	if ((error != ENOMEM && error != EPERM) || !is_memlock_limited(&limit))
		return fail_errno("cannot register %zu bytes with %s", length, device->name);
	return fail(-ENOMEM,
		    "%s needs %zu bytes locked, and the locked-memory limit (memlock) is %llu "
		    "bytes; raise it to %llu KiB or more with ulimit -l, in limits.conf, or with "
		    "LimitMEMLOCK",
		    device->name, length, limit, howmany(limit + length, 1024));
}
