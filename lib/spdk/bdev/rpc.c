/* SPDX-License-Identifier: BSD-3-Clause */

/* The JSON-RPC methods of bdev_gyre. */
#include <spdk/string.h>
#include <spdk/thread.h>

#include "../json_rpc.h"
#include "path.h"

#define QUEUE_DEPTH_MAX 1024U
#define TIMEOUT_MS_MAX  ((uint32_t)(GYRE_TIMEOUT_MAX / GYRE_MSEC))

/* Answers a request with an error, and yields false. */
#define reject(request, ...)                                                                       \
	(spdk_jsonrpc_send_error_response_fmt(request, -EINVAL, __VA_ARGS__), false)

static bool read_opts(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params,
		      struct disk_opts *opts)
{
	static const struct spdk_json_object_decoder parameters[] = {
		PARAMETER(struct disk_opts, name, string, false),
		PARAMETER(struct disk_opts, address, string, false),
		PARAMETER(struct disk_opts, uuid, uuid, true),
		PARAMETER(struct disk_opts, volume, uuid, true),
		PARAMETER(struct disk_opts, block_size, uint32, true),
		PARAMETER(struct disk_opts, num_blocks, uint64, true),
		PARAMETER(struct disk_opts, queue_depth, uint32, true),
		PARAMETER(struct disk_opts, timeout_ms, uint32, true),
		PARAMETER(struct disk_opts, checksum, bool, true),
		PARAMETER(struct disk_opts, unchecked_tcp, bool, true),
		PARAMETER(struct disk_opts, lazy, bool, true),
		{ "key", offsetof(struct disk_opts, key.key), spdk_json_decode_string, true },
		{ "identity", offsetof(struct disk_opts, key.identity), spdk_json_decode_string,
		  true },
		CERTIFICATE_PARAMETERS(struct disk_opts),
		CERTIFICATE_PARAMETER(struct disk_opts, server_name),
		PARAMETER(struct disk_opts, unsealed, bool, true),
	};

	if (spdk_json_decode_object(params, parameters, SPDK_COUNTOF(parameters), opts) != 0)
		return reject(
			request,
			"it takes the strings name and address, and optionally the UUIDs uuid "
			"and volume, the numbers block_size, num_blocks, queue_depth and "
			"timeout_ms, the strings key, identity, certificate, private_key, "
			"authority "
			"and server_name, and the booleans checksum, unchecked_tcp, unsealed and "
			"lazy");
	if (opts->key.identity && !opts->key.key)
		return reject(request, "an identity is the name of a key; give key with it");
	if (opts->checksum && opts->unchecked_tcp)
		return reject(request, "give checksum or unchecked_tcp, not both");
	if (opts->num_blocks && (!opts->lazy || !opts->block_size))
		return reject(request, "num_blocks needs lazy and block_size");
	if (opts->num_blocks && opts->num_blocks > INT64_MAX / opts->block_size)
		return reject(request, "num_blocks is too large");
	if (opts->queue_depth < 1 || opts->queue_depth > QUEUE_DEPTH_MAX)
		return reject(request, "queue_depth is %u; it must be from 1 to %u",
			      opts->queue_depth, QUEUE_DEPTH_MAX);
	if (opts->timeout_ms < 1 || opts->timeout_ms > TIMEOUT_MS_MAX)
		return reject(request, "timeout_ms is %u; it must be from 1 to %u",
			      opts->timeout_ms, TIMEOUT_MS_MAX);
	return true;
}

static void create(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct disk_opts opts = { .queue_depth = 128, .timeout_ms = 10000 };

	if (read_opts(request, params, &opts))
		disk_create(&opts, answer_text, request);
	else
		disk_opts_free(&opts);
}
SPDK_RPC_REGISTER("bdev_gyre_create", create, SPDK_RPC_RUNTIME)

static void answer_unknown(struct spdk_jsonrpc_request *request, const char *name)
{
	spdk_jsonrpc_send_error_response_fmt(request, -ENODEV, "no Gyre bdev is named \"%s\"",
					     name);
}

static void deleted(void *request, int error)
{
	answer_verdict(error, spdk_strerror(-error), request);
}

static void destroy(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	char *name;

	if (!takes_string(request, params, "name", false, &name))
		return;
	if (disk_delete(name, deleted, request) != 0)
		answer_unknown(request, name);
	free(name);
}
SPDK_RPC_REGISTER("bdev_gyre_delete", destroy, SPDK_RPC_RUNTIME)

/* An answer of bdev_gyre_get_paths. It holds a reference on each disk that is still to be shown. */
struct listing {
	struct spdk_jsonrpc_request *request;
	struct spdk_json_write_ctx *json;
	size_t next;
	struct disk *disks[]; /* up to a NULL */
};

static void list_disks(struct listing *listing);

static void list_path(struct spdk_io_channel_iter *tour)
{
	struct listing *listing = spdk_io_channel_iter_get_ctx(tour);

	path_describe(spdk_io_channel_iter_get_channel(tour), listing->json);
	spdk_for_each_channel_continue(tour, 0);
}

static void end_disk(struct listing *listing)
{
	spdk_json_write_array_end(listing->json);
	spdk_json_write_object_end(listing->json);
	disk_release(listing->disks[listing->next++]);
}

static void paths_listed(struct spdk_io_channel_iter *tour, int error)
{
	struct listing *listing = spdk_io_channel_iter_get_ctx(tour);

	end_disk(listing);
	list_disks(listing);
}

static void list_disks(struct listing *listing)
{
	struct spdk_json_write_ctx *json = listing->json;
	struct disk *disk;

	while ((disk = listing->disks[listing->next])) {
		spdk_json_write_object_begin(json);
		spdk_json_write_named_string(json, "name", disk->opts.name);
		spdk_json_write_named_bool(json, "registered", disk->state == DISK_REGISTERED);
		if (disk->state != DISK_CLOSED)
			path_describe_link(disk->watcher, json);
		spdk_json_write_named_array_begin(json, "paths");
		if (disk->state == DISK_REGISTERED) {
			spdk_for_each_channel(disk, list_path, listing, paths_listed);
			return;
		}
		end_disk(listing);
	}
	spdk_json_write_array_end(json);
	spdk_jsonrpc_end_result(listing->request, json);
	free(listing);
}

static void start_listing(struct spdk_jsonrpc_request *request, const struct disk *only)
{
	size_t count = 0;

	for (struct disk *disk = disk_next(NULL); disk; disk = disk_next(disk))
		count++;

	struct listing *listing = calloc(1, sizeof(*listing) + (count + 1) * sizeof(void *));

	if (!listing) {
		answer_verdict(-ENOMEM, "out of memory", request);
		return;
	}
	count = 0;
	for (struct disk *disk = disk_next(NULL); disk; disk = disk_next(disk)) {
		if (!only || disk == only) {
			disk->references++;
			listing->disks[count++] = disk;
		}
	}
	listing->request = request;
	listing->json = spdk_jsonrpc_begin_result(request);
	spdk_json_write_array_begin(listing->json);
	list_disks(listing);
}

static void get_paths(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	char *name;

	if (!takes_string(request, params, "name", true, &name))
		return;

	struct disk *only = name ? disk_find(name) : NULL;

	if (name && !only)
		answer_unknown(request, name);
	else
		start_listing(request, only);
	free(name);
}
SPDK_RPC_REGISTER("bdev_gyre_get_paths", get_paths, SPDK_RPC_RUNTIME)
