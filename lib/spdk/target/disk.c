/* SPDX-License-Identifier: BSD-3-Clause */

/* A command's buffers are SPDK's memory, so the bdev works on them in place. */
#include "disk.h"

#include <spdk/bdev_module.h>
#include <spdk/crc32.h>
#include <spdk/env.h>
#include <spdk/module/bdev/nvme.h>
#include <spdk/string.h>
#include <spdk/thread.h>
#include <spdk/util.h>

#include "latch.h"
#include "task.h"

/* One thread's way to the bdev. */
struct queue {
	struct bdev_disk *disk;
	struct spdk_io_channel *channel;
};

/* What a job's scratch holds. */
struct __attribute__((may_alias)) progress {
	struct queue *queue;
	enum block_method step; /* the command's method, and then a flush if it has BLOCK_FUA */
	union {
		struct spdk_bdev_io_wait_entry wait;
		struct block_job *next; /* among those that share a flush, or wait for one */
	};
};

static_assert(sizeof(struct progress) <= SPDK_SIZEOF_MEMBER(struct block_job, scratch),
	      "a job has space for its progress");

static struct progress *progress_of(struct block_job *job)
{
	return (struct progress *)job->scratch;
}

static struct spdk_bdev *bdev_of(const struct bdev_disk *disk)
{
	return spdk_bdev_desc_get_bdev(disk->desc);
}

uint64_t bdev_disk_size(const struct bdev_disk *disk)
{
	return spdk_bdev_get_num_blocks(bdev_of(disk)) * spdk_bdev_get_block_size(bdev_of(disk));
}

static void submit(void *job);

static void on_own_thread(struct block_job *job, spdk_msg_fn fn)
{
	spdk_thread_send_msg(spdk_io_channel_get_thread(progress_of(job)->queue->channel), fn, job);
}

static void report_flush(void *arg)
{
	struct block_job *job = arg;

	job->done(progress_of(job)->queue->disk->flush_error, job->arg);
}

static void end_flush(struct block_job *job, int error)
{
	struct bdev_disk *disk = progress_of(job)->queue->disk;

	if (error)
		disk->flush_error = error;
	pthread_mutex_lock(&disk->lock);

	struct block_job *sharer = disk->sharing, *starter = disk->waiting;

	disk->flushing = starter != NULL;
	disk->sharing = starter ? progress_of(starter)->next : NULL;
	disk->waiting = NULL;
	pthread_mutex_unlock(&disk->lock);
	if (starter)
		on_own_thread(starter, submit);
	for (struct block_job *next; sharer; sharer = next) {
		next = progress_of(sharer)->next;
		on_own_thread(sharer, report_flush);
	}
	report_flush(job);
}

static void begin_flush(struct block_job *job)
{
	struct bdev_disk *disk = progress_of(job)->queue->disk;

	if (!disk->flushes) {
		job->done(0, job->arg);
		return;
	}
	progress_of(job)->step = BLOCK_FLUSH;
	pthread_mutex_lock(&disk->lock);

	bool must_wait = disk->flushing;

	disk->flushing = true;
	if (must_wait) {
		progress_of(job)->next = disk->waiting;
		disk->waiting = job;
	}
	pthread_mutex_unlock(&disk->lock);
	if (!must_wait)
		submit(job);
}

static void end_step(struct block_job *job, int error)
{
	if (progress_of(job)->step == BLOCK_FLUSH)
		end_flush(job, error);
	else if (!error && (job->command->flags & BLOCK_FUA))
		begin_flush(job);
	else
		job->done(error, job->arg);
}

static void completed(struct spdk_bdev_io *bdev_io, bool success, void *job)
{
	int error = 0;

	if (!success)
		spdk_bdev_io_get_aio_status(bdev_io, &error);
	spdk_bdev_free_io(bdev_io);
	end_step(job, success || error < 0 ? error : -EIO);
}

