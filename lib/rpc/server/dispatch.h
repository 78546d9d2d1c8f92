/* SPDX-License-Identifier: BSD-3-Clause */

/* Running a request's handler. */
#pragma once

#include "env/clock.h"
#include "rpc/server/server.h"

/* `now` is a fresh reading of the clock, and has been found to lie before the call's deadline. */
static ALWAYS_INLINE void dispatch_handler(struct server_slot *slot, struct request *request,
					   uint64_t now)
{
	struct shard *shard = request->shard;

	request_move(request, REQUEST_RUNNING);
	slot->ran = true;
	request->started = now;
	request->stats->calls++;

	/* A reply may free the request, but no other call can have its struct before we return. */
	shard->in_handler = request;
	request->method->handler(handle_of(request->handle), request->method->arg);
	shard->in_handler = NULL;

	uint64_t took = time_between(request->started, shard->reactor->now = clock_now());

	/* request_is_held() covers REQUEST_RUNNING, but the test for that alone is cheaper. */
	if (request->state != REQUEST_RUNNING && !request_is_held(request))
		request_note_latency(request, took);
	if (unlikely(took > shard->server->config.opts.slow_handler_ns))
		shard_report_slow_handler(shard, request, took);
}
