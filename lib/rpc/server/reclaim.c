/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Taking room back from stalled sessions. A call that may start over does so when its client is
 * back, and a reply without a payload moves into its slot. Only what is left then fails.
 */
#include "env/log.h"
#include "rpc/server/server.h"

static bool is_wanted(const struct request *request)
{
	const struct shard *shard = request->shard;
	const struct pool *pool = &shard->reactor->gyre->pool;
	struct need need = request->buffers.need;

	if (shard->admission.classes[need.class_id].short_of_requests)
		return true;
	return need.count > 0 && (pool_is_awaited(pool, BUFFER_SMALL) ||
				  (need.tier == TIER_LARGE && pool_is_awaited(pool, BUFFER_LARGE)));
}

static void start_over(struct request *request)
{
	struct server_slot *slot = request->slot;
	bool expects_answer = request->history.on_link;

	request_forget(request);
	if (expects_answer)
		server_slot_send_later(slot, MSG_INVITE);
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

static void take_back(struct request *request)
{
	bool answered = state_in(request->state, REQUEST_REPLYING, REQUEST_KEPT);

	request->shard->stats.reclaimed++;
	if (request->state == REQUEST_FETCHING)
		request_cancel(request, -ETIMEDOUT);
	else if (!answered || request_may_rerun(request))
		start_over(request);
	else if (request->reply.payload.length == 0 && request->reply.args_len <= SLOT_ARGS_MAX)
		keep_in_slot(request);
	else
		request_end(request, -ENOBUFS);
}

void reclaim_room(struct shard *shard)
{
	for_each_request(request, &shard->admission) {
		if (state_in(request->state, REQUEST_FREE, REQUEST_RUNNING))
			continue;

		struct gyre_session *session = request->session;

		if (session->share.ration.pace != PACE_STALLED || !is_wanted(request))
			continue;
		if (log_due(&shard->watch.logged_at, shard->reactor->now))
			log_line(GYRE_LOG_NOTICE,
				 "%s: it does not answer, and loses the room that others wait for",
				 session->links.peer);
		/* Only the end of the link frees what that holds, or stops DATA that is on its way.
		 */
		if (session->link && (request->transfer.hold.count > 0 ||
				      request->transfer.state == TRANSFER_WANTED))
			link_fail(session->link, -ENOBUFS,
				  "the client takes no data, and others need its room");
		if (request->state != REQUEST_ENDING && !request->history.error)
			take_back(request);
	}
}