static int start_io(struct block_job *job)
{
	const struct block_command *command = job->command;
	const struct queue *queue = progress_of(job)->queue;
	struct spdk_bdev_desc *desc = queue->disk->desc;
	struct spdk_io_channel *channel = queue->channel;
	struct iovec *data = (struct iovec *)command->data;
	uint64_t offset = command->offset, length = command->length;
	int segments = (int)command->segments;

	switch (progress_of(job)->step) {
	case BLOCK_READ:
		return spdk_bdev_readv(desc, channel, data, segments, offset, length, completed,
				       job);
	case BLOCK_WRITE:
		return spdk_bdev_writev(desc, channel, data, segments, offset, length, completed,
					job);
	case BLOCK_TRIM:
		return spdk_bdev_unmap(desc, channel, offset, length, completed, job);
	case BLOCK_ZERO:
		return spdk_bdev_write_zeroes(desc, channel, offset, length, completed, job);
	default:
		return spdk_bdev_flush(desc, channel, 0, bdev_disk_size(queue->disk), completed,
				       job);
	}
}

static void submit(void *arg)
{
	struct block_job *job = arg;
	struct progress *progress = progress_of(job);
	const struct queue *queue = progress->queue;
	int error = start_io(job);

	if (error == -ENOMEM) {
		progress->wait = (struct spdk_bdev_io_wait_entry){ .bdev = bdev_of(queue->disk),
								   .cb_fn = submit,
								   .cb_arg = job };
		error = spdk_bdev_queue_io_wait(progress->wait.bdev, queue->channel,
						&progress->wait);
	}
	if (error)
		end_step(job, error);
}

static void start(void *queue, struct block_job *job)
{
	progress_of(job)->queue = queue;
	progress_of(job)->step = job->command->method;
	if (job->command->method == BLOCK_FLUSH)
		begin_flush(job);
	else
		submit(job);
}

static int open_queue(void *arg, struct gyre_reactor *reactor, void **result)
{
	struct bdev_disk *disk = arg;
	struct queue *queue = malloc(sizeof(*queue));
	struct spdk_io_channel *channel = queue ? spdk_bdev_get_io_channel(disk->desc) : NULL;

	if (!channel) {
		free(queue);
		return -ENOMEM;
	}
	*queue = (struct queue){ disk, channel };
	*result = queue;
	return 0;
}

static void close_queue(void *queue)
{
	spdk_put_io_channel(((struct queue *)queue)->channel);
	free(queue);
}

/* The reads of a stamp, which the application thread makes one by one for an ordinary thread. */
struct sampler {
	struct bdev_disk *disk;
	void *queue;
	struct block_command command;
	struct block_job job;
	struct latch read;
};

static int sampler_open(void *arg)
{
	struct sampler *sampler = arg;

	return open_queue(sampler->disk, NULL, &sampler->queue);
}

static int sampler_read(void *arg)
{
	struct sampler *sampler = arg;

	sampler->job = (struct block_job){ .command = &sampler->command,
					   .done = latch_done,
					   .arg = &sampler->read };
	start(sampler->queue, &sampler->job);
	return 0;
}

static int sampler_close(void *sampler)
{
	close_queue(((struct sampler *)sampler)->queue);
	return 0;
}

static int take_samples(struct bdev_disk *disk, uint64_t size, struct block_stamp *stamp)
{
	uint32_t block = spdk_bdev_get_block_size(bdev_of(disk));
	void *buffer = spdk_dma_zmalloc(block, spdk_bdev_get_buf_align(bdev_of(disk)), NULL);
	struct sampler sampler = {
		.disk = disk,
		.command = { BLOCK_READ, .length = block, .data = { { buffer, block } },
			     .segments = 1 },
	};
	int error = buffer ? task_call_app(sampler_open, &sampler) : -ENOMEM;

	for (unsigned i = 0; !error && i < BLOCK_SAMPLES && block_sample_offset(stamp, i) < size;
	     i++) {
		sampler.command.offset = block_sample_offset(stamp, i) / block * block;
		latch_init(&sampler.read);
		task_call_app(sampler_read, &sampler);
		error = latch_wait(&sampler.read);
		stamp->samples[i] = spdk_crc32c_update(buffer, block, ~0U);
	}
	if (sampler.queue)
		task_call_app(sampler_close, &sampler);
	spdk_dma_free(buffer);
	return error;
}

static int take_stamp(void *arg, uint64_t size, struct block_stamp *result)
{
	struct bdev_disk *disk = arg;

	memcpy(&result->identity, spdk_bdev_get_uuid(bdev_of(disk)), sizeof(result->identity));
	return disk->sampled ? take_samples(disk, size, result) : 0;
}

