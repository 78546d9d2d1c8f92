/* SPDX-License-Identifier: BSD-3-Clause */

/* The largest payload that there is. */
#include "fixture.h"

#include <sys/mman.h>

#define PIECES 1024U

/* A gigabyte that ends in a megabyte of its own, and before that repeats another. */
static struct iovec *gigabyte_new(void)
{
	struct iovec *iov = scratch(PIECES * sizeof(*iov));
	struct iovec *repeated = segment_new(MIB);

	for (unsigned i = 0; i < PIECES - 1; i++)
		iov[i] = *repeated;
	iov[PIECES - 1] = *segment_new(MIB);
	return iov;
}

static bool gigabyte_arrived(const uint8_t *memory)
{
	for (size_t i = 0; i < PIECES; i++)
		if (!pattern_holds_flat(memory + i * MIB, MIB, i == PIECES - 1))
			return false;
	return true;
}

static void unmap(void *memory)
{
	munmap(memory, GYRE_PAYLOAD_MAX);
}

/* The pool holds no gigabyte, so the server brings memory of its own. */
TEST(a_gigabyte_travels_each_way)
{
	static const struct gyre_method method = { HOLD_OWN_MEMORY, GYRE_METHOD_OWN_MEMORY,
						   "gigabyte", handle_hold, .class_id = 0 };
	struct gyre_server_opts opts = server_opts();

	if (SANITIZED || slowdown() > 1)
		SKIP("too slow under a sanitizer or on a slow machine");

	struct iovec whole = { mmap(NULL, GYRE_PAYLOAD_MAX, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
			       GYRE_PAYLOAD_MAX };

	CHECK(whole.iov_base != MAP_FAILED);
	defer(unmap, whole.iov_base);
	madvise(whole.iov_base, whole.iov_len, MADV_HUGEPAGE);
	opts.methods = &method;
	opts.method_count = 1;
	opts.max_payload = GYRE_PAYLOAD_MAX;

	struct pair pair = pair_new(&opts, NULL);
	struct iovec *pieces = gigabyte_new();
	struct call *write = call_new(HOLD_OWN_MEMORY, 0, 0);
	struct done *moved = done_new();

	pattern_fill(&pieces[0], 1, MIB, 0);
	pattern_fill(&pieces[PIECES - 1], 1, MIB, 1);
	write->spec.payload = pieces;
	write->spec.payload_count = PIECES;
	call_start(pair.client, write);

	struct gyre_request *request = server_take(pair.server);

	CHECK_OK(gyre_request_fetch(request, &whole, 1, note_done, moved));
	CHECK_OK(done_await(moved));
	CHECK_OK(gyre_reply(request, NULL));
	CHECK_OK(call_await(write)->error);
	CHECK(gigabyte_arrived(whole.iov_base));

	struct call *read = call_new(HOLD_OWN_MEMORY, 0, 0);

	memset(whole.iov_base, 0, whole.iov_len);
	call_set_reply(read, &whole, 1);
	call_start(pair.client, read);
	moved = done_new();
	CHECK_OK(gyre_reply_lend(server_take(pair.server), &(struct gyre_reply){ 0 }, pieces,
				 PIECES, note_done, moved));
	CHECK_OK(done_await(moved));
	CHECK_EQ(call_await(read)->payload_len, GYRE_PAYLOAD_MAX);
	CHECK(gigabyte_arrived(whole.iov_base));
}
