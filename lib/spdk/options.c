/* SPDX-License-Identifier: BSD-3-Clause */

/* The JSON-RPC method gyre_set_options, and the subsystem that saves what it was given. */
#include <spdk/init.h>
#include <spdk/util.h>

#include "internal.h"
#include "json_rpc.h"

#define POOL_BYTES_MIN (UINT64_C(2) << 20)
#define POOL_BYTES_MAX (UINT64_C(1) << 40)

struct options {
	uint64_t pool_bytes; /* 0 leaves Gyre's default */
	bool strict_ordering;
};

/* Set only before SPDK's subsystems start. */
static struct options options;

void options_apply(struct gyre_opts *opts)
{
	opts->pool_bytes = options.pool_bytes ?: opts->pool_bytes;
	opts->relaxed_ordering = !options.strict_ordering;
}

static int decode_pool_bytes(const struct spdk_json_val *value, void *out)
{
	const uint64_t *bytes = out;

	if (spdk_json_decode_uint64(value, out) != 0)
		return -1;
	return *bytes >= POOL_BYTES_MIN && *bytes <= POOL_BYTES_MAX ? 0 : -1;
}

static void set_options(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	static const struct spdk_json_object_decoder decoders[] = {
		{ "pool_bytes", offsetof(struct options, pool_bytes), decode_pool_bytes, true },
		{ "strict_ordering", offsetof(struct options, strict_ordering),
		  spdk_json_decode_bool, true },
	};
	struct options given = options;
	bool valid = spdk_json_decode_object(params, decoders, SPDK_COUNTOF(decoders), &given) == 0;

	if (valid)
		options = given;
	answer_verdict(valid ? 0 : -EINVAL,
		       "it takes the number pool_bytes, from 2 MiB to 1 TiB, and the boolean "
		       "strict_ordering",
		       request);
}
SPDK_RPC_REGISTER("gyre_set_options", set_options, SPDK_RPC_STARTUP)

static void write_config(struct spdk_json_write_ctx *json)
{
	spdk_json_write_array_begin(json);
	if (options.pool_bytes || options.strict_ordering) {
		config_step_begin(json, "gyre_set_options");
		if (options.pool_bytes)
			spdk_json_write_named_uint64(json, "pool_bytes", options.pool_bytes);
		if (options.strict_ordering)
			spdk_json_write_named_bool(json, "strict_ordering", true);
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
