/* SPDX-License-Identifier: BSD-3-Clause */

/* What the files of the SPDK adapter share. The adapter uses Gyre's public API alone. */
#pragma once

#include <spdk/log.h>
#include <spdk/thread.h>

#include <gyre/spdk.h>

/* Logs a cause and yields `error`. */
#define refuse(error, format, ...) (SPDK_ERRLOG("gyre: " format "\n", ##__VA_ARGS__), (error))

/* A gyre_done_fn, and the spdk_thread that is to run it. */
struct completion;

/* For the calling thread. NULL: no memory. */
struct completion *completion_new(gyre_done_fn done, void *arg);

/* Sends it from any thread, and frees it. */
void completion_send(struct completion *completion, int error);

/* Keeps the runtime from stopping while a reactor exists, and gives the options for that one. */
int runtime_enter(struct gyre **gyre, struct gyre_reactor_opts *opts);
void runtime_leave(void);

/* Changes the defaults to what gyre_set_options has set. */
void options_apply(struct gyre_opts *opts);

/* SPDK's memory, as one runtime knows it. */
struct memory {
	struct gyre *gyre;
	struct iovec pool;
	struct spdk_mem_map *map;
};

/* Registers all of it but the pool, now and as it comes and goes. */
int memory_follow(struct memory *memory);
void memory_forget(struct memory *memory);
