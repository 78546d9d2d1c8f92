/* SPDX-License-Identifier: BSD-3-Clause */

/* The handlers. A request's buffer is SPDK's memory, so the bdev works on it in place. */
#include "target.h"

#include <spdk/bdev_module.h>
#include <spdk/util.h>

#include "boot.h"
#include "console.h"
#include "primary.h"

struct client {
	struct worker *worker;
	uint64_t term; /* 0 unless it is a primary */
};

/* A request, while the bdev has it. */
struct command {
	struct gyre_request *request;
	struct worker *worker;
	enum block_method step; /* the request's method, and then a flush if it has BLOCK_FUA */
	struct block_args args;
	bool from_primary;
	int segments;
	struct iovec data[TRANSFER_MAX / GYRE_BUFFER_MAX];
	struct spdk_bdev_io_wait_entry wait;
	SLIST_ENTRY(command) entry;
};

static void submit(void *command);

static void finish(struct command *command, int error)
{
	struct worker *worker = command->worker;
	bool has_data = !error && command->step == BLOCK_READ;
	struct gyre_reply reply = { .status = error,
				    .payload_len = has_data ? command->args.length : 0 };

	if (command->from_primary)
		primary_end_change();
	gyre_reply(command->request, &reply);
	SLIST_INSERT_HEAD(&worker->spare, command, entry);
	if (--worker->busy == 0 && worker->when_idle)
		worker->when_idle(worker);
}

static void completed(struct spdk_bdev_io *bdev_io, bool success, void *arg)
{
	struct command *command = arg;
	int error = 0;

	if (!success)
		spdk_bdev_io_get_aio_status(bdev_io, &error);
	spdk_bdev_free_io(bdev_io);
	if (!success) {
		finish(command, error < 0 ? error : -EIO);
	} else if (command->step != BLOCK_FLUSH && (command->args.flags & BLOCK_FUA)) {
		command->step = BLOCK_FLUSH;
		submit(command);
	} else {
		finish(command, 0);
	}
}

static int start_io(struct command *command)
{
	const struct target *target = command->worker->target;
	struct spdk_bdev_desc *desc = target->desc;
	struct spdk_io_channel *channel = command->worker->channel;
	uint64_t offset = command->args.offset;
	uint64_t length = command->args.length;

	switch (command->step) {
	case BLOCK_READ:
		return spdk_bdev_readv(desc, channel, command->data, command->segments, offset,
				       length, completed, command);
	case BLOCK_WRITE:
		return spdk_bdev_writev(desc, channel, command->data, command->segments, offset,
					length, completed, command);
	case BLOCK_TRIM:
		return spdk_bdev_unmap(desc, channel, offset, length, completed, command);
	case BLOCK_ZERO:
		return spdk_bdev_write_zeroes(desc, channel, offset, length, completed, command);
	default:
		return spdk_bdev_flush(desc, channel, 0, target->info.size, completed, command);
	}
}

static void submit(void *arg)
{
	struct command *command = arg;
	struct worker *worker = command->worker;

	if (command->step == BLOCK_FLUSH ? !worker->target->can_flush : !command->args.length) {
		finish(command, 0);
		return;
	}

	int error = start_io(command);

	if (error == -ENOMEM) {
		command->wait = (struct spdk_bdev_io_wait_entry){
			.bdev = spdk_bdev_desc_get_bdev(worker->target->desc),
			.cb_fn = submit,
			.cb_arg = command,
		};
		error = spdk_bdev_queue_io_wait(command->wait.bdev, worker->channel,
						&command->wait);
	}
	if (error)
		finish(command, error);
}

/* The buffer may be longer than the I/O, and a bdev wants it exact. */
static void take_buffer(struct command *command)
{
	const struct iovec *from = gyre_request_buffer(command->request, NULL);

	command->segments = 0;
	for (size_t left = command->args.length; left > 0; from++) {
		size_t length = spdk_min(left, from->iov_len);

		command->data[command->segments++] = (struct iovec){ from->iov_base, length };
		left -= length;
	}
}

/* Commands are kept, so there are only ever as many as the server has had requests at one time. */
static struct command *command_new(struct worker *worker, struct gyre_request *request)
{
	struct command *command = SLIST_FIRST(&worker->spare);

	if (command)
		SLIST_REMOVE_HEAD(&worker->spare, entry);
	else if (!(command = malloc(sizeof(*command))))
		return NULL;
	command->request = request;
	command->worker = worker;
	command->step = gyre_request_method(request);
	command->from_primary = false;
	worker->busy++;
	return command;
}

void worker_free_commands(struct worker *worker)
{
	struct command *command;

	while ((command = SLIST_FIRST(&worker->spare))) {
		SLIST_REMOVE_HEAD(&worker->spare, entry);
		free(command);
	}
}

