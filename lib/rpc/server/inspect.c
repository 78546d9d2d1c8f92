/* SPDX-License-Identifier: BSD-3-Clause */

/* What only the monitor asks of servers: their names, sessions in parts, and a stuck handler. */
#include "rpc/server/server.h"
#include "rpc/stats.h"

struct shard_name shard_name(const struct shard *shard)
{
	return (struct shard_name){
		.server = shard->server,
		.server_number = shard->server->config.number,
		.number = shard->number,
		.draining = shard->state != SHARD_SERVING,
	};
}

bool shard_sessions_part(struct shard *shard, unsigned part,
			 void (*fn)(struct gyre_session *session, void *arg), void *arg)
{
	struct gyre_session *session;

	if (part >= SESSION_BUCKETS || LIST_EMPTY(&shard->sessions))
		return false;
	LIST_FOREACH(session, &shard->buckets[part], bucket_entry)
		fn(session, arg);
	return true;
}

static struct gyre_server *server_of(struct service *service)
{
	return service->type != &server_type
		       ? NULL
		       : container_of(service, struct gyre_server, control.service);
}

void servers_describe(struct gyre *gyre, void (*fn)(const struct server_info *server, void *arg),
		      void *arg)
{
	struct service *service;

	LIST_FOREACH(service, &gyre->on_control.services, entry) {
		const struct gyre_server *server = server_of(service);
		const struct listener *listener;

		if (!server)
			continue;

		struct server_info info = { .number = server->config.number,
					    .closing = server->control.closing };

		LIST_FOREACH(listener, &server->control.listeners, entry) {
			if (info.address_count < RTE_DIM(info.addresses))
				info.addresses[info.address_count++] = listener->address.text;
		}
		fn(&info, arg);
	}
}

/* A request's struct and its method last as long as the shard, so any that is seen is safe. */
PEEKS static const char *running_handler(const struct shard *shard)
{
	const struct request *request = peek(shard->in_handler);
	const struct method *method = request ? peek(request->method) : NULL;

	return method ? method->name : NULL;
}

/* Shards are freed on the control thread, so none goes away meanwhile. */
const char *servers_peek_handler(const struct gyre_reactor *reactor)
{
	struct service *service;

	LIST_FOREACH(service, &reactor->gyre->on_control.services, entry) {
		struct gyre_server *server = server_of(service);
		struct shard *shard =
			server ? server->shared.by_reactor[reactor->fixed.index] : NULL;
		const char *name = shard ? running_handler(shard) : NULL;

		if (name)
			return name;
	}
	return NULL;
}
