/* SPDX-License-Identifier: BSD-3-Clause */

/* What a server shows of itself through <gyre/stats.h>. */
#include "rpc/stats.h"

#include "env/clock.h"
#include "env/sized.h"
#include "rpc/server/server.h"

struct shard *component_shard(struct component *component)
{
	return component->type == &shard_type ? container_of(component, struct shard, component)
					      : NULL;
}

int gyre_reactor_servers(struct gyre_reactor *reactor,
			 void (*fn)(struct gyre_server *server, void *arg), void *arg)
{
	int error = reactor_check(reactor);
	struct component *component;

	if (error)
		return error;
	LIST_FOREACH(component, &reactor->components, entry) {
		if (component_shard(component))
			fn(component_shard(component)->server, arg);
	}
	return 0;
}

static int own_shard(struct gyre_server *server, struct gyre_reactor *reactor, struct shard **shard)
{
	int error = reactor_check(reactor);

	if (error)
		return error;
	*shard = reactor->gyre == server->config.gyre
			 ? server->shared.by_reactor[reactor->fixed.index]
			 : NULL;
	return *shard ? 0 : fail(-ENOENT, "the reactor runs no shard of this server");
}

int gyre_shard_stats(struct gyre_server *server, struct gyre_reactor *reactor,
		     struct gyre_shard_stats *stats, size_t size)
{
	struct shard *shard;
	int error = own_shard(server, reactor, &shard);

	if (error)
		return error;

	struct gyre_shard_stats now = shard->stats;

	now.waiting = shard->admission.waiting;
	now.streams = shard->streams.count;
	now.stream_bytes = (uint64_t)shard->streams.store.in_use * HEAD_MAX;
	for_each_request(request, &shard->admission) {
		if (request->state == REQUEST_FREE)
			continue;
		now.requests++;
		now.held += request_is_held(request);
		now.kept += request->state == REQUEST_KEPT;
		now.held_bytes += buffers_pool_bytes(request->buffers.need, &reactor->gyre->pool);
		if (request->room.charged)
			now.held_bytes +=
				buffers_pool_bytes(request->room.wanted, &reactor->gyre->pool);
	}
	sized_export(stats, size, &now, sizeof(now));
	return 0;
}

int gyre_method_stats(struct gyre_server *server, struct gyre_reactor *reactor, uint32_t method,
		      struct gyre_method_stats *stats, size_t size)
{
	struct shard *shard;
	int error = own_shard(server, reactor, &shard);

	if (error)
		return error;
	if (method >= GYRE_METHODS || !server->config.by_number[method])
		return fail(-ENOENT, "the server has no method %u", method);
	sized_export(stats, size, &shard->method_stats[server->config.by_number[method]->index],
		     sizeof(struct gyre_method_stats));
	return 0;
}

void gyre_server_methods(const struct gyre_server *server,
			 void (*fn)(uint32_t method, const char *name, void *arg), void *arg)
{
	for (size_t i = 0; i < server->config.opts.method_count; i++)
		fn(server->config.methods[i].number, server->config.methods[i].name, arg);
}

const char *server_method_name(const struct gyre_server *server, uint32_t method)
{
	return server->config.by_number[method] ? server->config.by_number[method]->name : NULL;
}

int gyre_shard_sessions(struct gyre_server *server, struct gyre_reactor *reactor,
			void (*fn)(struct gyre_session *session, void *arg), void *arg)
{
	struct gyre_session *session;
	struct shard *shard;
	int error = own_shard(server, reactor, &shard);

	if (error)
		return error;
	LIST_FOREACH(session, &shard->sessions, entry)
		fn(session, arg);
	return 0;
}

static enum gyre_wait waiting_for(const struct request *request)
{
	const struct gyre_session *session = request->session;

	if (request->state == REQUEST_RUNNING)
		return GYRE_WAIT_HANDLER;
	if (request->state == REQUEST_AWAITING_ROOM)
		return GYRE_WAIT_BUFFER;
	if (!session->link && request->state != REQUEST_ENDING)
		return GYRE_WAIT_LINK;
	return request->transfer.state == TRANSFER_REPLY_DUE ? GYRE_WAIT_CREDIT : GYRE_WAIT_WIRE;
}