static void handle_io(struct gyre_request *request, void *arg)
{
	const struct target *target = arg;
	const struct client *client = gyre_session_user(gyre_request_session(request));
	struct command *command = command_new(client->worker, request);

	if (!command) {
		gyre_reply(request, &(struct gyre_reply){ .status = -ENOMEM });
		return;
	}

	int error = block_request_check(&target->info, request, &command->args);

	if (!error && client->term && block_method_changes(command->step)) {
		error = primary_begin_change(client->term);
		command->from_primary = !error;
		/* Another primary has come. If this one lives, it asks for a new session. */
		if (error)
			gyre_session_evict(gyre_request_session(request));
	}
	if (error) {
		finish(command, error);
		return;
	}
	if (command->step == BLOCK_READ || command->step == BLOCK_WRITE)
		take_buffer(command);
	submit(command);
}

static void handle_info(struct gyre_request *request, void *arg)
{
	const struct target *target = arg;

	gyre_reply(request, &(struct gyre_reply){ .args = &target->greeting,
						  .args_len = sizeof(target->greeting) });
}

static int on_open(struct gyre_session *session, const void *greeting, size_t length, void *arg)
{
	const struct target *target = arg;
	struct worker *worker = target->workers;
	struct block_hello hello;
	uint64_t term = 0;
	bool ousted = false;
	int error = block_hello_check(&target->info, greeting, length, &hello);

	if (!error && hello.primary)
		error = primary_take_over(hello.primary, &term, &ousted);
	if (ousted)
		console_say(BLOCK_TAKEOVER_FORMAT, gyre_session_peer(session));
	if (error)
		return error;

	struct client *client = malloc(sizeof(*client));

	if (!client)
		return -ENOMEM;
	while (worker->reactor != gyre_session_reactor(session))
		worker++;
	*client = (struct client){ worker, term };
	gyre_session_set_user(session, client);
	return 0;
}

static void on_close(struct gyre_session *session, int error, void *target)
{
	free(gyre_session_user(session));
}

static struct block_info measure(struct spdk_bdev *bdev, bool read_only)
{
	uint32_t block = spdk_bdev_get_block_size(bdev);
	uint32_t features = BLOCK_CAN_ZERO | BLOCK_CAN_FUA | BLOCK_CAN_MIRROR;

	if (read_only || !spdk_bdev_io_type_supported(bdev, SPDK_BDEV_IO_TYPE_WRITE))
		features = BLOCK_READ_ONLY;
	else if (spdk_bdev_io_type_supported(bdev, SPDK_BDEV_IO_TYPE_UNMAP))
		features |= BLOCK_CAN_TRIM;
	return (struct block_info){
		.size = spdk_bdev_get_num_blocks(bdev) * block,
		.features = features,
		.block_size = block,
		.best_size = spdk_max(block, spdk_bdev_get_physical_block_size(bdev)),
		.max_transfer = TRANSFER_MAX / block * block,
		.max_extent = (uint64_t)(BLOCK_EXTENT_MAX / block) * block,
		.boot = boot_of_host(),
	};
}

void target_describe(struct target *target, bool read_only, struct gyre_server_opts *opts)
{
	static const struct gyre_method methods[] = {
		{ BLOCK_INFO, GYRE_METHOD_IDEMPOTENT, "info", handle_info, .class_id = 0 },
		/* Not GYRE_METHOD_FILLS_REPLY: the null bdev's reads leave the buffer alone. */
		{ BLOCK_READ, GYRE_METHOD_IDEMPOTENT, "read", handle_io, .class_id = 0 },
		{ BLOCK_FLUSH, GYRE_METHOD_IDEMPOTENT, "flush", handle_io, .class_id = 0 },
		{ BLOCK_WRITE, 0, "write", handle_io, .class_id = 0 },
		{ BLOCK_TRIM, 0, "trim", handle_io, .class_id = 0 },
		{ BLOCK_ZERO, 0, "zero", handle_io, .class_id = 0 },
	};
	struct spdk_bdev *bdev = spdk_bdev_desc_get_bdev(target->desc);

	target->info = measure(bdev, read_only);
	target->greeting = block_info_encode(&target->info);

	/*
	 * SPDK lets only a writer flush. A bdev that takes no flush may still lie on a volatile
	 * cache, as raid1 and lvol do, but to fail every flush would make it useless.
	 */
	bool writable = !(target->info.features & BLOCK_READ_ONLY);

	target->can_flush = writable && spdk_bdev_io_type_supported(bdev, SPDK_BDEV_IO_TYPE_FLUSH);
	if (writable && !target->can_flush)
		console_say("%s cannot flush, so flushes and FUA succeed without making anything "
			    "durable; turn off any volatile write cache beneath it",
			    spdk_bdev_get_name(bdev));

	opts->methods = methods;
	opts->method_count = SPDK_COUNTOF(methods);
	opts->arg = target;
	opts->max_payload = TRANSFER_MAX;
	opts->greeting = &target->greeting;
	opts->greeting_len = sizeof(target->greeting);
	opts->on_open = on_open;
	opts->on_close = on_close;
}
