/* SPDX-License-Identifier: BSD-3-Clause */

/* Each bdev I/O is one call, which borrows its buffers. A reset is a fence on every path. */
#include "path.h"

#include <spdk/log.h>
#include <spdk/thread.h>

#define CLOSE_NS   GYRE_SEC
#define REFENCE_NS (10 * GYRE_SEC)

/* It outlives its spdk_io_channel, whose context only points to it, until its channel is closed. */
struct path {
	struct disk *disk;
	struct gyre_channel *channel;
	uint64_t boot;      /* from the latest greeting */
	uint32_t in_flight; /* bdev I/Os, but for a reset */
	bool wrong_service; /* the server at the address is no block target */
};

static struct path *path_of(struct spdk_io_channel *channel)
{
	return *(struct path **)spdk_io_channel_get_ctx(channel);
}

static void path_free(int error, void *arg)
{
	struct path *path = arg;

	bdev_gyre_release(path->disk);
	free(path);
	gyre_spdk_detach(CLOSE_NS, NULL, NULL);
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	struct path *path = arg;
	struct block_info info;

	if (event->state != GYRE_CHANNEL_UP)
		return;
	path->wrong_service = block_info_decode(event->greeting, event->greeting_len, &info) != 0;
	if (path->wrong_service)
		SPDK_ERRLOG("%s: the server at %s is no block target\n", path->disk->bdev.name,
			    event->address);
	else
		path->boot = info.boot;
}

static int path_connect(struct path *path, struct gyre_reactor *reactor)
{
	const struct disk *disk = path->disk;
	struct block_hello hello = block_hello_encode(disk->info.size, 0);
	struct gyre_channel_opts opts;

	gyre_channel_opts_init(&opts, sizeof(opts));
	/* Each I/O may leave a fence behind, and a reset takes one more. */
	opts.depth = 2 * disk->opts.queue_depth + 1;
	opts.timeout_ns = disk->opts.timeout_ms * GYRE_MSEC;
	opts.checksum = disk->opts.checksum;
	opts.unchecked_tcp = disk->opts.unchecked_tcp;
	opts.greeting = &hello;
	opts.greeting_len = sizeof(hello);
	opts.on_state = on_state;
	opts.arg = path;

	int error = gyre_channel_open(reactor, disk->opts.address, &opts, &path->channel);

	if (error)
		SPDK_ERRLOG("%s: %s\n", disk->bdev.name, gyre_last_error());
	return error;
}

static int path_open(void *disk, void *context)
{
	struct path *path = calloc(1, sizeof(*path));
	struct gyre_reactor *reactor;
	int error = path ? gyre_spdk_attach(&reactor) : -ENOMEM;

	if (error) {
		free(path);
		return error;
	}
	path->disk = disk;
	path->disk->references++;
	error = path_connect(path, reactor);
	if (error)
		path_free(error, path);
	else
		*(struct path **)context = path;
	return error;
}

static void path_close(void *disk, void *context)
{
	struct path *path = *(struct path **)context;

	gyre_channel_close(path->channel, CLOSE_NS, path_free, path);
}

void bdev_gyre_register_paths(struct disk *disk)
{
	spdk_io_device_register(disk, path_open, path_close, sizeof(struct path *),
				disk->opts.name);
}

static void finish(struct path_io *io)
{
	io->path->in_flight--;
	spdk_bdev_io_complete_aio_status(spdk_bdev_io_from_ctx(io), io->error);
}

/* Fences until that succeeds, or the path is closed. */
static void review_doubt(int error, void *arg)
{
	struct path *path = arg;
	const char *name = path->disk->bdev.name;

	if (error == -ENOLINK && !atomic_exchange(&path->disk->doubt_logged, true))
		SPDK_ERRLOG("%s: %s takes no changes: " BLOCK_DOUBT ", create the bdev again\n",
			    name, path->disk->opts.address);
	if (!error) {
		path->disk->doubt_logged = false;
		if (--path->disk->doubts == 0)
			SPDK_NOTICELOG("%s: no failed change can take effect any more\n", name);
	} else if (gyre_channel_fence(path->channel, REFENCE_NS, review_doubt, path) != 0) {
		SPDK_ERRLOG("%s: a thread left while a failed change could still take effect; "
			    "restart the target, and create the bdev again\n",
			    name);
	}
}

/* Once it has been reported, the caller may write those blocks again, from any thread. */
static void report_failed_change(int fence_error, void *arg)
{
	struct path_io *io = arg;
	struct disk *disk = io->path->disk;

	if (fence_error) {
		if (disk->doubts++ == 0)
			SPDK_ERRLOG("%s: a failed change may still take effect, so others fail "
				    "until %s answers\n",
				    disk->bdev.name, disk->opts.address);
		review_doubt(fence_error, io->path);
	}
	finish(io);
}

