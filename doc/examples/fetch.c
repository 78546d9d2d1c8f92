/* SPDX-License-Identifier: BSD-3-Clause */

/* A handler looks at a write's arguments first, and then has its payload put straight in place. */
#include "example.h"

static char volume[1 << 20];

struct write {
	struct gyre_request *request;
	struct iovec place; /* lent with its memory, until the fetch has ended */
};

static void on_fetched(int error, void *arg)
{
	struct write *write = arg;

	gyre_reply(write->request, &(struct gyre_reply){ .status = error });
	free(write);
}

static void write_at(struct gyre_request *request, void *arg)
{
	uint64_t offset = *(const uint64_t *)gyre_request_args(request, NULL);
	size_t length = gyre_request_payload_len(request);

	if (offset > sizeof(volume) || length > sizeof(volume) - offset) {
		gyre_reply_error(request, -ENOSPC, "the volume has %zu bytes", sizeof(volume));
		return; /* and the payload never crosses the link */
	}

	struct write *write = allocate(sizeof(*write));

	*write = (struct write){ request, { volume + offset, length } };

	int error = gyre_request_fetch(request, &write->place, 1, on_fetched, write);

	if (error)
		on_fetched(error, write);
}

int main(void)
{
	static char data[256 << 10] = "written in place";
	const struct gyre_method method = {
		.number = 1,
		.flags = GYRE_METHOD_OWN_MEMORY,
		.handler = write_at,
	};
	struct gyre *gyre = start();
	struct gyre_channel *channel = serve(gyre, server_opts(&method, 1));
	uint64_t offset = 4096;
	const struct gyre_call call = {
		.method = 1,
		.args = &offset,
		.args_len = sizeof(offset),
		.payload = &(struct iovec){ data, sizeof(data) },
		.payload_count = 1,
	};

	if (ask(channel, &call).status == 0)
		puts(volume + offset);
	offset = sizeof(volume) - 1;
	puts(ask(channel, &call).text);
	must(gyre_stop(gyre, 10 * GYRE_SEC));
}
