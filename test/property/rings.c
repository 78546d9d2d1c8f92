/* SPDX-License-Identifier: BSD-3-Clause */

/* Gets at links' memory from in front of memfd_create(). doc/protocol.md gives the layout. */
#include "rings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define RING_BYTES (512 * KIB)
#define LINKS_KEPT 3U

struct memory {
	uint64_t salt;
	struct {
		_Alignas(128) uint64_t consumed;
		_Alignas(128) uint32_t reader_asleep;
	} signals[2];
	_Alignas(4096) uint8_t ring[2][RING_BYTES];
};

struct record {
	uint64_t stamp;
	uint32_t head_len; /* UINT32_MAX: skip to the ring's start */
	uint32_t body_len;
};

/* Copies of the newest links' descriptors, or 0. Whoever takes one out owns it. */
static atomic_int memfds[LINKS_KEPT];

int memfd_create(const char *name, unsigned flags)
{
	static atomic_uint links;
	int fd = (int)syscall(SYS_memfd_create, name, flags);

	if (fd >= 0 && strcmp(name, "gyre-link") == 0) {
		int old = atomic_exchange(&memfds[links++ % LINKS_KEPT],
					  fcntl(fd, F_DUPFD_CLOEXEC, 1));

		if (old > 0)
			close(old);
	}
	return fd;
}

static struct record *newest_record(struct memory *memory, unsigned way)
{
	uint64_t start = memory->signals[way].consumed;

	for (uint64_t at = start + RING_BYTES; memory->salt && at > start;) {
		at -= 128;

		struct record *record = (void *)&memory->ring[way][at % RING_BYTES];

		if (record->stamp == at + memory->salt)
			return record;
	}
	return NULL;
}

/* It spares the stamp: a record without one is not there, and only a heartbeat finds that out. */
static bool flip_in(uint64_t *dice, struct memory *memory)
{
	unsigned way = roll(dice, 2);
	struct record *record = newest_record(memory, way);

	if (!record)
		return false;

	uint8_t *first = (uint8_t *)&record->head_len;
	size_t head_end = sizeof(*record) + (record->head_len == UINT32_MAX ? 0 : record->head_len);
	size_t end = record->body_len ? roundup(head_end, 64) + record->body_len : head_end;
	size_t room = (size_t)(memory->ring[way] + RING_BYTES - first);
	size_t at = roll_offset(dice, MIN(end - sizeof(record->stamp), room));

	first[at] ^= (uint8_t)(1U << roll(dice, 8));
	return true;
}

bool rings_flip(uint64_t *dice)
{
	atomic_int *kept = &memfds[roll(dice, LINKS_KEPT)];
	int fd = atomic_exchange(kept, 0);
	struct stat status;
	bool flipped = false;

	if (fd <= 0)
		return false;
	CHECK_OK(fstat(fd, &status));
	if (status.st_size > 0) {
		struct memory *memory =
			mmap(NULL, sizeof(*memory), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		CHECK_EQ(status.st_size, sizeof(*memory));
		CHECK(memory != MAP_FAILED);
		flipped = flip_in(dice, memory);
		munmap(memory, sizeof(*memory));
	}
	if (!atomic_compare_exchange_strong(kept, &(int){ 0 }, fd))
		close(fd);
	return flipped;
}
