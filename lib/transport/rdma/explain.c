/* SPDX-License-Identifier: BSD-3-Clause */

/* What went wrong, in words that say what to check. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "env/log.h"
#include "transport/rdma/internal.h"

/* Each driver has its own names: these are Soft-RoCE's, mlx5's, bnxt_re's and irdma's. */
static const char *const counter_names[] = {
	"out_of_seq_request", "rcvd_seq_err",    "duplicate_request", "completer_retry_err",
	"retry_exceeded_err", "out_of_sequence", "packet_seq_err",    "local_ack_timeout_err",
	"roce_adp_retrans",   "rp_cnp_handled",  "to_retransmits",    "seq_err_naks_rcvd",
	"oos_drop_count",     "tcpRetransSegs",  "ip4InDiscards",     "cnpHandled",
};

static_assert(RTE_DIM(counter_names) == COUNTERS_MAX, "each counter has a name");

void counters_read(const struct rdma_link *link, struct port_counters *counters)
{
	for (unsigned i = 0; i < COUNTERS_MAX; i++) {
		char path[256];
		char line[32];

		snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/%u/hw_counters/%s",
			 link->device->name, link->port, counter_names[i]);

		FILE *file = link->device->counters_absent & (1U << i) ? NULL : fopen(path, "re");

		counters->value[i] =
			file && fgets(line, sizeof(line), file) ? strtoull(line, NULL, 10) : 0;
		if (file)
			fclose(file);
		else if (errno == ENOENT)
			link->device->counters_absent |= 1U << i;
	}
}

static void describe_counters(const struct rdma_link *link, char *text, size_t size)
{
	struct port_counters now;
	size_t used = 0;

	counters_read(link, &now);
	snprintf(text, size, "none");
	for (unsigned i = 0; i < COUNTERS_MAX && used < size; i++) {
		if (now.value[i] > link->counters.value[i])
			used += (size_t)snprintf(
				text + used, size - used, "%s%s +%llu", used ? ", " : "",
				counter_names[i],
				(unsigned long long)(now.value[i] - link->counters.value[i]));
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
		return "the device could not bind a memory window, so from now on bulk payloads "
		       "travel as frames; check that no memory is unregistered while a call uses "
		       "it";
	case IBV_WC_WR_FLUSH_ERR:
		return "the queue pair had failed, or the peer had closed it";
	default:
		return "see the kernel's log on both sides";
	}
}

/* On the control thread, because the counters are files. */
static void note_failure(struct job *job)
{
	struct rdma_link *link = container_of(job, struct rdma_link, explain);
	char risen[256];

	link->device->binds_fail |= link->failure.status == IBV_WC_MW_BIND_ERR;
	describe_counters(link, risen, sizeof(risen));
	log_line(GYRE_LOG_WARNING,
		 "%s port %u, peer %s: completion status %d (%s, vendor error %#x): %s. Loss "
		 "counters that rose during this link: %s",
		 link->device->name, link->port, link->link.address.text, link->failure.status,
		 ibv_wc_status_str(link->failure.status), link->failure.vendor_err,
		 meaning(link->failure.status), risen);
}

/* It ends the link, so the completions that are flushed behind this one say nothing. */
void explain_failure(struct rdma_link *link, const struct ibv_wc *completion)
{
	if (completion->status == IBV_WC_WR_FLUSH_ERR) {
		link_fail(&link->link, -ECONNRESET, "%s", meaning(completion->status));
		return;
	}
	link->failure = *completion;
	link->explain.run = note_failure;
	control_post(rdma_control(link), &link->explain);
	link_fail(&link->link, -EIO, "%s port %u: %s", link->device->name, link->port,
		  ibv_wc_status_str(completion->status));
}

/*
 * Once a queue pair has failed, most drivers take more work and flush it. bnxt_re, cxgb4 and siw
 * refuse it instead.
 */
int explain_refusal(const struct rdma_link *link, const char *what, int error)
{
	if (abs(error) == EINVAL || abs(error) == ENOTCONN)
		return fail(-ECONNRESET, "%s refused %s: %s", link->device->name, what,
			    meaning(IBV_WC_WR_FLUSH_ERR));
	return fail(-EIO, "%s refused %s: %s", link->device->name, what, strerror(abs(error)));
}

/* On the reactor: the same, and the link fails with it. */
void fail_refused(struct rdma_link *link, const char *what, int result)
{
	int error = explain_refusal(link, what, result);

	link_fail(&link->link, error, "%s", gyre_last_error());
}

/* After a call that pins memory has failed. A length of 0 stands for a queue. */
int explain_registration(const char *device, size_t length)
{
	int error = errno;
	struct rlimit limit;

	if (error == EINVAL && length > 0 && ibv_is_fork_initialized() == IBV_FORK_ENABLED)
		return fail(
			-EINVAL,
			"cannot register %zu bytes with %s; if they are part of a hugepage, set "
			"RDMAV_HUGEPAGES_SAFE=1",
			length, device);
	if ((error != ENOMEM && error != EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
	    limit.rlim_cur == RLIM_INFINITY) {
		errno = error;
		return length ? fail_errno("cannot register %zu bytes with %s", length, device)
			      : fail_errno("cannot create a queue on %s", device);
	}
	if (length == 0)
		return fail(-ENOMEM,
			    "cannot create a queue on %s under a locked-memory limit "
			    "(memlock) of %llu bytes; raise it with ulimit -l",
			    device, (unsigned long long)limit.rlim_cur);
	return fail(
		-ENOMEM,
		"%s needs %zu bytes locked, and the locked-memory limit (memlock) is %llu bytes; "
		"raise it with ulimit -l, in limits.conf, or with LimitMEMLOCK",
		device, length, (unsigned long long)limit.rlim_cur);
}
