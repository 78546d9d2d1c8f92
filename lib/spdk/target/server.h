/* SPDX-License-Identifier: BSD-3-Clause */

/* The process's one block server, and its spdk_threads: one for each core. For tasks only. */
#pragma once

#include "block/target.h"

/* Gives the server, which the first call starts. */
int server_get(struct block_server **server);

/*
 * Sets the credentials of the server, now or when it starts. It may also be called before SPDK
 * starts. -EBUSY: the server runs, and `unsealed` would change.
 */
int server_secure(const struct block_security *security);
bool server_has_credentials(void);

/* If it has been started: lets the requests finish, closes its targets, and ends its threads. */
int server_stop(void);