static bool is_of_module(const struct spdk_bdev *bdev, const char *module)
{
	return strcmp(spdk_bdev_get_module_name(bdev), module) == 0;
}

/* Only an application with the NVMe bdev has this function, so it may be NULL. */
#pragma weak spdk_bdev_nvme_get_opts

/* A bdev's `write_cache` cannot clear it: lvol, RAID and uring say 0 whatever lies beneath. */
const char *bdev_disk_flush_defect(const struct bdev_disk *disk)
{
	struct spdk_bdev *bdev = bdev_of(disk);
	struct spdk_bdev_nvme_opts nvme;

	if (!disk->writable || is_of_module(bdev, "null"))
		return NULL;
	if (!disk->flushes)
		return "cannot flush";
	if (!is_of_module(bdev, "nvme") || !spdk_bdev_has_write_cache(bdev) ||
	    !spdk_bdev_nvme_get_opts)
		return NULL;
	spdk_bdev_nvme_get_opts(&nvme, sizeof(nvme));
	return nvme.enable_flush ? NULL
				 : "cannot flush unless bdev_nvme_set_options sets enable_flush";
}

static int check_format(const struct spdk_bdev *bdev)
{
	const char *name = spdk_bdev_get_name(bdev);

	if (spdk_bdev_is_md_interleaved(bdev) || spdk_bdev_get_dif_type(bdev) != SPDK_DIF_DISABLE)
		return task_fail(-ENOTSUP,
				 "%s has interleaved metadata or protection information, which the "
				 "block protocol does not carry; format it without",
				 name);
	if (spdk_bdev_is_zoned(bdev))
		return task_fail(-ENOTSUP, "%s is zoned, and the block protocol has no zones",
				 name);
	return 0;
}

static void describe(struct bdev_disk *disk, struct block_target_opts *opts)
{
	static const struct block_disk_ops ops = { .open_queue = open_queue,
						   .close_queue = close_queue,
						   .start = start,
						   .stamp = take_stamp };
	struct spdk_bdev *bdev = bdev_of(disk);

	opts->ops = &ops;
	opts->disk = disk;
	opts->size = bdev_disk_size(disk);
	opts->block_size = spdk_bdev_get_block_size(bdev);
	opts->best_size = spdk_max(opts->block_size, spdk_bdev_get_physical_block_size(bdev));
	opts->identity_is_id = true;
	opts->forgetful = is_of_module(bdev, "malloc") || is_of_module(bdev, "null");
	if (!disk->writable)
		opts->features = BLOCK_READ_ONLY;
	else if (spdk_bdev_io_type_supported(bdev, SPDK_BDEV_IO_TYPE_UNMAP))
		opts->features = BLOCK_CAN_TRIM;
}

int bdev_disk_open(struct bdev_disk *disk, const char *name, bool read_only,
		   spdk_bdev_event_cb_t on_event, void *arg, struct block_target_opts *opts)
{
	static struct spdk_bdev_module claimant = { .name = "gyre_target" };
	int error = spdk_bdev_open_ext(name, false, on_event, arg, &disk->desc);

	if (error == -ENODEV)
		return task_fail(error, "there is no bdev named \"%s\"", name);
	if (error)
		return task_fail(error, "cannot open %s: %s", name, spdk_strerror(-error));

	struct spdk_bdev *bdev = bdev_of(disk);

	error = check_format(bdev);
	if (error)
		return error;
	/* The claim also makes the descriptor a writer's. SPDK lets only those flush. */
	if (!read_only && spdk_bdev_io_type_supported(bdev, SPDK_BDEV_IO_TYPE_WRITE)) {
		if (spdk_bdev_module_claim_bdev(bdev, disk->desc, &claimant) != 0)
			return task_fail(-EPERM, "cannot open %s: another module has claimed it",
					 name);
		disk->writable = true;
		disk->flushes = spdk_bdev_io_type_supported(bdev, SPDK_BDEV_IO_TYPE_FLUSH);
	}
	pthread_mutex_init(&disk->lock, NULL);
	disk->sampled = opts->record != NULL;
	describe(disk, opts);
	return 0;
}

void bdev_disk_close(struct bdev_disk *disk)
{
	if (disk->writable)
		spdk_bdev_module_release_bdev(bdev_of(disk));
	if (disk->desc)
		spdk_bdev_close(disk->desc);
}
