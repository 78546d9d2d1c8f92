/* SPDX-License-Identifier: BSD-3-Clause */

/* What the JSON-RPC methods of the modules share. */
#pragma once

#include <spdk/rpc.h>
#include <spdk/util.h>

/* An entry of a decoder's table, for the member of that name. */
#define PARAMETER(type, member, kind, is_optional)                                                 \
	{                                                                                          \
		.name = #member, .offset = offsetof(type, member),                                 \
		.decode_func = spdk_json_decode_##kind, .optional = (is_optional)                  \
	}

/* Answers a request with true, or with the error and its cause. */
static inline void answer_verdict(int error, const char *cause, void *request)
{
	if (error)
		spdk_jsonrpc_send_error_response(request, error, cause);
	else
		spdk_jsonrpc_send_bool_response(request, true);
}

/* Answers a request with its error, or else with `text` as the result. */
static inline void answer_text(int error, const char *text, void *request)
{
	if (error) {
		answer_verdict(error, text, request);
		return;
	}

	struct spdk_json_write_ctx *json = spdk_jsonrpc_begin_result(request);

	spdk_json_write_string(json, text);
	spdk_jsonrpc_end_result(request, json);
}

/* A result that is an array, and that several threads write in turn. */
struct answer {
	struct spdk_jsonrpc_request *request;
	struct spdk_json_write_ctx *json;
};

/* Returns NULL if it has answered the request with an error. */
static inline struct answer *answer_begin_array(struct spdk_jsonrpc_request *request)
{
	struct answer *answer = malloc(sizeof(*answer));

	if (!answer) {
		answer_verdict(-ENOMEM, "out of memory", request);
		return NULL;
	}
	*answer = (struct answer){ request, spdk_jsonrpc_begin_result(request) };
	spdk_json_write_array_begin(answer->json);
	return answer;
}

/* Sends the answer, and frees it. */
static inline void answer_end_array(void *arg)
{
	struct answer *answer = arg;

	spdk_json_write_array_end(answer->json);
	spdk_jsonrpc_end_result(answer->request, answer->json);
	free(answer);
}

/* Returns false if the method was given parameters, and has then answered the request. */
static inline bool takes_nothing(struct spdk_jsonrpc_request *request,
				 const struct spdk_json_val *params)
{
	if (params)
		answer_verdict(-EINVAL, "it takes no parameters", request);
	return !params;
}

/*
 * For a method whose only parameter is a string. `*value` is the caller's to free, and stays NULL
 * if an optional one is left out. Returns false if it has answered the request with an error.
 */
static inline bool takes_string(struct spdk_jsonrpc_request *request,
				const struct spdk_json_val *params, const char *name, bool optional,
				char **value)
{
	const struct spdk_json_object_decoder only = { name, 0, spdk_json_decode_string, optional };

	*value = NULL;
	if ((!params && optional) || spdk_json_decode_object(params, &only, 1, value) == 0)
		return true;
	free(*value);
	spdk_jsonrpc_send_error_response_fmt(request, -EINVAL, "it takes the string %s", name);
	return false;
}

/* Around the parameters of one step of a saved configuration. */
static inline void config_step_begin(struct spdk_json_write_ctx *json, const char *method)
{
	spdk_json_write_object_begin(json);
	spdk_json_write_named_string(json, "method", method);
	spdk_json_write_named_object_begin(json, "params");
}

static inline void config_step_end(struct spdk_json_write_ctx *json)
{
	spdk_json_write_object_end(json);
	spdk_json_write_object_end(json);
}
