/* SPDX-License-Identifier: BSD-3-Clause */

/* The JSON-RPC methods of the target module. */
#include "../json_rpc.h"
#include "access.h"
#include "exports.h"

static void add_export(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	static const struct spdk_json_object_decoder parameters[] = {
		PARAMETER(struct export_opts, bdev_name, string, false),
		PARAMETER(struct export_opts, name, string, true),
		PARAMETER(struct export_opts, state, string, true),
		PARAMETER(struct export_opts, volume, uuid, true),
		PARAMETER(struct export_opts, is_default, bool, true),
		PARAMETER(struct export_opts, read_only, bool, true),
		PARAMETER(struct export_opts, write_through, bool, true),
	};
	struct export_opts opts = { 0 };

	if (spdk_json_decode_object(params, parameters, SPDK_COUNTOF(parameters), &opts) == 0)
		exports_add(&opts, answer_text, request);
	else
		answer_verdict(-EINVAL,
			       "it takes the string bdev_name, and optionally the strings name and "
			       "state, the UUID volume, and the booleans is_default, read_only and "
			       "write_through",
			       request);
	free(opts.bdev_name);
	free(opts.name);
	free(opts.state);
}
SPDK_RPC_REGISTER("gyre_target_add_export", add_export, SPDK_RPC_RUNTIME)

static void remove_export(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	char *name;

	if (!takes_string(request, params, "name", false, &name))
		return;
	exports_remove(name, answer_verdict, request);
	free(name);
}
SPDK_RPC_REGISTER("gyre_target_remove_export", remove_export, SPDK_RPC_RUNTIME)

static void add_listener(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	static const struct spdk_json_object_decoder parameters[] = {
		PARAMETER(struct listener_opts, address, string, false),
		PARAMETER(struct listener_opts, no_key, bool, true),
	};
	struct listener_opts opts = { 0 };

	if (spdk_json_decode_object(params, parameters, SPDK_COUNTOF(parameters), &opts) == 0)
		exports_listen(&opts, answer_text, request);
	else
		answer_verdict(-EINVAL,
			       "it takes the string address, and optionally the boolean no_key",
			       request);
	free(opts.address);
}
SPDK_RPC_REGISTER("gyre_target_add_listener", add_listener, SPDK_RPC_RUNTIME)

static int decode_key(const struct spdk_json_val *value, void *key)
{
	static const struct spdk_json_object_decoder members[] = {
		PARAMETER(struct keyring_key, key, string, false),
		PARAMETER(struct keyring_key, identity, string, true),
	};

	return spdk_json_decode_object(value, members, SPDK_COUNTOF(members), key);
}

static int decode_keys(const struct spdk_json_val *value, void *arg)
{
	struct access_opts *opts = arg;

	return spdk_json_decode_array(value, decode_key, opts->keys, KEYS_MAX, &opts->key_count,
				      sizeof(*opts->keys));
}

static void set_keys(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	static const struct spdk_json_object_decoder parameters[] = {
		{ "keys", 0, decode_keys, true },
		CERTIFICATE_PARAMETERS(struct access_opts),
		PARAMETER(struct access_opts, unsealed, bool, true),
	};
	struct access_opts *opts = calloc(1, sizeof(*opts));

	if (!opts) {
		answer_verdict(-ENOMEM, "out of memory", request);
	} else if (spdk_json_decode_object(params, parameters, SPDK_COUNTOF(parameters), opts)) {
		answer_verdict(-EINVAL,
			       "it takes keys, an array of objects with the strings key and "
			       "optionally identity; or the strings certificate, private_key and "
			       "authority; and optionally the boolean unsealed",
			       request);
		access_opts_free(opts);
	} else {
		access_set(opts, answer_verdict, request);
	}
}
SPDK_RPC_REGISTER("gyre_target_set_keys", set_keys, SPDK_RPC_RUNTIME)

static void vouch(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	if (takes_nothing(request, params))
		exports_vouch(answer_verdict, request);
}
SPDK_RPC_REGISTER("gyre_target_vouch", vouch, SPDK_RPC_RUNTIME)

static void answer_with(struct spdk_jsonrpc_request *request,
			void (*describe)(struct spdk_json_write_ctx *json))
{
	struct spdk_json_write_ctx *json = spdk_jsonrpc_begin_result(request);

	describe(json);
	spdk_jsonrpc_end_result(request, json);
}

static void get_exports(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	if (takes_nothing(request, params))
		answer_with(request, exports_describe);
}
SPDK_RPC_REGISTER("gyre_target_get_exports", get_exports, SPDK_RPC_RUNTIME)

static void get_listeners(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	if (takes_nothing(request, params))
		answer_with(request, exports_describe_listeners);
}
SPDK_RPC_REGISTER("gyre_target_get_listeners", get_listeners, SPDK_RPC_RUNTIME)

static void clients_described(int error, const char *cause, void *arg)
{
	struct answer *answer = arg;

	if (error) {
		answer_verdict(error, cause, answer->request);
		free(answer);
	} else {
		answer_end_array(answer);
	}
}

static void get_clients(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct answer *answer = takes_nothing(request, params) ? answer_begin_array(request) : NULL;

	if (answer)
		exports_describe_clients(answer->json, clients_described, answer);
}
SPDK_RPC_REGISTER("gyre_target_get_clients", get_clients, SPDK_RPC_RUNTIME)
