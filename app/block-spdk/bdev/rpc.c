/* SPDX-License-Identifier: BSD-3-Clause */

/* The JSON-RPC methods bdev_gyre_create, which asks the target what it is, and bdev_gyre_delete. */
#include <spdk/rpc.h>
#include <spdk/string.h>
#include <spdk/util.h>

#include "disk.h"

#define SECTOR_BYTES    512U
#define QUEUE_DEPTH_MAX 1024U
#define TIMEOUT_MS_MAX  ((uint32_t)(GYRE_TIMEOUT_MAX / GYRE_MSEC))

struct creation {
	struct spdk_jsonrpc_request *request;
	struct disk *disk;
	int error;
	char cause[1024];
};

/* Notes why a creation fails, and yields `code`. */
#define give_up(creation, code, ...)                                                               \
	(snprintf((creation)->cause, sizeof((creation)->cause), __VA_ARGS__),                      \
	 (creation)->error = (code))

static int decode_uuid(const struct spdk_json_val *value, void *uuid)
{
	char *text = spdk_json_strdup(value);
	int error = text ? spdk_uuid_parse(uuid, text) : -EINVAL;

	free(text);
	return error;
}

static const struct spdk_json_object_decoder parameters[] = {
	{ "name", offsetof(struct disk_opts, name), spdk_json_decode_string, false },
	{ "address", offsetof(struct disk_opts, address), spdk_json_decode_string, false },
	{ "uuid", offsetof(struct disk_opts, uuid), decode_uuid, true },
	{ "block_size", offsetof(struct disk_opts, block_size), spdk_json_decode_uint32, true },
	{ "queue_depth", offsetof(struct disk_opts, queue_depth), spdk_json_decode_uint32, true },
	{ "timeout_ms", offsetof(struct disk_opts, timeout_ms), spdk_json_decode_uint32, true },
	{ "checksum", offsetof(struct disk_opts, checksum), spdk_json_decode_bool, true },
	{ "unchecked_tcp", offsetof(struct disk_opts, unchecked_tcp), spdk_json_decode_bool, true },
};

static int read_opts(struct creation *creation, const struct spdk_json_val *params)
{
	struct disk_opts *opts = &creation->disk->opts;

	*opts = (struct disk_opts){ .queue_depth = 128, .timeout_ms = 10000 };
	if (spdk_json_decode_object(params, parameters, SPDK_COUNTOF(parameters), opts) != 0)
		return give_up(creation, -EINVAL,
			       "it takes the strings name and address, and optionally a uuid, the "
			       "numbers block_size, queue_depth and timeout_ms, and the booleans "
			       "checksum and unchecked_tcp");
	if (opts->checksum && opts->unchecked_tcp)
		return give_up(creation, -EINVAL, "give checksum or unchecked_tcp, not both");
	if (opts->queue_depth < 1 || opts->queue_depth > QUEUE_DEPTH_MAX)
		return give_up(creation, -EINVAL, "queue_depth is %u; it must be from 1 to %u",
			       opts->queue_depth, QUEUE_DEPTH_MAX);
	if (opts->timeout_ms < 1 || opts->timeout_ms > TIMEOUT_MS_MAX)
		return give_up(creation, -EINVAL, "timeout_ms is %u; it must be from 1 to %u",
			       opts->timeout_ms, TIMEOUT_MS_MAX);
	return 0;
}

static int register_disk(struct creation *creation)
{
	const struct block_info *info = &creation->disk->info;
	struct disk_opts *opts = &creation->disk->opts;
	uint64_t most = spdk_min(info->size, info->max_transfer);
	uint32_t size = opts->block_size ?: spdk_max(info->block_size, SECTOR_BYTES);

	if (size < SECTOR_BYTES || size % info->block_size || size > most ||
	    size > info->max_extent)
		return give_up(creation, -EINVAL,
			       "block_size is %u; this target needs a multiple of %u, from %u to "
			       "%" PRIu64,
			       size, info->block_size, SECTOR_BYTES,
			       spdk_min(most, info->max_extent));
	opts->block_size = size;

	int error = bdev_gyre_register(creation->disk);

	if (error)
		return give_up(creation, error, "cannot register a bdev named \"%s\": %s",
			       opts->name, spdk_strerror(-error));
	return 0;
}

