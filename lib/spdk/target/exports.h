/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The target module: the subsystem gyre_target, which exports bdevs by name at a set of addresses.
 * These functions are called on SPDK's application thread, and copy their strings.
 */
#pragma once

#include <spdk/json.h>
#include <spdk/uuid.h>

#include "task.h"

/* The parameters of gyre_target_add_export, and then those that only gyre-block-spdk sets. */
struct export_opts {
	char *bdev_name;
	char *name;              /* NULL: the bdev's */
	char *state;             /* the path of its record, or NULL */
	struct spdk_uuid volume; /* if not null, it is served as this volume */
	bool is_default;
	bool read_only;
	bool write_through; /* nothing beneath the bdev has a volatile cache */

	bool unsaved;             /* a saved configuration leaves it out */
	void (*on_removed)(void); /* its bdev is being removed */
};

/* `done` gets the export's name. */
void exports_add(const struct export_opts *opts, task_done_fn done, void *arg);
void exports_remove(const char *name, task_done_fn done, void *arg);

/* The parameters of gyre_target_add_listener, and then one that only gyre-block-spdk sets. */
struct listener_opts {
	char *address;
	bool no_key; /* it may lie beyond this host although the target has no key */

	bool unsaved; /* a saved configuration leaves it out */
};

/* `done` gets the address as it is bound. */
void exports_listen(const struct listener_opts *opts, task_done_fn done, void *arg);

/* As gyre_server_vouch(). */
void exports_vouch(task_done_fn done, void *arg);

/* Each writes an array. */
void exports_describe(struct spdk_json_write_ctx *json);
void exports_describe_listeners(struct spdk_json_write_ctx *json);

/* Writes an object for each session. `json` is lent until `done`. */
void exports_describe_clients(struct spdk_json_write_ctx *json, task_done_fn done, void *arg);
