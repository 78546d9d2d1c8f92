/* SPDX-License-Identifier: BSD-3-Clause */

/* The JSON-RPC method gyre_get_reactors, which shows the reactor of each attached thread. */
#include <spdk/env.h>

#include "internal.h"
#include "json_rpc.h"

static void describe_thread(void *arg)
{
	struct spdk_json_write_ctx *json = ((struct answer *)arg)->json;
	struct gyre_reactor *reactor = gyre_spdk_reactor();
	struct gyre_reactor_stats stats;

	if (!reactor || gyre_reactor_stats(reactor, &stats, sizeof(stats)) != 0)
		return;
	spdk_json_write_object_begin(json);
	spdk_json_write_named_string(json, "thread", spdk_thread_get_name(spdk_get_thread()));
	spdk_json_write_named_uint64(json, "thread_id", spdk_thread_get_id(spdk_get_thread()));
	spdk_json_write_named_uint32(json, "lcore", spdk_env_get_current_core());
	spdk_json_write_named_string(json, "mode", gyre_mode_name(stats.mode));
	spdk_json_write_named_uint32(json, "links", stats.links);
	spdk_json_write_named_uint64(json, "turns", stats.turns);
	spdk_json_write_named_uint64(json, "sleeps", stats.sleeps);
	spdk_json_write_named_uint64(json, "busy_ns", stats.busy_ns);
	spdk_json_write_named_uint64(json, "direct_bytes", stats.direct_bytes);
	spdk_json_write_named_uint64(json, "exposed_bytes", stats.exposed_bytes);
	spdk_json_write_named_uint64(json, "conduit_bytes", stats.conduit_bytes);
	spdk_json_write_named_uint64(json, "framed_bytes", stats.framed_bytes);
	spdk_json_write_named_uint64(json, "copied_bytes", stats.copied_bytes);
	spdk_json_write_named_uint64(json, "damaged_frames", stats.damaged_frames);
	spdk_json_write_named_uint64(json, "rdma_links", stats.rdma_links);
	spdk_json_write_named_uint64(json, "relaxed_links", stats.relaxed_links);
	spdk_json_write_named_uint64(json, "thread_domain_links", stats.thread_domain_links);
	spdk_json_write_named_uint64(json, "windows_bound", stats.windows_bound);
	spdk_json_write_named_uint64(json, "remote_invalidations", stats.remote_invalidations);
	spdk_json_write_named_uint64(json, "local_invalidations", stats.local_invalidations);
	spdk_json_write_named_uint64(json, "invalidating_replies", stats.invalidating_replies);
	spdk_json_write_object_end(json);
}

static void get_reactors(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct answer *answer = takes_nothing(request, params) ? answer_begin_array(request) : NULL;

	if (answer)
		spdk_for_each_thread(describe_thread, answer, answer_end_array);
}
SPDK_RPC_REGISTER("gyre_get_reactors", get_reactors, SPDK_RPC_RUNTIME)
