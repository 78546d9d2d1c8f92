/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The list of exports changes only on the application thread, while the task that asks for it
 * waits. So that thread and the task can both read it without a lock.
 */
#include "exports.h"

#include <spdk/init.h>
#include <spdk/log.h>
#include <spdk/string.h>

#include "../json_rpc.h"
#include "access.h"
#include "disk.h"
#include "server.h"

struct exported {
	struct export_opts opts;
	struct bdev_disk disk;
	struct block_target_opts target_opts;
	struct block_target *target;
	bool listed;       /* its target is open, and not being closed */
	_Atomic bool gone; /* its bdev is being removed */
	TAILQ_ENTRY(exported) entry;
};

struct listener {
	char bound[GYRE_ADDRESS_MAX];
	bool listening;
	bool no_key;
	bool unsaved; /* a saved configuration leaves it out */
	STAILQ_ENTRY(listener) entry;
	char asked[]; /* the address as it was given */
};

static TAILQ_HEAD(export_list, exported) exports = TAILQ_HEAD_INITIALIZER(exports);
static STAILQ_HEAD(, listener) listeners = STAILQ_HEAD_INITIALIZER(listeners);

/* On the application thread. */
static int export_free(void *arg)
{
	struct exported *exported = arg;

	bdev_disk_close(&exported->disk);
	free(exported->opts.bdev_name);
	free(exported->opts.name);
	free(exported->opts.state);
	free(exported);
	return 0;
}

/* The bdev may have grown while the target was being opened. */
static int enlist(void *arg)
{
	struct exported *exported = arg;

	TAILQ_INSERT_TAIL(&exports, exported, entry);
	exported->listed = true;
	block_target_resize(exported->target, bdev_disk_size(&exported->disk));
	return 0;
}

static int unlist(void *arg)
{
	struct exported *exported = arg;

	TAILQ_REMOVE(&exports, exported, entry);
	exported->listed = false;
	return 0;
}

static int export_close(struct exported *exported)
{
	task_call_app(unlist, exported);

	int error = block_target_close(exported->target);

	if (error)
		task_say("the export %s is removed, but its last writes may be lost: %s",
			 exported->opts.name, spdk_strerror(-error));
	task_call_app(export_free, exported);
	return error;
}

static int close_gone(void *unused)
{
	struct exported *exported, *next;
	int error = 0;

	TAILQ_FOREACH_SAFE(exported, &exports, entry, next)
	{
		if (exported->gone)
			error = export_close(exported) ?: error;
	}
	return error;
}

static void log_failure(int error, const char *cause, void *unused)
{
	if (error && error != -ESHUTDOWN)
		SPDK_WARNLOG("gyre_target: %s\n", cause);
}

static void on_bdev_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *arg)
{
	struct exported *exported = arg;

	if (type == SPDK_BDEV_EVENT_RESIZE && exported->listed)
		block_target_resize(exported->target, bdev_disk_size(&exported->disk));
	if (type != SPDK_BDEV_EVENT_REMOVE)
		return;
	SPDK_NOTICELOG("gyre_target: the export %s goes with its bdev\n", exported->opts.name);
	exported->gone = true;
	task_start(close_gone, NULL, NULL, log_failure, NULL);
	if (exported->opts.on_removed)
		exported->opts.on_removed();
}

static int open_bdev(void *arg)
{
	struct exported *exported = arg;
	const struct export_opts *opts = &exported->opts;
	int error = bdev_disk_open(&exported->disk, opts->bdev_name, opts->read_only, on_bdev_event,
				   exported, &exported->target_opts);
	const char *defect =
		error || opts->write_through ? NULL : bdev_disk_flush_defect(&exported->disk);

	if (defect)
		return task_fail(
			-ENOTSUP,
			"%s %s, so a power cut could lose writes that a client has flushed; "
			"if nothing beneath it has a volatile write cache, give "
			"write_through (--write-through)",
			opts->bdev_name, defect);
	return error;
}

/* The last line before block_target_open() fails is its cause. */
static void log_line(const char *line, void *unused)
{
	SPDK_WARNLOG("gyre_target: %s\n", line);
	if (task_is_current())
		task_say("%s", line);
}

