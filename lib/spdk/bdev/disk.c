/* SPDX-License-Identifier: BSD-3-Clause */

/* The module, the life of a disk, and what its bdev tells SPDK about itself. */
#include "disk.h"

#include <spdk/string.h>
#include <spdk/thread.h>

#include "../json_rpc.h"
#include "path.h"
#include "watch.h"

#define SECTOR_BYTES 512U
#define QUERY_NS     GYRE_SEC
#define REQUERY_NS   (5 * GYRE_SEC) /* while the target refuses, which the log gets each time */
#define CAUSE_MAX    1024U

/* Writes why something fails into a buffer of CAUSE_MAX bytes, and yields `error`. */
#define explain(cause, error, ...) (snprintf(cause, CAUSE_MAX, __VA_ARGS__), (error))

static struct spdk_bdev_module module;
static TAILQ_HEAD(, disk) disks = TAILQ_HEAD_INITIALIZER(disks);
static bool finishing;

struct disk *disk_next(struct disk *disk)
{
	return disk ? TAILQ_NEXT(disk, entry) : TAILQ_FIRST(&disks);
}

struct disk *disk_find(const char *name)
{
	struct disk *disk = disk_next(NULL);

	while (disk && strcmp(disk->opts.name, name) != 0)
		disk = disk_next(disk);
	return disk;
}

void disk_opts_free(const struct disk_opts *opts)
{
	free(opts->name);
	free(opts->address);
	keyring_key_free(&opts->key);
	certificate_opts_free(&opts->files);
}

static void disk_free(struct disk *disk)
{
	if (disk->remote)
		block_remote_release(disk->remote);
	disk_opts_free(&disk->opts);
	free(disk);
}

void disk_release(struct disk *disk)
{
	if (--disk->references == 0)
		disk_free(disk);
}

static void watcher_closed(int error, void *disk)
{
	disk_release(disk);
}

static void disk_close(struct disk *disk)
{
	disk->state = DISK_CLOSED;
	TAILQ_REMOVE(&disks, disk, entry);
	block_client_close(disk->watcher, 0, watcher_closed, disk);
}

static void finish_destruct(void *arg)
{
	struct disk *disk = arg;

	spdk_bdev_destruct_done(&disk->bdev, 0);
	disk_release(disk);
}

