/* SPDX-License-Identifier: BSD-3-Clause */

/* Each bdev I/O is one request, which borrows its buffers. A reset settles every path in turn. */
#include "path.h"

#include <spdk/json.h>
#include <spdk/thread.h>

#define CLOSE_NS GYRE_SEC

/* One thread's way to the target. It outlives its spdk_io_channel, until its client has closed. */
struct path {
	struct disk *disk;
	struct block_client *client;
	uint32_t in_flight; /* bdev I/Os, but for a reset */
};

static struct path *path_of(struct spdk_io_channel *channel)
{
	return *(struct path **)spdk_io_channel_get_ctx(channel);
}

static void path_free(int error, void *arg)
{
	struct path *path = arg;

	disk_release(path->disk);
	free(path);
	gyre_spdk_detach(CLOSE_NS, NULL, NULL);
}

static int path_open(void *arg, void *context)
{
	struct disk *disk = arg;
	const struct block_client_opts opts = { .depth = disk->opts.queue_depth };
	struct path *path = calloc(1, sizeof(*path));
	struct gyre_reactor *reactor;
	int error = path ? gyre_spdk_attach(&reactor) : -ENOMEM;

	if (error) {
		free(path);
		return error;
	}
	path->disk = disk;
	disk->references++;
	error = block_client_open(disk->remote, reactor, &opts, &path->client);
	if (error)
		path_free(error, path);
	else
		*(struct path **)context = path;
	return error;
}

static void path_close(void *disk, void *context)
{
	struct path *path = *(struct path **)context;

	block_client_close(path->client, CLOSE_NS, path_free, path);
}

void path_register_device(struct disk *disk)
{
	spdk_io_device_register(disk, path_open, path_close, sizeof(struct path *),
				disk->opts.name);
}

static uint64_t deadline_of(const struct path *path)
{
	return gyre_now() + path->disk->opts.timeout_ms * GYRE_MSEC;
}

static uint64_t bytes_of(const struct spdk_bdev_io *bdev_io)
{
	return bdev_io->u.bdev.num_blocks * bdev_io->bdev->blocklen;
}

static void finish(int error, void *arg)
{
	struct path_io *io = arg;

	io->path->in_flight--;
	spdk_bdev_io_complete_aio_status(spdk_bdev_io_from_ctx(io), error);
}

static void start(struct path *path, struct spdk_bdev_io *bdev_io, enum block_method method)
{
	struct path_io *io = (struct path_io *)bdev_io->driver_ctx;
	struct block_request *request = &io->request;

	/* The bdev layer tries again when another I/O completes, and one of these will. */
	if (path->in_flight == path->disk->opts.queue_depth) {
		spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_NOMEM);
		return;
	}
	path->in_flight++;
	io->path = path;
	*request = (struct block_request){
		.method = method, .deadline = deadline_of(path), .done = finish, .arg = io
	};
	if (method != BLOCK_FLUSH) {
		request->offset = bdev_io->u.bdev.offset_blocks * bdev_io->bdev->blocklen;
		request->length = bytes_of(bdev_io);
	}
	if (method == BLOCK_READ || method == BLOCK_WRITE) {
		request->data = bdev_io->u.bdev.iovs;
		request->data_count = (size_t)bdev_io->u.bdev.iovcnt;
	}
	block_client_submit(path->client, request);
}

static void start_read(struct spdk_io_channel *channel, struct spdk_bdev_io *bdev_io, bool ready)
{
	if (ready)
		start(path_of(channel), bdev_io, BLOCK_READ);
	else
		spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_FAILED);
}

static void path_settled(int error, void *tour)
{
	spdk_for_each_channel_continue(tour, error);
}

static void settle_path(struct spdk_io_channel_iter *tour)
{
	struct path *path = path_of(spdk_io_channel_iter_get_channel(tour));
	struct spdk_bdev_io *reset = spdk_io_channel_iter_get_ctx(tour);
	struct block_request *request = &((struct path_io *)reset->driver_ctx)->request;

	*request = (struct block_request){ .method = BLOCK_SETTLE,
					   .deadline = deadline_of(path),
					   .done = path_settled,
					   .arg = tour };
	block_client_submit(path->client, request);
}

static void finish_reset(struct spdk_io_channel_iter *tour, int error)
{
	spdk_bdev_io_complete(spdk_io_channel_iter_get_ctx(tour),
			      error ? SPDK_BDEV_IO_STATUS_FAILED : SPDK_BDEV_IO_STATUS_SUCCESS);
}

void path_submit(struct spdk_io_channel *channel, struct spdk_bdev_io *bdev_io)
{
	struct path *path = path_of(channel);

	switch (bdev_io->type) {
	case SPDK_BDEV_IO_TYPE_READ:
		spdk_bdev_io_get_buf(bdev_io, start_read, bytes_of(bdev_io));
		break;
	case SPDK_BDEV_IO_TYPE_WRITE:
		start(path, bdev_io, BLOCK_WRITE);
		break;
	case SPDK_BDEV_IO_TYPE_FLUSH:
		start(path, bdev_io, BLOCK_FLUSH);
		break;
	case SPDK_BDEV_IO_TYPE_UNMAP:
		start(path, bdev_io, BLOCK_TRIM);
		break;
	case SPDK_BDEV_IO_TYPE_WRITE_ZEROES:
		start(path, bdev_io, BLOCK_ZERO);
		break;
	case SPDK_BDEV_IO_TYPE_RESET:
		spdk_for_each_channel(path->disk, settle_path, bdev_io, finish_reset);
		break;
	default:
		spdk_bdev_io_complete_aio_status(bdev_io, -EOPNOTSUPP);
	}
}

static const char *state_of(const struct block_link *link)
{
	if (link->refused)
		return "refused";
	if (link->state == GYRE_CHANNEL_CONNECTING)
		return "connecting";
	return link->error ? "down" : "up";
}

void path_describe_link(const struct block_client *client, struct spdk_json_write_ctx *json)
{
	const struct block_link *link = block_client_link(client);

	spdk_json_write_named_object_begin(json, "link");
	spdk_json_write_named_string(json, "state", state_of(link));
	spdk_json_write_named_string(json, "address", link->address);
	if (link->error)
		spdk_json_write_named_string(json, "cause", link->cause);
	spdk_json_write_object_end(json);
}

void path_describe(struct spdk_io_channel *channel, struct spdk_json_write_ctx *json)
{
	const struct path *path = path_of(channel);

	spdk_json_write_object_begin(json);
	spdk_json_write_named_string(json, "thread", spdk_thread_get_name(spdk_get_thread()));
	spdk_json_write_named_uint32(json, "in_flight", path->in_flight);
	path_describe_link(path->client, json);
	spdk_json_write_object_end(json);
}