static int export_open(void *arg)
{
	struct exported *exported = arg;
	const struct export_opts *opts = &exported->opts;
	struct block_server *server;

	exported->target_opts = (struct block_target_opts){
		.name = opts->name,
		.is_default = opts->is_default,
		.label = opts->bdev_name,
		.record = opts->state,
		.log = { log_line, NULL },
	};
	memcpy(&exported->target_opts.id, &opts->volume, sizeof(exported->target_opts.id));

	int error = task_call_app(open_bdev, exported) ?: server_get(&server);

	if (!error)
		error = block_target_open(server, &exported->target_opts, &exported->target);
	if (error)
		return error;
	task_say("%s", opts->name);
	return task_call_app(enlist, exported);
}

static void free_unless_listed(void *exported)
{
	if (!((struct exported *)exported)->listed)
		export_free(exported);
}

void exports_add(const struct export_opts *opts, task_done_fn done, void *arg)
{
	struct exported *exported = calloc(1, sizeof(*exported));

	if (exported) {
		exported->opts = *opts;
		exported->opts.bdev_name = strdup(opts->bdev_name);
		exported->opts.name = strdup(opts->name ?: opts->bdev_name);
		exported->opts.state = opts->state ? strdup(opts->state) : NULL;
		if (exported->opts.bdev_name && exported->opts.name &&
		    (exported->opts.state || !opts->state)) {
			task_start(export_open, free_unless_listed, exported, done, arg);
			return;
		}
		export_free(exported);
	}
	done(-ENOMEM, "out of memory", arg);
}

static int close_named(void *name)
{
	struct exported *exported;

	if (!name)
		return task_fail(-ENOMEM, "out of memory");
	TAILQ_FOREACH(exported, &exports, entry) {
		if (strcmp(exported->opts.name, name) == 0)
			return export_close(exported);
	}
	return task_fail(-ENODEV, "no export is named \"%s\"", (const char *)name);
}

void exports_remove(const char *name, task_done_fn done, void *arg)
{
	task_start(close_named, free, strdup(name), done, arg);
}

static int start_listening(void *arg)
{
	struct listener *listener = arg;
	struct block_server *server;
	int error = listener->no_key ? 0 : access_check_address(listener->asked);

	if (!error)
		error = server_get(&server);
	if (error)
		return error;
	error = gyre_server_listen(block_server_transport(server), listener->asked,
				   listener->bound);
	listener->listening = !error;
	task_say("%s", error ? gyre_last_error() : listener->bound);
	return error;
}

static void keep_or_free_listener(void *arg)
{
	struct listener *listener = arg;

	if (listener->listening)
		STAILQ_INSERT_TAIL(&listeners, listener, entry);
	else
		free(listener);
}

void exports_listen(const struct listener_opts *opts, task_done_fn done, void *arg)
{
	size_t size = strlen(opts->address) + 1;
	struct listener *listener = calloc(1, sizeof(*listener) + size);

	if (!listener) {
		done(-ENOMEM, "out of memory", arg);
		return;
	}
	memcpy(listener->asked, opts->address, size);
	listener->no_key = opts->no_key;
	listener->unsaved = opts->unsaved;
	task_start(start_listening, keep_or_free_listener, listener, done, arg);
}

static int vouch(void *unused)
{
	struct block_server *server;
	int error = server_get(&server);

	if (!error)
		gyre_server_vouch(block_server_transport(server));
	return error;
}

void exports_vouch(task_done_fn done, void *arg)
{
	task_start(vouch, NULL, NULL, done, arg);
}

static void write_opts(const struct export_opts *opts, struct spdk_json_write_ctx *json)
{
	spdk_json_write_named_string(json, "name", opts->name);
	spdk_json_write_named_string(json, "bdev_name", opts->bdev_name);
	spdk_json_write_named_bool(json, "is_default", opts->is_default);
	spdk_json_write_named_bool(json, "read_only", opts->read_only);
	spdk_json_write_named_bool(json, "write_through", opts->write_through);
	if (opts->state)
		spdk_json_write_named_string(json, "state", opts->state);
}

void exports_describe(struct spdk_json_write_ctx *json)
{
	struct exported *exported;

	spdk_json_write_array_begin(json);
	TAILQ_FOREACH(exported, &exports, entry) {
		struct block_info info = block_target_info(exported->target);

		spdk_json_write_object_begin(json);
		write_opts(&exported->opts, json);
		spdk_json_write_named_string(json, "volume", block_id_format(&info.volume).text);
		spdk_json_write_named_uint64(json, "size", info.size);
		spdk_json_write_named_bool(json, "stale", info.features & BLOCK_STALE);
		spdk_json_write_object_end(json);
	}
	spdk_json_write_array_end(json);
}

