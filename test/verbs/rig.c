/* SPDX-License-Identifier: BSD-3-Clause */

/* A runtime of one test's own. */
#include "rig.h"

struct gyre_opts rig_opts(void)
{
	struct gyre_opts opts = runtime_opts(16 * MIB);

	opts.small_percent = 50;
	return opts;
}

/* A second for each try, so that a link fails only when a test wants it to. */
#define ACK_TIMEOUT 18

struct gyre_server_opts rig_server_opts(void)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_payload = MIB;
	opts.link.ack_timeout = ACK_TIMEOUT;
	return opts;
}

struct gyre_channel_opts rig_channel_opts(void)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.grace_ns = patience();
	opts.link.ack_timeout = ACK_TIMEOUT;
	return opts;
}

static void check_nothing_is_left(void *unused)
{
	struct shim_counts counts = shim_counts();

	CHECK_EQ(counts.queue_pairs, 0);
	CHECK_EQ(counts.completion_queues, 0);
	CHECK_EQ(counts.windows, 0);
	CHECK_EQ(counts.registrations, 0);
	CHECK_EQ(counts.thread_domains, 0);
	CHECK_EQ(counts.overruns, 0);
}

struct rig rig_serve(const char *profile, const struct gyre_opts *opts)
{
	struct gyre_opts usual = rig_opts();
	struct gyre_server_opts server = rig_server_opts();
	struct rig rig = { 0 };

	shim_reset(profile);
	/* A test that failed leaves its objects behind. */
	if (shim_counts().registrations == 0)
		defer(check_nothing_is_left, NULL);
	rig.gyre = runtime_new(opts ? opts : &usual);
	rig.server = server_start(reactor_in(rig.gyre), &server, NULL);
	return rig;
}

struct client *rig_connect(struct rig rig, const struct gyre_channel_opts *opts)
{
	struct gyre_channel_opts usual = rig_channel_opts();

	return client_up(
		client_open(reactor_in(rig.gyre), rig.server->address, opts ? opts : &usual));
}

struct rig rig_new(const char *profile)
{
	struct rig rig = rig_serve(profile, NULL);

	rig.client = rig_connect(rig, NULL);
	return rig;
}

/* It stays registered until the runtime stops, which is before scratch memory is freed. */
struct iovec *rig_memory(struct rig rig, size_t length)
{
	struct iovec *segment = segment_new(length);

	CHECK_OK(gyre_memory_register(rig.gyre, segment->iov_base, length));
	return segment;
}

struct iovec *rig_pages(struct rig rig, unsigned count)
{
	const size_t page = 4 * KIB;
	uint8_t *regions[] = { rig_memory(rig, count * page)->iov_base,
			       rig_memory(rig, count * page)->iov_base };
	struct iovec *pages = scratch(count * sizeof(*pages));

	for (unsigned i = 0; i < count; i++)
		pages[i] = (struct iovec){ regions[i % 2] + (i & ~1U) * page, page };
	return pages;
}

/* The pages are too scattered for windows. On a slow machine the first calls go as frames. */
struct rig rig_open_conduit(struct rig rig)
{
	const unsigned count = 6;
	struct iovec *pages = rig_pages(rig, count);
	uint64_t limit = clock_ns() + patience();

	while (reactor_stats(rig.server->reactor).conduit_bytes == 0) {
		struct call *call = call_new(WORK, 0, 0);

		CHECK_LE(clock_ns(), limit);
		call_set_payload(call, pages, count);
		CHECK(call_succeeds(call_start(rig.client, call)));
	}
	return rig;
}

bool moves_both_ways(struct rig rig, const struct iovec *memory, size_t count)
{
	struct call *write = call_new(WORK, 0, 0);
	struct call *read = call_new(WORK, 0, 0);

	call_set_payload(write, memory, count);
	call_set_reply(read, memory, count);
	return call_succeeds(call_start(rig.client, write)) &&
	       call_succeeds(call_start(rig.client, read));
}

struct call *ask_with(struct client *client, uint32_t method, const struct iovec *payload,
		      const struct iovec *reply)
{
	struct call *call = call_new(method, 0, 0);

	call_set_payload(call, payload, payload ? 1 : 0);
	call_set_reply(call, reply, reply ? 1 : 0);
	return call_start(client, call);
}

bool works_after_reconnects(struct client *client, unsigned reconnects)
{
	AWAIT(client_stats(client).reconnects >= reconnects);
	return round_trip(client, 4 * KIB, 4 * KIB) &&
	       client_stats(client).reconnects == reconnects;
}
