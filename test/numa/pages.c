/* SPDX-License-Identifier: BSD-3-Clause */

/* Which pages the pool takes, of those on offer. */
#include "machine.h"

#include <linux/mman.h>
#include <sys/mman.h>

static unsigned free_1g_pages(void)
{
	return free_hugepages(0, GIB) + free_hugepages(1, GIB);
}

static size_t pinned_bytes(void)
{
	FILE *file = fopen("/proc/self/status", "re");
	char line[256];
	size_t kib = 0;

	CHECK(file);
	while (fgets(line, sizeof(line), file)) {
		if (strncmp(line, "VmPin:", 6) == 0)
			kib = strtoul(line + 6, NULL, 10);
	}
	fclose(file);
	return kib * KIB;
}

TEST(pages_of_2_mib_come_first_though_they_are_not_the_default)
{
	offer_2m_pages(0, 32);
	offer_2m_pages(1, 32);

	struct gyre *gyre = runtime_on("0,1,1,1", 64 * MIB, GYRE_HUGEPAGES_AUTO);

	CHECK(pool_stats(gyre).hugepages);
	CHECK_EQ(pool_stats(gyre).page_bytes, 2 * MIB);
	CHECK_PARTS(gyre, "0:16 1:48");
	CHECK_EQ(free_hugepages(0, 2 * MIB), 32 - 8);
	CHECK_EQ(free_hugepages(1, 2 * MIB), 32 - 24);
	CHECK_EQ(free_1g_pages(), 2);
	CHECK_EQ(logged("hugepages"), 0);
}

TEST(pages_of_1_gib_are_taken_where_those_are_on_offer)
{
	const void *mark = clean_up_mark();
	struct gyre *gyre = runtime_on("0,1", 64 * MIB, GYRE_HUGEPAGES_AUTO);

	CHECK(pool_stats(gyre).hugepages);
	CHECK_EQ(pool_stats(gyre).page_bytes, GIB);
	CHECK_PARTS(gyre, "0:32 1:32");
	CHECK_EQ(free_1g_pages(), 0);
	CHECK_EQ(logged("pool of 64 MiB has taken 2 of 1 GiB, and leaves 1984 MiB"), 1);

	/* RDMA locks the pool, and not the rest of its pages. */
	size_t pinned = pinned_bytes();

	check_serves(gyre, "rdma://192.0.2.1:0");
	CHECK_EQ((pinned_bytes() - pinned) / (64 * MIB), 1);
	clean_up_to(mark);
	CHECK_EQ(free_1g_pages(), 2);
}

TEST(a_small_pool_takes_a_page_of_1_gib_only_if_it_must)
{
	CHECK_EQ(pool_stats(runtime_on("1", 62 * MIB, GYRE_HUGEPAGES_AUTO)).page_bytes, 4 * KIB);

	struct gyre *gyre = runtime_on("1", 2 * MIB, GYRE_HUGEPAGES_REQUIRED);

	CHECK_EQ(pool_stats(gyre).page_bytes, GIB);
	CHECK_PARTS(gyre, "1:2");
	CHECK_EQ(free_hugepages(1, GIB), 0);
}

TEST(a_pool_that_pages_of_1_gib_cannot_divide_has_ordinary_ones)
{
	struct gyre *gyre = runtime_on("0,1,2,2", 64 * MIB, GYRE_HUGEPAGES_AUTO);

	CHECK(!pool_stats(gyre).hugepages);
	CHECK_PARTS(gyre, "0:16 1:16 2:32");
}

TEST(a_node_without_hugepages_keeps_its_part_unless_they_are_required)
{
	offer_2m_pages(0, 4);
	enter_cgroup("hugetlb.1GB.max", "0");

	struct gyre *gyre = runtime_on("0,1", 8 * MIB, GYRE_HUGEPAGES_AUTO);

	CHECK(!pool_stats(gyre).hugepages);
	CHECK_PARTS(gyre, "0:4 1:4");

	log_clear();
	gyre = runtime_on("0,1", 8 * MIB, GYRE_HUGEPAGES_REQUIRED);
	CHECK_EQ(pool_stats(gyre).page_bytes, 2 * MIB);
	CHECK_PARTS(gyre, "-1:8");
	CHECK_EQ(logged("2 hugepages of 2 MiB on node 1 and 0 are free; to add them: echo 2 "
			">/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages"),
		 1);
}

static void unmap_reserved(void *mapping)
{
	CHECK_OK(munmap(((struct iovec *)mapping)->iov_base, ((struct iovec *)mapping)->iov_len));
}

/* Pages that are mapped and untouched still count as free. */
static void reserve(size_t length, int size_flag)
{
	struct iovec *mapping = scratch(sizeof(*mapping));

	mapping->iov_len = length;
	mapping->iov_base = mmap(NULL, length, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | size_flag, -1, 0);
	CHECK(mapping->iov_base != MAP_FAILED);
	defer(unmap_reserved, mapping);
}

TEST(free_pages_that_are_reserved_do_not_count)
{
	struct gyre_opts opts = opts_on("0", 8 * MIB, GYRE_HUGEPAGES_REQUIRED);
	struct gyre *gyre;

	offer_2m_pages(0, 4);
	reserve(6 * MIB, MAP_HUGE_2MB);
	reserve(2 * GIB, MAP_HUGE_1GB);
	CHECK_REFUSED(gyre_start(&opts, &gyre), -ENOMEM,
		      "4 hugepages of 2 MiB and 1 are free; to add them: "
		      "echo 7 >/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages");
	CHECK_SAYS(gyre_last_error(), "of 1 GiB and 0 are free; to add them: echo 3");
}