void exports_describe_listeners(struct spdk_json_write_ctx *json)
{
	struct listener *listener;

	spdk_json_write_array_begin(json);
	STAILQ_FOREACH(listener, &listeners, entry)
		spdk_json_write_string(json, listener->bound);
	spdk_json_write_array_end(json);
}

struct visit {
	struct spdk_json_write_ctx *json;
	const char *name; /* of the export */
};

static void describe_client(const struct gyre_session *session, void *arg)
{
	const struct visit *visit = arg;
	struct spdk_json_write_ctx *json = visit->json;

	spdk_json_write_object_begin(json);
	spdk_json_write_named_string(json, "export", visit->name);
	spdk_json_write_named_string(json, "peer", gyre_session_peer(session));
	if (gyre_session_identity(session))
		spdk_json_write_named_string(json, "identity", gyre_session_identity(session));
	spdk_json_write_named_string(json, "thread", spdk_thread_get_name(spdk_get_thread()));
	spdk_json_write_object_end(json);
}

static int describe_clients(void *json)
{
	struct exported *exported;

	TAILQ_FOREACH(exported, &exports, entry)
		block_target_visit(exported->target, describe_client,
				   &(struct visit){ json, exported->opts.name });
	return 0;
}

void exports_describe_clients(struct spdk_json_write_ctx *json, task_done_fn done, void *arg)
{
	task_start(describe_clients, NULL, json, done, arg);
}

/* The exports come first, so that no client of a restarted target is told that its own is gone. */
static void write_config(struct spdk_json_write_ctx *json)
{
	struct exported *exported;
	struct listener *listener;

	spdk_json_write_array_begin(json);
	access_write_config(json);
	TAILQ_FOREACH(exported, &exports, entry) {
		if (exported->opts.unsaved || exported->gone)
			continue;
		config_step_begin(json, "gyre_target_add_export");
		write_opts(&exported->opts, json);
		/* A record keeps the id, and a primary may have changed it since. */
		if (!spdk_uuid_is_null(&exported->opts.volume) && !exported->opts.state)
			spdk_json_write_named_uuid(json, "volume", &exported->opts.volume);
		config_step_end(json);
	}
	STAILQ_FOREACH(listener, &listeners, entry) {
		if (listener->unsaved)
			continue;
		config_step_begin(json, "gyre_target_add_listener");
		spdk_json_write_named_string(json, "address", listener->bound);
		if (listener->no_key)
			spdk_json_write_named_bool(json, "no_key", true);
		config_step_end(json);
	}
	spdk_json_write_array_end(json);
}

static int unlist_all(void *closing)
{
	struct exported *exported;

	while ((exported = TAILQ_FIRST(&exports))) {
		unlist(exported);
		TAILQ_INSERT_TAIL((struct export_list *)closing, exported, entry);
	}
	return 0;
}

/* The server goes first, so that clients wait for a successor and are not refused. */
static int stop(void *unused)
{
	struct export_list closing = TAILQ_HEAD_INITIALIZER(closing);
	struct exported *exported, *next;

	task_call_app(unlist_all, &closing);

	int error = server_stop();

	TAILQ_FOREACH_SAFE(exported, &closing, entry, next)
	task_call_app(export_free, exported);
	return error;
}

static void stopped(int error, const char *cause, void *unused)
{
	struct listener *listener;

	log_failure(error, cause, NULL);
	while ((listener = STAILQ_FIRST(&listeners))) {
		STAILQ_REMOVE_HEAD(&listeners, entry);
		free(listener);
	}
	access_fini();
	spdk_subsystem_fini_next();
}

static void subsystem_init(void)
{
	task_allow();
	spdk_subsystem_init_next(0);
}

static void subsystem_fini(void)
{
	task_start_last(stop, stopped);
}

static struct spdk_subsystem subsystem = {
	.name = "gyre_target",
	.init = subsystem_init,
	.fini = subsystem_fini,
	.write_config_json = write_config,
};

SPDK_SUBSYSTEM_REGISTER(subsystem)
SPDK_SUBSYSTEM_DEPEND(gyre_target, bdev)
