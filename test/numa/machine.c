/* SPDX-License-Identifier: BSD-3-Clause */

/* Setting the guest up for a test, and asking its kernel where pages lie. */
#include "machine.h"

#include <fcntl.h>
#include <numaif.h>
#include <sched.h>
#include <sys/stat.h>

#define NODES  4
#define CGROUP "/sys/fs/cgroup/numa-test"

struct setting {
	const char *path;
	const char *value;
};

static void write_setting(void *arg)
{
	const struct setting *setting = arg;
	int fd = open(setting->path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write(fd, setting->value, strlen(setting->value)) < 0)
		FAIL("cannot write %s to %s: %s", setting->value, setting->path, strerror(errno));
	close(fd);
}

void set_file(const char *path, const char *value, const char *afterwards)
{
	struct setting *later = scratch(sizeof(*later));

	write_setting(&(struct setting){ path, value });
	*later = (struct setting){ path, afterwards };
	if (afterwards)
		defer(write_setting, later);
}

static const char *hugepage_file(int node, size_t page_bytes, const char *name)
{
	return text("/sys/devices/system/node/node%d/hugepages/hugepages-%zukB/%s", node,
		    page_bytes / KIB, name);
}

void offer_2m_pages(int node, unsigned count)
{
	set_file(hugepage_file(node, 2 * MIB, "nr_hugepages"), text("%u", count), "0");
	CHECK_EQ(free_hugepages(node, 2 * MIB), count);
}

unsigned free_hugepages(int node, size_t page_bytes)
{
	FILE *file = fopen(hugepage_file(node, page_bytes, "free_hugepages"), "re");
	char number[32];

	CHECK(file && fgets(number, sizeof(number), file));
	fclose(file);
	return (unsigned)strtoul(number, NULL, 10);
}

static void remove_cgroup(void *unused)
{
	CHECK_OK(rmdir(CGROUP));
}

void enter_cgroup(const char *setting, const char *value)
{
	CHECK_OK(mkdir(CGROUP, 0755));
	defer(remove_cgroup, NULL);
	set_file(text(CGROUP "/%s", setting), value, NULL);
	set_file("/sys/fs/cgroup/cgroup.procs", "0", "0");
	set_file(CGROUP "/cgroup.procs", "0", NULL);
}

static void restore_cores(void *cores)
{
	CHECK_OK(sched_setaffinity(0, sizeof(cpu_set_t), cores));
}

void run_on(int core)
{
	cpu_set_t *before = scratch(sizeof(*before));

	CHECK_OK(sched_getaffinity(0, sizeof(*before), before));
	defer(restore_cores, before);
	CHECK_OK(pin_to(core));
}

int node_at(void *address)
{
	volatile uint8_t *byte = address;
	int node = -1;

	*byte = *byte;
	move_pages(0, 1, &address, NULL, &node, 0);
	return node;
}

struct gyre_opts opts_on(const char *cores, size_t pool_bytes, enum gyre_hugepages hugepages)
{
	struct gyre_opts opts = runtime_opts(pool_bytes);

	opts.cores = cores;
	opts.hugepages = hugepages;
	return opts;
}

struct gyre *runtime_on(const char *cores, size_t pool_bytes, enum gyre_hugepages hugepages)
{
	struct gyre_opts opts = opts_on(cores, pool_bytes, hugepages);

	return runtime_new(&opts);
}

const char *parts_of(struct gyre *gyre)
{
	struct gyre_pool_stats stats = pool_stats(gyre);
	struct hoard *hoard = hoard_take(gyre, NULL, LARGE);
	size_t found[NODES] = { 0 };
	const char *parts = "";

	for (size_t i = 0; i < hoard->count; i++) {
		int node = node_at(hoard->buffers[i]);

		CHECK(node >= 0 && node < NODES);
		found[node] += LARGE;
	}
	hoard_release(hoard);
	for (unsigned i = 0; i < stats.node_count; i++) {
		const struct gyre_pool_node_stats *part = &stats.nodes[i];

		if (part->node != GYRE_NODE_ANY)
			CHECK_EQ(found[part->node], part->bytes * 3 / 4);
		parts = text("%s %d:%zu", parts, part->node, (size_t)part->bytes / MIB);
	}
	return parts + 1;
}

void check_serves(struct gyre *gyre, const char *address)
{
	struct server *server = server_start(reactor_in(gyre), NULL, address);

	CHECK(round_trip(client_open(reactor_in(gyre), server->address, NULL), MIB, MIB));
}
