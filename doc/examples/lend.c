/* SPDX-License-Identifier: BSD-3-Clause */

/* A handler replies straight from its cache, whose entry is pinned until Gyre has finished. */
#include "example.h"

struct entry {
	struct iovec memory;
	unsigned pins; /* while there are any, the memory must neither change nor be freed */
};

static void unpin(int error, void *arg)
{
	struct entry *entry = arg;

	entry->pins--;
}

static void get(struct gyre_request *request, void *arg)
{
	struct entry *entry = arg;

	if (gyre_reply_lend(request, NULL, &entry->memory, 1, unpin, entry) == 0)
		entry->pins++;
}

int main(void)
{
	static char cached[512 << 10] = "from the cache", copy[sizeof(cached)];
	struct entry entry = { .memory = { cached, sizeof(cached) } };
	const struct gyre_method method = {
		.number = 1,
		.flags = GYRE_METHOD_OWN_MEMORY | GYRE_METHOD_IDEMPOTENT,
		.handler = get,
		.arg = &entry,
	};
	const struct iovec reply = { copy, sizeof(copy) };
	const struct gyre_call call = { .method = 1, .reply = &reply, .reply_count = 1 };
	struct gyre *gyre = start();

	must(gyre_memory_register(gyre, cached, sizeof(cached))); /* else RDMA copies it */

	struct gyre_result result = ask(serve(gyre, server_opts(&method, 1)), &call);

	printf("%zu bytes %s\n", result.payload_len, copy);
	must(gyre_stop(gyre, 10 * GYRE_SEC));
	printf("%u pins are left\n", entry.pins);
}
