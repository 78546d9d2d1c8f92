/* SPDX-License-Identifier: BSD-3-Clause */

/* The client's payload memory, registered so that RDMA uses it in place. */
#include "payloads.h"

#include "console.h"
#include "system.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define PAGE_BYTES 4096U
#define LINE_BYTES 64U

/* The kernel would grant more than there is, and kill the process when it came to use it. */
static bool fits_in_memory(size_t bytes)
{
	return bytes / (size_t)sysconf(_SC_PAGESIZE) <= (size_t)sysconf(_SC_PHYS_PAGES) / 2;
}

static int region_create(struct gyre *gyre, struct iovec *region, size_t bytes, size_t total)
{
	void *memory = MAP_FAILED;

	if (fits_in_memory(total))
		memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			      0);
	if (memory == MAP_FAILED)
		return console_fail(EXIT_FAILURE,
				    "no space for %zu MiB of payloads; lower --size, --depth or "
				    "--connections",
				    total >> 20);
	/* Untouched, it would all be one page of zeros that never leaves the cache. */
	memset(memory, 'g', bytes);
	if (gyre_memory_register(gyre, memory, bytes) != 0) {
		munmap(memory, bytes);
		return console_fail(EXIT_FAILURE, "%s", gyre_last_error());
	}
	*region = (struct iovec){ memory, bytes };
	return EXIT_SUCCESS;
}

int payloads_create(struct payloads *payloads, struct gyre *gyre, size_t count, uint32_t size,
		    uint32_t segments)
{
	segments = MIN(segments, size);
	*payloads = (struct payloads){ .gyre = gyre, .segments = segments };
	if (size == 0)
		return EXIT_SUCCESS;

	size_t longest = howmany(size, segments);
	size_t align = longest >= PAGE_BYTES ? PAGE_BYTES : LINE_BYTES;
	size_t stride = roundup(longest, align) + (segments > 1 ? align : 0);
	size_t regions = MIN(segments, PAYLOAD_REGIONS);
	size_t places = howmany(count * segments, regions);
	size_t bytes = roundup(places * stride, PAGE_BYTES);

	for (size_t i = 0; i < regions; i++) {
		if (region_create(gyre, &payloads->regions[i], bytes, bytes * regions))
			return EXIT_FAILURE;
	}
	payloads->iov = system_alloc(count * segments, sizeof(*payloads->iov));
	for (size_t i = 0; i < count * segments; i++) {
		char *region = payloads->regions[i % regions].iov_base;

		payloads->iov[i].iov_base = region + (places - 1 - i / regions) * stride;
		payloads->iov[i].iov_len = size / segments + (i % segments < size % segments);
	}
	return EXIT_SUCCESS;
}

void payloads_destroy(struct payloads *payloads)
{
	for (unsigned i = 0; i < PAYLOAD_REGIONS; i++) {
		const struct iovec *region = &payloads->regions[i];

		if (region->iov_base &&
		    gyre_memory_unregister(payloads->gyre, region->iov_base) == 0)
			munmap(region->iov_base, region->iov_len);
	}
	free(payloads->iov);
}
