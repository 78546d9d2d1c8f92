/* SPDX-License-Identifier: BSD-3-Clause */

/* Blocking calls to a block target, and the fence that keeps a failed write behind later ones. */
#include "client.h"

#include "latch.h"

#include <inttypes.h>
#include <nbdkit-plugin.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#define PIECE_MAX    (1U << 20)
#define SEGMENTS_MAX (PIECE_MAX / GYRE_BUFFER_MAX)
#define POOL_BYTES   (32U << 20)
#define DEPTH        1024U
#define FULL_NAP_US  1000U

static void forward_log(enum gyre_log_level level, const char *line, void *arg)
{
	if (level <= GYRE_LOG_WARNING)
		nbdkit_error("%s", line);
	else
		nbdkit_debug("%s", line);
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	struct client *client = arg;
	struct block_info info = { 0 };

	if (event->state != GYRE_CHANNEL_UP)
		return;
	client->incarnation = event->incarnation;
	client->wrong_service = block_info_decode(event->greeting, event->greeting_len, &info) != 0;
	if (!client->wrong_service)
		client->boot = info.boot;
}

bool client_start(struct client *client)
{
	struct block_hello hello = block_hello_encode(client->info.size, 0);
	struct gyre_channel_opts channel;
	struct gyre_opts runtime;
	char core[16];

	snprintf(core, sizeof(core), "%d", MAX(sched_getcpu(), 0));
	gyre_opts_init(&runtime, sizeof(runtime));
	runtime.cores = client->core ?: core;
	runtime.reactor.mode = client->mode;
	runtime.pool_bytes = POOL_BYTES;
	gyre_channel_opts_init(&channel, sizeof(channel));
	channel.depth = DEPTH;
	channel.greeting = &hello;
	channel.greeting_len = sizeof(hello);
	channel.on_state = on_state;
	channel.arg = client;
	client->staging = strstr(client->address, "rdma://") != NULL;

	gyre_log_set(forward_log, NULL, GYRE_LOG_NOTICE);
	if (gyre_start(&runtime, &client->gyre) ||
	    gyre_channel_open(gyre_reactor_at(client->gyre, 0), client->address, &channel,
			      &client->channel)) {
		nbdkit_error("%s", gyre_last_error());
		return false;
	}
	return true;
}

void client_stop(struct client *client)
{
	if (client->gyre)
		gyre_stop(client->gyre, 0);
	client->gyre = NULL;
}

bool client_ask(struct client *client, uint64_t timeout_ns)
{
	struct gyre_call call = { .method = BLOCK_INFO, .timeout_ns = timeout_ns };
	struct gyre_result result;
	char answer[GYRE_ARGS_MAX];
	int error = gyre_call_blocking(client->channel, &call, &result, sizeof(result), answer);

	if (error && error != -ENOSYS) {
		nbdkit_error("%s", gyre_last_error());
		return false;
	}
	if (error || result.status || block_info_decode(answer, result.args_len, &client->info) ||
	    client->info.block_size > PIECE_MAX) {
		nbdkit_error("%s is not a block target", client->address);
		return false;
	}
	return true;
}

/* Never 0, which would stand for the channel's own timeout. */
static uint64_t time_until(uint64_t deadline)
{
	uint64_t now = gyre_now();

	return deadline > now ? deadline - now : 1;
}

struct fence {
	struct gyre_channel *channel;
	uint64_t deadline;
	struct latch latch;
};

static void start_fence(void *arg)
{
	struct fence *fence = arg;
	int error = gyre_channel_fence(fence->channel, time_until(fence->deadline), latch_done,
				       &fence->latch);

	if (error)
		latch_done(error, &fence->latch);
}

/* Waits until no change that has failed can take effect any more. */
static int settle_doubts(struct client *client, uint64_t deadline)
{
	struct fence fence = { .channel = client->channel, .deadline = deadline };
	uint64_t doubts = client->doubts, fenced = client->fenced;
	int error;

	if (fenced >= doubts)
		return 0;
	latch_init(&fence.latch);
	for (;;) {
		gyre_reactor_post_wait(gyre_channel_reactor(client->channel), start_fence, &fence);
		error = latch_wait(&fence.latch);
		if (error != -EAGAIN || gyre_now() >= deadline)
			break;
		usleep(FULL_NAP_US);
	}
	if (error == -ENOLINK)
		nbdkit_error("%s takes no changes: " BLOCK_DOUBT ", restart nbdkit",
			     client->address);
	else if (error)
		nbdkit_error("%s has yet to finish or drop a write that failed earlier, and no "
			     "other may pass it",
			     client->address);
	if (error)
		return error;
	while (fenced < doubts && !atomic_compare_exchange_weak(&client->fenced, &fenced, doubts))
		continue;
	return 0;
}

