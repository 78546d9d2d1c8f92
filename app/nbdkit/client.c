/* SPDX-License-Identifier: BSD-3-Clause */

/* The plugin's runtime, and NBD's requests in pieces that the target takes. */
#include "client.h"

#include "block/range.h"

#include <nbdkit-plugin.h>
#include <sched.h>
#include <stdio.h>
#include <sys/param.h>

#define POOL_BYTES (32U << 20)
#define DEPTH      1024U

static void forward_log(enum gyre_log_level level, const char *line, void *arg)
{
	if (level <= GYRE_LOG_WARNING)
		nbdkit_error("%s", line);
	else
		nbdkit_debug("%s", line);
}

void client_take_log(void)
{
	gyre_log_set(forward_log, NULL, GYRE_LOG_NOTICE);
}

static void say(const char *line, void *arg)
{
	nbdkit_error("%s", line);
}

static bool start_runtime(struct client *client)
{
	struct gyre_opts opts;
	char core[16];

	snprintf(core, sizeof(core), "%d", MAX(sched_getcpu(), 0));
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = client->core ?: core;
	opts.reactor.mode = client->mode;
	opts.pool_bytes = POOL_BYTES;
	if (gyre_start(&opts, &client->gyre) == 0)
		return true;
	nbdkit_error("%s", gyre_last_error());
	return false;
}

bool client_start(struct client *client)
{
	struct block_remote_opts remote = {
		.address = client->address,
		.known = client->known,
		.security = client->security,
		.remedy = "restart nbdkit",
		.log.write = say,
	};
	int error = block_remote_create(&remote, &client->remote);

	if (error)
		nbdkit_error("cannot use %s: %s", client->address, strerror(-error));
	client->staging = strstr(client->address, "rdma://") != NULL;
	return !error && start_runtime(client) &&
	       block_client_open(client->remote, gyre_reactor_at(client->gyre, 0),
				 &(struct block_client_opts){ .depth = DEPTH }, &client->link) == 0;
}

static void close_link(void *link)
{
	block_client_close(link, 0, NULL, NULL);
}

void client_stop(struct client *client)
{
	if (client->link)
		gyre_reactor_post_wait(block_client_reactor(client->link), close_link,
				       client->link);
	if (client->gyre)
		gyre_stop(client->gyre, 0);
	if (client->remote)
		block_remote_release(client->remote);
	client->link = NULL;
	client->gyre = NULL;
	client->remote = NULL;
}

bool client_ask(struct client *client, uint64_t timeout_ns, struct block_info *info)
{
	struct block_request request = { .method = BLOCK_INFO,
					 .deadline = gyre_now() + timeout_ns };
	int error = block_client_call(client->link, &request);

	return block_remote_info(client->remote, info) && !error;
}

static void copy_staged(const struct block_command *staged, char *data, bool outwards)
{
	for (unsigned i = 0; i < staged->segments; i++) {
		const struct iovec *segment = &staged->data[i];

		memcpy(outwards ? segment->iov_base : data, outwards ? data : segment->iov_base,
		       segment->iov_len);
		data += segment->iov_len;
	}
}

/*
 * RDMA cannot use nbdkit's memory in place, and would send it as frames, which both ends copy.
 * Through pool buffers it is copied once, and on the caller's thread.
 */
static int request_piece(struct client *client, enum block_method method, void *data,
			 uint64_t offset, uint64_t length, uint32_t flags)
{
	struct block_command staged = { .length = length };
	bool is_staged = data && client->staging && range_alloc(client->gyre, NULL, &staged) == 0;
	struct block_request request = {
		.method = method,
		.flags = flags,
		.offset = offset,
		.length = length,
		.data = is_staged ? staged.data : &(struct iovec){ data, length },
		.data_count = is_staged ? staged.segments : 1,
		.deadline = gyre_now() + client->timeout_ns,
	};

	if (is_staged && method == BLOCK_WRITE)
		copy_staged(&staged, data, true);

	int error = block_client_call(client->link, &request);

	if (is_staged && method == BLOCK_READ && !error)
		copy_staged(&staged, data, false);
	range_free(client->gyre, NULL, &staged);
	return error;
}

int client_request(struct client *client, enum block_method method, void *data, uint64_t offset,
		   uint64_t length, uint32_t flags)
{
	uint64_t most = MIN(block_length_max(&client->known, method),
			    data ? BLOCK_TRANSFER_MAX : UINT64_MAX);
	uint64_t done = 0;
	int error;

	most -= most % client->known.block_size;
	do {
		uint64_t piece = MIN(length - done, most);

		error = request_piece(client, method, data ? (char *)data + done : NULL,
				      offset + done, piece, flags);
		done += piece;
	} while (!error && done < length);
	return error;
}
