/* SPDX-License-Identifier: BSD-3-Clause */

/* The JSON-RPC method gyre_set_options, and the subsystem that saves what it was given. */
#include <spdk/init.h>

#include "internal.h"
#include "json_rpc.h"

#define POOL_BYTES_MIN (UINT64_C(2) << 20)
#define POOL_BYTES_MAX (UINT64_C(1) << 40)

/* Set only before SPDK's subsystems start. 0 leaves Gyre's default. */
static uint64_t pool_bytes;

void options_apply(struct gyre_opts *opts)
{
	opts->pool_bytes = pool_bytes ?: opts->pool_bytes;
}

static void set_options(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	static const struct spdk_json_object_decoder only = { "pool_bytes", 0,
							      spdk_json_decode_uint64, false };
	uint64_t bytes;
	bool valid = spdk_json_decode_object(params, &only, 1, &bytes) == 0 &&
		     bytes >= POOL_BYTES_MIN && bytes <= POOL_BYTES_MAX;

	if (valid)
		pool_bytes = bytes;
	answer_verdict(valid ? 0 : -EINVAL, "it takes the number pool_bytes, from 2 MiB to 1 TiB",
		       request);
}
SPDK_RPC_REGISTER("gyre_set_options", set_options, SPDK_RPC_STARTUP)

static void write_config(struct spdk_json_write_ctx *json)
{
	spdk_json_write_array_begin(json);
	if (pool_bytes) {
		config_step_begin(json, "gyre_set_options");
		spdk_json_write_named_uint64(json, "pool_bytes", pool_bytes);
		config_step_end(json);
	}
	spdk_json_write_array_end(json);
}

/* A host that runs spdk_threads by itself need not have SPDK's subsystems. */
#pragma weak spdk_add_subsystem

__attribute__((constructor)) static void add_subsystem(void)
{
	static struct spdk_subsystem subsystem = { .name = "gyre",
						   .write_config_json = write_config };

	if (spdk_add_subsystem)
		spdk_add_subsystem(&subsystem);
}
