/* SPDX-License-Identifier: BSD-3-Clause */

/* What a server shows of itself. */
#include "env/sized.h"
#include "rpc/server/server.h"

static int own_shard(struct gyre_server *server, struct gyre_reactor *reactor, struct shard **shard)
{
	int error = reactor_check(reactor);

	if (error)
		return error;
	*shard = reactor->gyre == server->gyre ? server->by_reactor[reactor->index] : NULL;
	return *shard ? 0 : fail(-ENOENT, "the reactor runs no shard of this server");
}

int gyre_shard_stats(struct gyre_server *server, struct gyre_reactor *reactor,
		     struct gyre_shard_stats *stats, size_t size)
{
	struct shard *shard;
	int error = own_shard(server, reactor, &shard);

	if (!error)
		sized_export(stats, size, &shard->counters, sizeof(shard->counters));
	return error;
}

int gyre_method_stats(struct gyre_server *server, struct gyre_reactor *reactor, uint32_t method,
		      struct gyre_method_stats *stats, size_t size)
{
	struct shard *shard;
	int error = own_shard(server, reactor, &shard);

	if (error)
		return error;
	if (method >= GYRE_METHODS || !server->by_number[method])
		return fail(-ENOENT, "the server has no method %u", method);
	sized_export(stats, size, &shard->method_stats[server->by_number[method]->index],
		     sizeof(struct gyre_method_stats));
	return 0;
}