static int destruct(void *arg)
{
	struct disk *disk = arg;

	disk->references++;
	disk_close(disk);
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

/* The id that the disk keeps to. It is null until one has been given or seen. */
static struct spdk_uuid volume_of(const struct disk *disk)
{
	struct block_info info;
	struct spdk_uuid volume;

	block_remote_info(disk->remote, &info);
	memcpy(&volume, &info.volume, sizeof(volume));
	return volume;
}

static void write_opts(const struct disk *disk, struct spdk_json_write_ctx *json)
{
	const struct disk_opts *opts = &disk->opts;
	struct spdk_uuid volume = volume_of(disk);

	spdk_json_write_named_string(json, "name", opts->name);
	spdk_json_write_named_string(json, "address", opts->address);
	if (!spdk_uuid_is_null(&opts->uuid))
		spdk_json_write_named_uuid(json, "uuid", &opts->uuid);
	if (!spdk_uuid_is_null(&volume))
		spdk_json_write_named_uuid(json, "volume", &volume);
	spdk_json_write_named_uint32(json, "block_size", opts->block_size);
	if (opts->num_blocks)
		spdk_json_write_named_uint64(json, "num_blocks", disk->bdev.blockcnt);
	spdk_json_write_named_uint32(json, "queue_depth", opts->queue_depth);
	spdk_json_write_named_uint32(json, "timeout_ms", opts->timeout_ms);
	spdk_json_write_named_bool(json, "checksum", opts->checksum);
	spdk_json_write_named_bool(json, "unchecked_tcp", opts->unchecked_tcp);
	spdk_json_write_named_bool(json, "lazy", opts->lazy);
	keyring_key_write(&opts->key, json);
	certificate_opts_write(&opts->files, json);
	if (opts->unsealed)
		spdk_json_write_named_bool(json, "unsealed", true);
}

static int dump_info(void *arg, struct spdk_json_write_ctx *json)
{
	const struct disk *disk = arg;

	spdk_json_write_named_object_begin(json, "gyre");
	write_opts(disk, json);
	if (disk->state != DISK_CLOSED)
		path_describe_link(disk->watcher, json);
	spdk_json_write_object_end(json);
	return 0;
}

static void write_step(const struct disk *disk, struct spdk_json_write_ctx *json)
{
	config_step_begin(json, "bdev_gyre_create");
	write_opts(disk, json);
	config_step_end(json);
}

static void write_config(struct spdk_bdev *bdev, struct spdk_json_write_ctx *json)
{
	write_step(bdev->ctxt, json);
}

static const struct spdk_bdev_fn_table functions = {
	.destruct = destruct,
	.submit_request = path_submit,
	.io_type_supported = supports,
	.get_io_channel = spdk_get_io_channel,
	.dump_info_json = dump_info,
	.write_config_json = write_config,
};

/* Whether a bdev with blocks of that size, and the disk's num_blocks, can lie on the target. */
static int check_fit(const struct disk *disk, uint32_t block, const struct block_info *info,
		     char *cause)
{
	uint64_t most = spdk_min(spdk_min(info->size, info->max_transfer), info->max_extent);

	if (block < SECTOR_BYTES || block % info->block_size || block > most)
		return explain(cause, -EINVAL,
			       "block_size is %u; this target needs a multiple of %u, from %u to "
			       "%" PRIu64,
			       block, info->block_size, SECTOR_BYTES, most);
	if (info->size / block < disk->opts.num_blocks)
		return explain(cause, -ERANGE,
			       "num_blocks is %" PRIu64 ", and this target has only %" PRIu64,
			       disk->opts.num_blocks, info->size / block);
	return 0;
}

/* SPDK wants UUIDs unique, and the process may have the exported bdev too, or a second disk. */
static struct spdk_uuid choose_uuid(const struct disk *disk)
{
	struct spdk_uuid volume = volume_of(disk);
	char text[SPDK_UUID_STRING_LEN];

	if (!spdk_uuid_is_null(&disk->opts.uuid))
		return disk->opts.uuid;
	spdk_uuid_fmt_lower(text, sizeof(text), &volume);
	if (spdk_bdev_get_by_name(text))
		spdk_uuid_set_null(&volume);
	return volume;
}

static int register_bdev(struct disk *disk, const struct block_info *info, char *cause)
{
	static char product[] = "Gyre disk";
	uint32_t block = disk->opts.block_size ?: spdk_max(info->block_size, SECTOR_BYTES);
	uint32_t extent = (uint32_t)spdk_min(info->max_extent / block, INT32_MAX);
	int error = check_fit(disk, block, info, cause);

	if (error)
		return error;
	disk->info = *info;
	disk->bdev = (struct spdk_bdev){
		.ctxt = disk,
		.name = disk->opts.name,
		.product_name = product,
		.uuid = choose_uuid(disk),
		.write_cache = 1,
		.blocklen = block,
		.blockcnt = info->size / block,
		.max_rw_size = info->max_transfer / block,
		.max_unmap = extent,
		.max_unmap_segments = 1,
		.max_write_zeroes = extent,
		.module = &module,
		.fn_table = &functions,
	};
	path_register_device(disk);
	error = spdk_bdev_register(&disk->bdev);
	if (error) {
		spdk_io_device_unregister(disk, NULL);
		return explain(cause, error, "cannot register a bdev named \"%s\": %s",
			       disk->opts.name, spdk_strerror(-error));
	}
	disk->opts.block_size = block;
	disk->opts.uuid = disk->bdev.uuid;
	disk->state = DISK_REGISTERED;
	return 0;
}

/* What every one of Gyre's targets that takes writes can do. */
static struct block_info assumed_info(const struct disk_opts *opts)
{
	return (struct block_info){
		.size = opts->num_blocks * opts->block_size,
		.features = BLOCK_CAN_ZERO,
		.block_size = SECTOR_BYTES,
		.max_transfer = BLOCK_TRANSFER_MAX,
		.max_extent = BLOCK_EXTENT_MAX,
	};
}

/* The first round of attempts decides, so that a wrong address is an error and not a wait. */
static int conclude_creation(struct disk *disk, const struct block_link *link, char *cause)
{
	struct block_info info;

	if (!link->error) {
		block_remote_info(disk->remote, &info);
		return register_bdev(disk, &info, cause);
	}
	if (!disk->opts.lazy)
		return explain(cause, link->error, "%s: %s", link->address, link->cause);
	SPDK_NOTICELOG("%s: waiting for %s: %s\n", disk->opts.name, disk->opts.address,
		       link->cause);
	if (disk->opts.num_blocks) {
		info = assumed_info(&disk->opts);
		return register_bdev(disk, &info, cause);
	}
	disk->state = DISK_WAITING;
	return 0;
}

static void end_creation(struct disk *disk, int error, const char *cause)
{
	disk->done(error, error ? cause : disk->opts.name, disk->done_arg);
	if (error)
		disk_close(disk);
}

static void follow_geometry(struct disk *disk)
{
	struct block_info info;
	char cause[CAUSE_MAX];

	block_remote_info(disk->remote, &info);
	if (disk->state == DISK_WAITING) {
		if (register_bdev(disk, &info, cause) != 0) {
			SPDK_ERRLOG("%s: %s; create it again\n", disk->opts.name, cause);
			disk_close(disk);
		}
	} else if (info.size / disk->bdev.blocklen > disk->bdev.blockcnt) {
		spdk_bdev_notify_blockcnt_change(&disk->bdev, info.size / disk->bdev.blocklen);
	} else if (!disk->logged_misfit && check_fit(disk, disk->bdev.blocklen, &info, cause)) {
		SPDK_ERRLOG("%s: I/O may fail: %s\n", disk->opts.name, cause);
		disk->logged_misfit = true;
	}
}

static void query_ended(int error, void *arg)
{
	struct disk *disk = arg;

	disk->next_query = gyre_now() + (error ? REQUERY_NS : QUERY_NS);
}

static void query_if_due(struct disk *disk)
{
	uint64_t now = gyre_now();

	if (now < disk->next_query)
		return;
	disk->next_query = UINT64_MAX;
	disk->query = (struct block_request){ .method = BLOCK_INFO,
					      .deadline = now + disk->opts.timeout_ms * GYRE_MSEC,
					      .done = query_ended,
					      .arg = disk };
	block_client_submit(disk->watcher, &disk->query);
}

/* Moves a disk on to the state that its watcher's link calls for. */
static void review(struct disk *disk)
{
	const struct block_link *link = block_client_link(disk->watcher);
	char cause[CAUSE_MAX];

	if (link->state == GYRE_CHANNEL_CONNECTING)
		return;
	if (disk->state == DISK_CONNECTING) {
		end_creation(disk, conclude_creation(disk, link, cause), cause);
		return;
	}
	/* Within one session a stale copy may be repaired, and a blank one may join the volume. */
	if (link->state == GYRE_CHANNEL_UP && link->error != -EPROTO)
		query_if_due(disk);
	if (!link->error)
		follow_geometry(disk);
}

static void review_all(void)
{
	struct disk *disk, *next;

	TAILQ_FOREACH_SAFE(disk, &disks, entry, next)
	review(disk);
}

static void log_line(const char *line, void *disk)
{
	SPDK_WARNLOG("%s: %s\n", ((struct disk *)disk)->opts.name, line);
}

static int create_remote(struct disk *disk, char *cause)
{
	const struct disk_opts *opts = &disk->opts;
	const struct certificate_opts *files = &opts->files;
	struct block_remote_opts remote = {
		.address = opts->address,
		.checksum = opts->checksum,
		.unchecked_tcp = opts->unchecked_tcp,
		.security.unsealed = opts->unsealed,
		.remedy = "create the bdev again",
		.log = { log_line, disk },
	};
	int error = 0;

	if (opts->key.key || files->certificate || files->private_key || files->authority ||
	    files->server_name)
		error = module_credentials_create(&opts->key, opts->key.key != NULL, files,
						  &remote.security.credentials, cause);
	if (error)
		return error;
	memcpy(&remote.known.volume, &opts->volume, sizeof(remote.known.volume));
	error = block_remote_create(&remote, &disk->remote);
	gyre_credentials_release(remote.security.credentials);
	return error ? explain(cause, error, "%s: %s", remote.address, spdk_strerror(-error)) : 0;
}

static int start_watching(struct disk *disk, char *cause)
{
	const struct block_client_opts client = { .depth = 1 };
	struct gyre_reactor *reactor;

	if (finishing)
		return explain(cause, -ESHUTDOWN, "the application is stopping");
	if (disk_find(disk->opts.name) || spdk_bdev_get_by_name(disk->opts.name))
		return explain(cause, -EEXIST, "a bdev named \"%s\" exists", disk->opts.name);

	int error = watch_start(review_all, &reactor);

	if (error)
		return explain(cause, error, "cannot start Gyre: %s; SPDK's log has the cause",
			       spdk_strerror(-error));
	error = create_remote(disk, cause);
	if (error)
		return error;
	error = block_client_open(disk->remote, reactor, &client, &disk->watcher);
	return error ? explain(cause, error, "%s", gyre_last_error()) : 0;
}

void disk_create(const struct disk_opts *opts, disk_done_fn done, void *arg)
{
	struct disk *disk = malloc(sizeof(*disk));
	char cause[CAUSE_MAX];

	if (!disk) {
		disk_opts_free(opts);
		done(-ENOMEM, "out of memory", arg);
		return;
	}
	*disk = (struct disk){ .opts = *opts, .done = done, .done_arg = arg, .references = 1 };

	int error = start_watching(disk, cause);

	if (error) {
		disk_free(disk);
		done(error, cause, arg);
	} else {
		TAILQ_INSERT_TAIL(&disks, disk, entry);
	}
}

static void abandon(struct disk *disk)
{
	if (disk->state == DISK_CONNECTING)
		end_creation(disk, -ECANCELED, "it was deleted before its target had answered");
	else
		disk_close(disk);
}

int disk_delete(const char *name, spdk_bdev_unregister_cb done, void *arg)
{
	struct disk *disk = disk_find(name);

	if (!disk || disk->state == DISK_REGISTERED)
		return spdk_bdev_unregister_by_name(name, &module, done, arg) ? -ENODEV : 0;
	abandon(disk);
	done(arg, 0);
	return 0;
}

static int module_init(void)
{
	finishing = false;
	return 0;
}

/* SPDK goes on to unregister those that have a bdev. */
static void module_fini_start(void)
{
	struct disk *disk, *next;

	finishing = true;
	TAILQ_FOREACH_SAFE(disk, &disks, entry, next)
	{
		if (disk->state != DISK_REGISTERED)
			abandon(disk);
	}
}

static void module_finished(int error, void *unused)
{
	spdk_bdev_module_fini_done();
}

static void module_fini(void)
{
	watch_stop(module_finished);
}

static int write_waiting(struct spdk_json_write_ctx *json)
{
	for (struct disk *disk = disk_next(NULL); disk; disk = disk_next(disk)) {
		if (disk->state == DISK_WAITING)
			write_step(disk, json);
	}
	return 0;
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
	.config_json = write_waiting,
	.get_ctx_size = io_size,
};

SPDK_BDEV_MODULE_REGISTER(gyre, &module)
