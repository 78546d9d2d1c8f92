/* SPDX-License-Identifier: BSD-3-Clause */

/* The module, and what its bdevs tell SPDK about themselves. */
#include "disk.h"

#include <spdk/thread.h>
#include <spdk/util.h>

#include "path.h"

/* Both belong to SPDK's application thread. */
static struct gyre *runtime;
static bool finishing;

static int module_init(void)
{
	finishing = false;
	return 0;
}

static void module_fini_start(void)
{
	finishing = true;
}

static void module_finished(int error, void *unused)
{
	spdk_bdev_module_fini_done();
}

static void module_fini(void)
{
	if (!runtime || gyre_spdk_stop(module_finished, NULL) != 0)
		module_finished(0, NULL);
	runtime = NULL;
}

static int io_size(void)
{
	return sizeof(struct path_io);
}

static struct spdk_bdev_module module = {
	.name = "gyre",
	.module_init = module_init,
	.fini_start = module_fini_start,
	.module_fini = module_fini,
	.async_fini = true,
	.get_ctx_size = io_size,
};

SPDK_BDEV_MODULE_REGISTER(gyre, &module)

int bdev_gyre_attach(struct gyre_reactor **reactor)
{
	int error = runtime ? 0 : gyre_spdk_start(NULL, &runtime);

	return error ? error : gyre_spdk_attach(reactor);
}

void bdev_gyre_release(struct disk *disk)
{
	if (--disk->references > 0)
		return;
	free(disk->opts.name);
	free(disk->opts.address);
	free(disk);
}

static void finish_destruct(void *arg)
{
	struct disk *disk = arg;

	spdk_bdev_destruct_done(&disk->bdev, 0);
	bdev_gyre_release(disk);
}

static int destruct(void *disk)
{
	spdk_io_device_unregister(disk, finish_destruct);
	return 1; /* the destruction finishes asynchronously */
}

static bool supports(void *arg, enum spdk_bdev_io_type type)
{
	const struct block_info *info = &((struct disk *)arg)->info;
	bool writable = !(info->features & BLOCK_READ_ONLY);

	switch (type) {
	case SPDK_BDEV_IO_TYPE_READ:
	case SPDK_BDEV_IO_TYPE_FLUSH:
	case SPDK_BDEV_IO_TYPE_RESET:
		return true;
	case SPDK_BDEV_IO_TYPE_WRITE:
		return writable;
	case SPDK_BDEV_IO_TYPE_UNMAP:
		return writable && block_offers(info, BLOCK_TRIM, 0);
	case SPDK_BDEV_IO_TYPE_WRITE_ZEROES:
		return writable && block_offers(info, BLOCK_ZERO, 0);
	default:
		return false;
	}
}

static void write_opts(const struct disk *disk, struct spdk_json_write_ctx *json, const char *key)
{
	char uuid[SPDK_UUID_STRING_LEN];

	spdk_uuid_fmt_lower(uuid, sizeof(uuid), &disk->bdev.uuid);
	spdk_json_write_named_object_begin(json, key);
	spdk_json_write_named_string(json, "name", disk->opts.name);
	spdk_json_write_named_string(json, "address", disk->opts.address);
	spdk_json_write_named_string(json, "uuid", uuid);
	spdk_json_write_named_uint32(json, "block_size", disk->opts.block_size);
	spdk_json_write_named_uint32(json, "queue_depth", disk->opts.queue_depth);
	spdk_json_write_named_uint32(json, "timeout_ms", disk->opts.timeout_ms);
	spdk_json_write_named_bool(json, "checksum", disk->opts.checksum);
	spdk_json_write_named_bool(json, "unchecked_tcp", disk->opts.unchecked_tcp);
	spdk_json_write_object_end(json);
}

static int dump_info(void *disk, struct spdk_json_write_ctx *json)
{
	write_opts(disk, json, "gyre");
	return 0;
}

static void write_config(struct spdk_bdev *bdev, struct spdk_json_write_ctx *json)
{
	spdk_json_write_object_begin(json);
	spdk_json_write_named_string(json, "method", "bdev_gyre_create");
	write_opts(bdev->ctxt, json, "params");
	spdk_json_write_object_end(json);
}

static const struct spdk_bdev_fn_table functions = {
	.destruct = destruct,
	.submit_request = bdev_gyre_submit,
	.io_type_supported = supports,
	.get_io_channel = spdk_get_io_channel,
	.dump_info_json = dump_info,
	.write_config_json = write_config,
};

int bdev_gyre_register(struct disk *disk)
{
	static char product[] = "Gyre disk";
	uint32_t block = disk->opts.block_size;
	uint32_t extent = (uint32_t)spdk_min(disk->info.max_extent / block, INT32_MAX);

	if (finishing)
		return -ESHUTDOWN;
	disk->bdev = (struct spdk_bdev){
		.ctxt = disk,
		.name = disk->opts.name,
		.product_name = product,
		.uuid = disk->opts.uuid,
		.write_cache = 1,
		.blocklen = block,
		.blockcnt = disk->info.size / block,
		/* A boundary is the one way to have SPDK cut reads and writes to a length. */
		.split_on_optimal_io_boundary = true,
		.optimal_io_boundary = disk->info.max_transfer / block,
		.max_unmap = extent,
		.max_unmap_segments = 1,
		.max_write_zeroes = extent,
		.module = &module,
		.fn_table = &functions,
	};
	bdev_gyre_register_paths(disk);

	int error = spdk_bdev_register(&disk->bdev);

	if (error)
		spdk_io_device_unregister(disk, NULL);
	return error;
}

int bdev_gyre_unregister(const char *name, spdk_bdev_unregister_cb done, void *arg)
{
	return spdk_bdev_unregister_by_name(name, &module, done, arg);
}