static uint64_t bytes_of(const struct spdk_bdev_io *bdev_io)
{
	return bdev_io->u.bdev.num_blocks * bdev_io->bdev->blocklen;
}

static int verdict(struct path_io *io, const struct gyre_result *result)
{
	if (result->error)
		return result->error;
	if (io->path->wrong_service)
		return -EPROTO;
	if (result->status)
		return result->status < 0 ? result->status : -EPROTO;
	if (io->method == BLOCK_READ && result->payload_len != bytes_of(spdk_bdev_io_from_ctx(io)))
		return -EPROTO;
	return 0;
}

static int acknowledged(const struct path_io *io)
{
	struct disk *disk = io->path->disk;

	if (boot_watch_accept(&disk->watch, io->path->boot, io->method, 0, io->mark))
		return 0;
	if (!atomic_exchange(&disk->loss_logged, true))
		SPDK_ERRLOG("%s: flushes to %s fail until the bdev is created again: %s\n",
			    disk->bdev.name, disk->opts.address, BOOT_LOSS);
	return -EIO;
}

static void on_result(const struct gyre_result *result, void *arg)
{
	struct path_io *io = arg;

	io->error = verdict(io, result) ?: acknowledged(io);
	if (result->outcome != GYRE_MAY_HAVE_RUN || !block_method_changes(io->method)) {
		finish(io);
		return;
	}

	int error = gyre_channel_fence(io->path->channel, 0, report_failed_change, io);

	if (error)
		report_failed_change(error, io);
}

static int start_call(struct path_io *io, const struct spdk_bdev_io *bdev_io)
{
	uint64_t offset = bdev_io->u.bdev.offset_blocks * bdev_io->bdev->blocklen;
	struct block_args args = block_args_encode(offset, bytes_of(bdev_io), 0);
	struct gyre_call call = { .method = io->method, .args = &args, .args_len = sizeof(args) };

	if (io->method == BLOCK_READ) {
		call.reply = bdev_io->u.bdev.iovs;
		call.reply_count = (size_t)bdev_io->u.bdev.iovcnt;
	} else if (io->method == BLOCK_WRITE) {
		call.payload = bdev_io->u.bdev.iovs;
		call.payload_count = (size_t)bdev_io->u.bdev.iovcnt;
	} else if (io->method == BLOCK_FLUSH) {
		args = block_args_encode(0, 0, 0);
		io->mark = boot_watch_mark(&io->path->disk->watch);
	}
	if (block_method_changes(io->method) && io->path->disk->doubts > 0)
		return -EIO;
	return gyre_call_start(io->path->channel, &call, on_result, io, NULL);
}

static void start(struct path *path, struct spdk_bdev_io *bdev_io, enum block_method method)
{
	struct path_io *io = (struct path_io *)bdev_io->driver_ctx;

	/* The bdev layer tries again when another I/O completes, and one of these will. */
	if (path->in_flight == path->disk->opts.queue_depth) {
		spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_NOMEM);
		return;
	}
	path->in_flight++;
	*io = (struct path_io){ .path = path, .method = method };
	io->error = start_call(io, bdev_io);
	if (io->error)
		finish(io);
}

static void start_read(struct spdk_io_channel *channel, struct spdk_bdev_io *bdev_io, bool ready)
{
	if (ready)
		start(path_of(channel), bdev_io, BLOCK_READ);
	else
		spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_FAILED);
}

static void path_fenced(int error, void *tour)
{
	spdk_for_each_channel_continue(tour, error);
}

static void fence_path(struct spdk_io_channel_iter *tour)
{
	struct path *path = path_of(spdk_io_channel_iter_get_channel(tour));
	int error = gyre_channel_fence(path->channel, 0, path_fenced, tour);

	if (error)
		path_fenced(error, tour);
}

static void finish_reset(struct spdk_io_channel_iter *tour, int error)
{
	struct disk *disk = spdk_io_channel_iter_get_io_device(tour);
	bool settled = !error && disk->doubts == 0;

	if (!settled)
		SPDK_ERRLOG("%s: the reset failed, since earlier I/O may still take effect at %s\n",
			    disk->bdev.name, disk->opts.address);
	spdk_bdev_io_complete(spdk_io_channel_iter_get_ctx(tour),
			      settled ? SPDK_BDEV_IO_STATUS_SUCCESS : SPDK_BDEV_IO_STATUS_FAILED);
}

void bdev_gyre_submit(struct spdk_io_channel *channel, struct spdk_bdev_io *bdev_io)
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
		spdk_for_each_channel(path->disk, fence_path, bdev_io, finish_reset);
		break;
	default:
		spdk_bdev_io_complete_aio_status(bdev_io, -EOPNOTSUPP);
	}
}