/*
 * Makes a call, and sets `boot` to that of the host that answered. A target that has restarted is
 * asked again. Gyre itself does that only for idempotent calls.
 *
 * This thread may wake long after the reply, and find the greeting of a successor. So a success
 * counts only if the same server had greeted before the call, and is otherwise repeated.
 */
static int make_call(struct client *client, struct gyre_call *call, struct gyre_result *result,
		     uint64_t *boot)
{
	uint64_t deadline = gyre_now() + client->timeout_ns;
	bool changes = block_method_changes(call->method);
	bool again;
	int error;

	do {
		uint64_t incarnation = client->incarnation;

		error = changes ? settle_doubts(client, deadline) : 0;
		if (error)
			return error;
		call->timeout_ns = time_until(deadline);
		error = gyre_call_blocking(client->channel, call, result, sizeof(*result), NULL);
		if (changes && result->outcome == GYRE_MAY_HAVE_RUN)
			client->doubts++;
		if (client->wrong_service)
			result->status = -EPROTO;
		*boot = client->boot;
		again = error ? error == -ECONNRESET
			      : result->status == 0 && client->incarnation != incarnation;
	} while (again);

	if (error)
		nbdkit_error("%s", gyre_last_error());
	return error;
}

/*
 * The memory of one call. RDMA cannot use nbdkit's in place, and would send it as frames, which
 * both ends copy. Through pool buffers it is copied once, and on the caller's thread.
 */
struct memory {
	struct iovec segments[SEGMENTS_MAX];
	unsigned count;
	bool pooled;
};

static void memory_free(struct client *client, struct memory *memory)
{
	while (memory->pooled && memory->count > 0)
		gyre_buffer_free(client->gyre, NULL, memory->segments[--memory->count].iov_base);
}

static void memory_init(struct client *client, struct memory *memory, void *data, size_t length)
{
	*memory = (struct memory){ .pooled = client->staging };
	for (size_t left = length; memory->pooled && left > 0; memory->count++) {
		struct iovec *segment = &memory->segments[memory->count];

		segment->iov_len = MIN(left, GYRE_BUFFER_MAX);
		left -= segment->iov_len;
		if (gyre_buffer_alloc(client->gyre, NULL, segment->iov_len, &segment->iov_base)) {
			memory_free(client, memory);
			memory->pooled = false;
		}
	}
	if (!memory->pooled)
		*memory = (struct memory){ .segments = { { data, length } }, .count = 1 };
}

static void memory_copy(const struct memory *memory, char *data, bool outwards)
{
	for (unsigned i = 0; memory->pooled && i < memory->count; i++) {
		const struct iovec *segment = &memory->segments[i];

		memcpy(outwards ? segment->iov_base : data, outwards ? data : segment->iov_base,
		       segment->iov_len);
		data += segment->iov_len;
	}
}

static int request_piece(struct client *client, enum block_method method, void *data,
			 uint64_t offset, uint64_t length, uint32_t flags)
{
	struct block_args args = block_args_encode(offset, length, flags);
	struct gyre_call call = { .method = method, .args = &args, .args_len = sizeof(args) };
	struct memory memory = { 0 };
	struct gyre_result result;

	if (method == BLOCK_READ) {
		memory_init(client, &memory, data, length);
		call.reply = memory.segments;
		call.reply_count = memory.count;
	} else if (method == BLOCK_WRITE) {
		memory_init(client, &memory, data, length);
		memory_copy(&memory, data, true);
		call.payload = memory.segments;
		call.payload_count = memory.count;
	}
	uint64_t mark = boot_watch_mark(&client->watch), boot;
	int error = make_call(client, &call, &result, &boot);

	if (!error) {
		error = result.status;
		if (error > 0 || (!error && method == BLOCK_READ && result.payload_len != length))
			error = -EPROTO;
		if (error)
			nbdkit_error("%s failed a request for %" PRIu64 " bytes at %" PRIu64 ": %s",
				     client->address, length, offset, strerror(-error));
		else if (method == BLOCK_READ)
			memory_copy(&memory, data, false);
	}
	if (!error && !boot_watch_accept(&client->watch, boot, method, flags, mark)) {
		nbdkit_error("flushes to %s fail until nbdkit is restarted: %s", client->address,
			     BOOT_LOSS);
		error = -EIO;
	}
	memory_free(client, &memory);
	return error;
}

int client_request(struct client *client, enum block_method method, void *data, uint64_t offset,
		   uint64_t length, uint32_t flags)
{
	uint64_t most = MIN(block_length_max(&client->info, method), data ? PIECE_MAX : UINT64_MAX);
	uint64_t done = 0;
	int error;

	most -= most % client->info.block_size;
	do {
		uint64_t piece = MIN(length - done, most);

		error = request_piece(client, method, data ? (char *)data + done : NULL,
				      offset + done, piece, flags);
		done += piece;
	} while (!error && done < length);
	return error;
}
