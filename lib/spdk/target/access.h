/* SPDX-License-Identifier: BSD-3-Clause */

/* Who may use the target: its keys, and where it may listen without any. */
#pragma once

#include "../keyring.h"
#include "task.h"

/* The parameters of gyre_target_set_keys. */
struct access_opts {
	size_t key_count;
	struct keyring_key keys[KEYS_MAX];
	struct certificate_opts files;
	bool unsealed;
};

/*
 * On the application thread. It takes `opts` over, which is from calloc(), and whose unused keys
 * are zeros.
 */
void access_set(struct access_opts *opts, task_done_fn done, void *arg);
void access_opts_free(struct access_opts *opts);

/* For a task: fails, and says what to do, if the address needs a key and the target has none. */
int access_check_address(const char *address);

/* Before SPDK starts: lets every listener do without a key. */
void access_allow_no_key(void);

/* On the application thread: writes its step of a saved configuration; and forgets that. */
void access_write_config(struct spdk_json_write_ctx *json);
void access_fini(void);
