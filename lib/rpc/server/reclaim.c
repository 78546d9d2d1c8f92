/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Taking room back from stalled sessions. A call that may start over does so when its client is
 * back, and a reply without a payload moves into its slot. Only what is left then fails.
 */
#include "env/log.h"
#include "rpc/server/server.h"

static bool is_awaited(const struct pool *pool, struct need need)
{
	return need.count > 0 && (pool_is_awaited(pool, BUFFER_SMALL) ||
				  (need.tier == TIER_LARGE && pool_is_awaited(pool, BUFFER_LARGE)));
}

static bool is_wanted(const struct request *request)
{
	const struct shard *shard = request->shard;
	const struct pool *pool = &shard->reactor->gyre->pool;
	struct need need = request->buffers.need;

	return shard->admission.classes[need.class_id].short_of_requests ||
	       is_awaited(pool, need) || request_has_wanted_memory(request) ||
	       (request->room.charged && is_awaited(pool, request->room.wanted));
}

static void keep_in_slot(struct request *request)
{
	struct server_slot *slot = request->slot;
	bool unsent = request->state == REQUEST_REPLYING && request->history.on_link;

	slot->answer.status = request->reply.status;
	slot->answer.args_len = (uint16_t)request->reply.args_len;
	copy_bytes(slot->answer.args, request->reply_args, request->reply.args_len);
	request_end(request, 0);
	slot->state = SERVER_SLOT_ANSWERED;
	if (unsent)
		server_slot_send_later(slot, MSG_REPLY);
}

static bool may_start_over(const struct request *request)
{
	return state_in(request->state, REQUEST_RESERVED, REQUEST_RECEIVING) ||
	       (request->state == REQUEST_REPLYING && request_may_rerun(request));
}

static bool fits_slot(const struct request *request)
{
	return state_in(request->state, REQUEST_REPLYING, REQUEST_KEPT) &&
	       request->reply.payload.length == 0 && request->reply.args_len <= SLOT_ARGS_MAX &&
	       !(request->traits.extras & EXTRAS_ON_WIRE);
}

static bool has_failed(const struct request *request)
{
	return request->state == REQUEST_ENDING || request->history.error;
}

/* Returns whether it has done anything. */
static bool take_back(struct request *request)
{
	struct link *link = request->session->link;
	/* Only the end of its link frees memory that the link is sending, or stops an upload. */
	bool cuts =
		link && link_is_open(link) &&
		(request->transfer.hold.count > 0 || request->transfer.state == TRANSFER_WANTED);

	if (cuts)
		link_fail(link, -ENOBUFS, "the client takes no data, and others need its room");
	if (has_failed(request))
		return cuts;
	if (log_due(&request->shard->watch.logged_at, request->shard->reactor->now))
		log_line(GYRE_LOG_NOTICE,
			 "%s: it does not answer, and loses room that others wait for",
			 session_label(request->session).text);
	request->shard->stats.reclaimed++;
	if (may_start_over(request))
		request_start_over(request);
	else if (fits_slot(request))
		keep_in_slot(request);
	else
		request_cancel(request, request_is_held(request) ? -ETIMEDOUT : -ENOBUFS);
	return true;
}

/* Takes up to `most` requests: those whose calls lose nothing by it, or the others. */
static uint32_t sweep(struct shard *shard, bool harmless, uint32_t most)
{
	uint32_t taken = 0;

	for_each_request(request, &shard->admission) {
		if (taken < most &&
		    !state_in(request->state, REQUEST_FREE, REQUEST_RUNNING, REQUEST_BUFFER_HELD) &&
		    request->session->share.ration.pace == PACE_STALLED && is_wanted(request) &&
		    harmless ==
			    (has_failed(request) || may_start_over(request) || fits_slot(request)))
			taken += take_back(request);
	}
	return taken;
}

/* Only the next tick shows whether that was enough. So it fails one call, then two, then four. */
void reclaim_room(struct shard *shard, bool may_fail)
{
	uint32_t *failed = &shard->watch.failed;

	if (sweep(shard, true, UINT32_MAX) == 0)
		*failed = may_fail ? sweep(shard, false, MAX(2 * *failed, 1)) : 0;
}