static void answer(struct creation *creation)
{
	if (creation->error) {
		spdk_jsonrpc_send_error_response(creation->request, creation->error,
						 creation->cause);
		bdev_gyre_release(creation->disk);
	} else {
		struct spdk_json_write_ctx *json = spdk_jsonrpc_begin_result(creation->request);

		spdk_json_write_string(json, creation->disk->opts.name);
		spdk_jsonrpc_end_result(creation->request, json);
	}
	free(creation);
}

static void probe_closed(int error, void *arg)
{
	struct creation *creation = arg;

	if (!creation->error)
		register_disk(creation);
	gyre_spdk_detach(GYRE_SEC, NULL, NULL);
	answer(creation);
}

/* The first round of attempts decides, so that a wrong address is an error and not a wait. */
static void probe_ended(struct gyre_channel *channel, const struct gyre_channel_event *event,
			void *arg)
{
	struct creation *creation = arg;

	if (event->state != GYRE_CHANNEL_UP)
		give_up(creation, event->error, "%s: %s", event->address, event->cause);
	else if (block_info_decode(event->greeting, event->greeting_len, &creation->disk->info))
		give_up(creation, -EPROTO, "%s: the server is no block target", event->address);
	gyre_channel_close(channel, GYRE_SEC, probe_closed, creation);
}

static int probe(struct creation *creation)
{
	struct gyre_channel_opts opts;
	struct gyre_reactor *reactor;
	struct gyre_channel *channel;
	int error = bdev_gyre_attach(&reactor);

	if (error)
		return give_up(creation, error, "cannot start Gyre: %s; SPDK's log has the cause",
			       spdk_strerror(-error));
	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.depth = 1;
	opts.on_state = probe_ended;
	opts.arg = creation;
	error = gyre_channel_open(reactor, creation->disk->opts.address, &opts, &channel);
	if (error) {
		give_up(creation, error, "%s", gyre_last_error());
		gyre_spdk_detach(0, NULL, NULL);
	}
	return error;
}

static void create(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct creation *creation = malloc(sizeof(*creation));
	struct disk *disk = malloc(sizeof(*disk));

	if (!creation || !disk) {
		free(creation);
		free(disk);
		spdk_jsonrpc_send_error_response(request, -ENOMEM, "out of memory");
		return;
	}
	*disk = (struct disk){ .references = 1 };
	*creation = (struct creation){ .request = request, .disk = disk };
	if (read_opts(creation, params) != 0 || probe(creation) != 0)
		answer(creation);
}
SPDK_RPC_REGISTER("bdev_gyre_create", create, SPDK_RPC_RUNTIME)

static void deleted(void *request, int error)
{
	if (error)
		spdk_jsonrpc_send_error_response(request, error, spdk_strerror(-error));
	else
		spdk_jsonrpc_send_bool_response(request, true);
}

static void destroy(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	static const struct spdk_json_object_decoder only = { "name", 0, spdk_json_decode_string,
							      false };
	char *name = NULL;

	if (spdk_json_decode_object(params, &only, 1, &name) != 0)
		spdk_jsonrpc_send_error_response(request, -EINVAL, "it takes the string name");
	else if (bdev_gyre_unregister(name, deleted, request) != 0)
		spdk_jsonrpc_send_error_response_fmt(request, -ENODEV,
						     "no Gyre bdev is named \"%s\"", name);
	free(name);
}
SPDK_RPC_REGISTER("bdev_gyre_delete", destroy, SPDK_RPC_RUNTIME)
