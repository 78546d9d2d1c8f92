/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The one mapping behind the pool: hugepages if they can be had, else ordinary pages. A part's
 * being on its node comes before the size of its pages, unless hugepages are required.
 */
#include "mem/slab.h"

#include <linux/mman.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "env/error.h"
#include "env/log.h"
#include "mem/hugepages.h"

/* Reserves the addresses, and any hugepages, for a layout. */
static bool map_pages(struct slab *slab, struct layout layout, size_t page_bytes, int flags)
{
	size_t length = roundup(layout.length, HUGEPAGE_2M), lead;

	if (!layout_fit_pages(&layout, page_bytes, &lead))
		return false;

	size_t mapped = roundup(lead + length, page_bytes);
	uint8_t *start = mmap(NULL, mapped, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	if (start == MAP_FAILED)
		return false;
	*slab = (struct slab){ start + lead, length, layout, { start, mapped }, page_bytes };
	/* After a fork, copying on write could need hugepages that are not there. */
	madvise(start, mapped, MADV_DONTFORK);
	return true;
}

/* The whole pages that a part lies in. */
static struct iovec pages_of(const struct slab *slab, const struct part *part)
{
	uint8_t *start = RTE_PTR_ALIGN_FLOOR(slab->base + part->offset, slab->page_bytes);
	size_t length = (size_t)(slab->base + part->offset + part->length - start);

	return (struct iovec){ start, roundup(length, slab->page_bytes) };
}

static bool prefer_nodes(const struct slab *slab)
{
	for (unsigned i = 0; i < slab->layout.count; i++) {
		const struct part *part = &slab->layout.parts[i];
		struct iovec pages = pages_of(slab, part);

		if (!node_prefer(part->node, pages.iov_base, pages.iov_len))
			return false;
	}
	return true;
}

/* Touches every page, and says whether each has come from its part's node. */
static bool populate_on_nodes(const struct slab *slab)
{
	for (unsigned i = 0; i < slab->layout.count; i++) {
		const struct part *part = &slab->layout.parts[i];
		struct iovec pages = pages_of(slab, part);

		for (size_t at = 0; at < pages.iov_len; at += slab->page_bytes) {
			if (node_touch_page((uint8_t *)pages.iov_base + at) != part->node)
				return false;
		}
	}
	return true;
}

static bool is_resident(const struct slab *slab)
{
	for (size_t at = 0; at < slab->mapping.iov_len; at += slab->page_bytes) {
		unsigned char present = 0;

		if (mincore((uint8_t *)slab->mapping.iov_base + at, 1, &present) != 0 ||
		    !(present & 1))
			return false;
	}
	return true;
}

/*
 * A cgroup or a cpuset can allow the mapping and refuse the pages, and the first touch would then
 * be SIGBUS. So the kernel touches them all here.
 */
static bool map_hugepages(struct slab *slab, struct layout layout, size_t page_bytes)
{
	int flags = MAP_HUGETLB | (int)(page_bytes == HUGEPAGE_1G ? MAP_HUGE_1GB : MAP_HUGE_2MB);
	bool placed = layout_is_placed(&layout);

	if (!map_pages(slab, layout, page_bytes, placed ? flags : flags | MAP_POPULATE))
		return false;
	if (placed ? prefer_nodes(slab) && populate_on_nodes(slab) : is_resident(slab))
		return true;
	slab_unmap(slab);
	return false;
}

static int map_either_hugepages(struct slab *slab, struct layout layout, bool required)
{
	bool may_take_1g = required || layout.length >= POOL_MIN_FOR_1G;

	if (map_hugepages(slab, layout, HUGEPAGE_2M))
		return 0;
	if (!may_take_1g || !map_hugepages(slab, layout, HUGEPAGE_1G))
		return hugepages_explain(&layout, may_take_1g);
	log_line(GYRE_LOG_NOTICE,
		 "too few hugepages of 2 MiB are free, so the pool of %zu MiB has taken %zu of "
		 "1 GiB, and leaves %zu MiB of that unused",
		 slab->length >> 20, slab->mapping.iov_len >> 30,
		 (slab->mapping.iov_len - slab->length) >> 20);
	return 0;
}

static int map_required_hugepages(struct slab *slab, struct layout layout)
{
	char shortage[CAUSE_MAX];
	int error = map_either_hugepages(slab, layout, true);

	if (!error || !layout_is_placed(&layout))
		return error;
	snprintf(shortage, sizeof(shortage), "%s", gyre_last_error());
	error = map_either_hugepages(slab, layout_whole(layout.length), true);
	if (!error)
		log_line(GYRE_LOG_NOTICE, "using the memory of any NUMA node: %s", shortage);
	return error;
}

static int map_ordinary_pages(struct slab *slab, struct layout layout)
{
	if (!map_pages(slab, layout, (size_t)getpagesize(), 0))
		return fail_errno("cannot map a pool of %zu bytes", layout.length);
	if (layout_is_placed(&layout) && !prefer_nodes(slab))
		slab->layout = layout_whole(layout.length);
	madvise(slab->base, slab->length, MADV_HUGEPAGE);
	return 0;
}

int slab_map(struct slab *slab, struct layout wanted, enum gyre_hugepages policy)
{
	static atomic_bool noticed;

	if (policy == GYRE_HUGEPAGES_REQUIRED)
		return map_required_hugepages(slab, wanted);
	if (policy == GYRE_HUGEPAGES_AUTO) {
		if (map_either_hugepages(slab, wanted, false) == 0)
			return 0;
		if (!atomic_exchange(&noticed, true))
			log_line(GYRE_LOG_NOTICE, "using ordinary pages: %s", gyre_last_error());
	}
	return map_ordinary_pages(slab, wanted);
}

void slab_borrow(struct slab *slab, void *base, size_t length)
{
	*slab = (struct slab){ base, length, .layout = layout_of_memory(base, length) };
}

void slab_unmap(struct slab *slab)
{
	if (slab->mapping.iov_base)
		munmap(slab->mapping.iov_base, slab->mapping.iov_len);
	*slab = (struct slab){ 0 };
}
