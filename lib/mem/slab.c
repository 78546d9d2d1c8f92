/* SPDX-License-Identifier: BSD-3-Clause */

/* The one mapping behind the pool: hugepages if they can be had, else ordinary pages. */
#include "mem/slab.h"

#include <linux/mman.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "env/error.h"
#include "env/log.h"

#define HUGEPAGE_BYTES ((size_t)2 << 20)
#define HUGEPAGE_DIR   "/sys/kernel/mm/hugepages/hugepages-2048kB"

static void *map_anonymous(size_t length, int flags)
{
	void *base = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags,
			  -1, 0);

	return base == MAP_FAILED ? NULL : base;
}

/* A cgroup can allow the mapping and refuse the pages; the first touch would then be SIGBUS. */
static bool resident(uint8_t *base, size_t length)
{
	for (size_t at = 0; at < length; at += HUGEPAGE_BYTES) {
		unsigned char present = 0;

		if (mincore(base + at, 1, &present) != 0 || !(present & 1))
			return false;
	}
	return true;
}

static void *map_hugepages(size_t length)
{
	void *base = map_anonymous(length, MAP_HUGETLB | MAP_HUGE_2MB | MAP_POPULATE);

	if (!base || resident(base, length))
		return base;
	munmap(base, length);
	return NULL;
}

static size_t hugepage_count(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[32];
	size_t count = file && fgets(line, sizeof(line), file) ? strtoul(line, NULL, 10) : 0;

	if (file)
		fclose(file);
	return count;
}

static int explain_no_hugepages(size_t length)
{
	size_t needed = length / HUGEPAGE_BYTES;
	size_t unused = hugepage_count(HUGEPAGE_DIR "/free_hugepages");
	size_t total = hugepage_count(HUGEPAGE_DIR "/nr_hugepages");

	if (unused >= needed)
		return fail(
			-ENOMEM,
			"the pool needs %zu hugepages of 2 MiB and %zu are free, but this "
			"process may not have them; raise its cgroup's hugetlb limit by %zu MiB",
			needed, unused, length >> 20);
	return fail(-ENOMEM,
		    "the pool needs %zu hugepages of 2 MiB and %zu are free; "
		    "to add them: sysctl vm.nr_hugepages=%zu",
		    needed, unused, total + needed - unused);
}

int slab_map(struct slab *slab, size_t length, enum gyre_hugepages policy)
{
	static atomic_bool noticed;

	length = RTE_ALIGN_CEIL(length, HUGEPAGE_BYTES);
	*slab = (struct slab){ .length = length };

	if (policy != GYRE_HUGEPAGES_NEVER) {
		slab->base = map_hugepages(length);
		slab->hugepages = slab->base != NULL;
	}
	if (policy != GYRE_HUGEPAGES_NEVER && !slab->base) {
		int error = explain_no_hugepages(length);

		if (policy == GYRE_HUGEPAGES_REQUIRED)
			return error;
		if (!atomic_exchange(&noticed, true))
			log_line(GYRE_LOG_NOTICE, "using ordinary pages: %s", gyre_last_error());
	}
	if (!slab->base) {
		slab->base = map_anonymous(length, 0);
		if (!slab->base)
			return fail_errno("cannot map a pool of %zu bytes", length);
		madvise(slab->base, length, MADV_HUGEPAGE);
	}
	/* After a fork, copying on write could need hugepages that are not there. */
	madvise(slab->base, length, MADV_DONTFORK);
	return 0;
}

void slab_unmap(struct slab *slab)
{
	if (slab->base && !slab->lent)
		munmap(slab->base, slab->length);
}