/* Whether the slot has a call in flight. */
static bool describe_slot(const struct server_slot *slot, uint64_t now, struct gyre_call_info *info)
{
	const struct request *request = slot->request;

	if (request ? request->state == REQUEST_KEPT : slot->state != SERVER_SLOT_WAITING)
		return false;

	bool started = request && request->state != REQUEST_RESERVED;
	uint64_t since = started ? request->started : slot->arrived;

	*info = (struct gyre_call_info){
		.method = started ? request->method->number : slot->method,
		.waiting_for = request ? waiting_for(request) : GYRE_WAIT_BUFFER,
		.age_ns = MAX(now, since) - since,
		.trace_id = started   ? request_trace_id(request)
			    : request ? 0
				      : slot->trace_id,
	};
	info->method_name = server_method_name(slot->session->shard->server, info->method);
	return true;
}

int gyre_session_calls(struct gyre_session *session,
		       void (*fn)(const struct gyre_call_info *call, void *arg), void *arg)
{
	int error = reactor_check(session->reactor);

	/* Most sessions are idle, and their slots are long out of the cache. */
	if (error || (!admission_share_has_requests(&session->share) &&
		      !admission_share_waits(&session->share)))
		return error;

	uint64_t now = clock_now();
	struct gyre_call_info info;

	for (uint32_t i = 0; i < session->slot_count; i++) {
		if (describe_slot(&session->slots[i], now, &info))
			fn(&info, arg);
	}
	return 0;
}

static enum gyre_stream_wait stream_wait(const struct stream *stream)
{
	if (!stream->session->link)
		return GYRE_STREAM_WAIT_LINK;
	if (stream->waiting)
		return GYRE_STREAM_WAIT_BUFFER;
	if (stream->sending)
		return GYRE_STREAM_WAIT_WIRE;
	/* A sender that has been refused room is offered none until its reader reads. */
	if (stream->state != STREAM_OPEN || stream->backlog.blocks > 0 ||
	    (stream->wants_room && stream->window == 0))
		return GYRE_STREAM_WAIT_READER;
	return GYRE_STREAM_WAIT_SENDER;
}

int gyre_session_streams(struct gyre_session *session,
			 void (*fn)(const struct gyre_stream_info *stream, void *arg), void *arg)
{
	int error = reactor_check(session->reactor);
	uint64_t now = clock_now();
	const struct stream *stream;

	if (error)
		return error;
	LIST_FOREACH(stream, &session->streams.all, entry) {
		struct gyre_stream_info info = {
			.id = stream->reader,
			.method = stream->method,
			.waiting_for = stream_wait(stream),
			.method_name = server_method_name(session->shard->server, stream->method),
			.trace_id = stream->trace_id,
			.age_ns = time_between(stream->accepted_at, now),
			.messages = stream->messages,
			.unread_bytes = stream->backlog.written - stream->backlog.acked,
		};

		fn(&info, arg);
	}
	return 0;
}

static void count_call(const struct gyre_call_info *call, void *count)
{
	++*(uint32_t *)count;
}

int gyre_session_stats(struct gyre_session *session, struct gyre_session_stats *stats, size_t size)
{
	struct gyre_session_stats now = { 0 };
	int error = gyre_session_calls(session, count_call, &now.in_flight);

	if (error)
		return error;
	now.state = !session_is_alive(session) ? GYRE_SESSION_ENDED
		    : session->link            ? GYRE_SESSION_UP
					       : GYRE_SESSION_DOWN;
	now.slots = session->terms.slots;
	now.id = link_id(&session->channel);
	now.transport = session->links.transport ? session->links.transport->scheme : "";
	now.credits = link_credits(session->link);
	now.sealed = session->link && session->link->seal;
	now.checked = session->link && session->link->checked && !now.sealed;
	now.streams = session->streams.count;
	memcpy(now.identity, session->identity.name, sizeof(now.identity));
	now.reconnects = session->links.reconnects;
	now.last_error = session->links.last_error;
	memcpy(now.last_cause, session->links.last_cause, sizeof(now.last_cause));
	sized_export(stats, size, &now, sizeof(now));
	return 0;
}
