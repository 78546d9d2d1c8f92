/* SPDX-License-Identifier: BSD-3-Clause */

/* Processes that may not put memory where they like. */
#include "machine.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <numaif.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

TEST(a_cpuset_that_forbids_a_node_has_the_nearest_stand_in)
{
	offer_2m_pages(0, 8);
	offer_2m_pages(1, 8);
	enter_cgroup("cpuset.mems", "1,2");
	CHECK_PARTS(runtime_on("0,2", 8 * MIB, GYRE_HUGEPAGES_NEVER), "1:4 2:4");
	CHECK_PARTS(runtime_on("0,1", 8 * MIB, GYRE_HUGEPAGES_REQUIRED), "1:8");
}

TEST(hugepages_on_a_forbidden_node_are_not_counted_on)
{
	offer_2m_pages(0, 8);
	enter_cgroup("cpuset.mems", "2");

	struct gyre_opts opts = opts_on("0", 8 * MIB, GYRE_HUGEPAGES_REQUIRED);
	struct gyre *gyre;

	CHECK_REFUSED(gyre_start(&opts, &gyre), -ENOMEM, "cpuset");
	gyre = runtime_on("0", 8 * MIB, GYRE_HUGEPAGES_AUTO);
	CHECK(!pool_stats(gyre).hugepages);
	CHECK_PARTS(gyre, "2:8");
}

TEST(a_cgroup_that_allows_only_some_of_the_pages_brings_no_sigbus)
{
	offer_2m_pages(0, 2);
	offer_2m_pages(1, 2);
	enter_cgroup("hugetlb.2MB.max", "6M");

	struct gyre *gyre = runtime_on("0,1", 8 * MIB, GYRE_HUGEPAGES_AUTO);

	CHECK(!pool_stats(gyre).hugepages);
	CHECK_PARTS(gyre, "0:4 1:4");
	CHECK_EQ(free_hugepages(0, 2 * MIB) + free_hugepages(1, 2 * MIB), 4);
}

static void drop_policy(void *unused)
{
	CHECK_OK(set_mempolicy(MPOL_DEFAULT, NULL, 0));
}

TEST(a_policy_as_numactl_sets_it_is_obeyed)
{
	unsigned long node_1 = 2, nodes_0_and_1 = 3;

	defer(drop_policy, NULL);
	CHECK_OK(set_mempolicy(MPOL_BIND, &node_1, 8));
	CHECK_PARTS(runtime_on("0,1", 8 * MIB, GYRE_HUGEPAGES_NEVER), "1:8");
	CHECK_OK(set_mempolicy(MPOL_INTERLEAVE, &nodes_0_and_1, 8));
	CHECK_PARTS(runtime_on("0,1", 8 * MIB, GYRE_HUGEPAGES_NEVER), "-1:8");
}

struct confined_start {
	struct gyre_opts opts;
	struct gyre *gyre;
	int error;
};

/* The filter is a container's in small. It binds this thread, and those that the runtime starts. */
static void start_without_mbind(void *arg)
{
	struct confined_start *start = arg;
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mbind, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { COUNT_OF(steps), steps };

	start->error = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
			       ?: gyre_start(&start->opts, &start->gyre);
}

static void stop_runtime(void *gyre)
{
	CHECK_OK(gyre_stop(gyre, patience()));
}

TEST(where_mbind_is_forbidden_the_pool_is_whole_and_the_log_says_why)
{
	struct confined_start start = { .opts = opts_on("0,1", 8 * MIB, GYRE_HUGEPAGES_AUTO) };

	offer_2m_pages(0, 2);
	offer_2m_pages(1, 2);
	thread_join(thread_start(start_without_mbind, &start));
	CHECK_OK(start.error);
	defer(stop_runtime, start.gyre);
	CHECK_EQ(logged("allow mbind"), 1);
	CHECK(pool_stats(start.gyre).hugepages);
	CHECK_PARTS(start.gyre, "-1:8");
	check_serves(start.gyre, NULL);
}
