/* SPDX-License-Identifier: BSD-3-Clause */

/* What a server sets aside when it is made: buffers for one largest call of each class. */
#include <stdlib.h>

#include "rpc/server/server.h"

#define DEFAULT_MAX_PAYLOAD (16U << 20)

static uint32_t large_buffers_for(size_t bytes)
{
	return (uint32_t)((bytes + GYRE_BUFFER_MAX - 1) / GYRE_BUFFER_MAX);
}

static int fill_reserve(struct gyre_server *server, struct reserve *reserve, bool large)
{
	struct pool *pool = &server->gyre->pool;
	size_t largest = server->opts.max_payload;
	uint32_t count = large && largest > EAGER_MIN ? large_buffers_for(largest) : 0;

	reserve->small = pool_get(pool, NULL, BUFFER_SMALL);
	reserve->large = calloc(count + 1, sizeof(*reserve->large));
	if (!reserve->small || !reserve->large ||
	    !pool_get_large(pool, NULL, reserve->large, count))
		return fail(-ENOMEM,
			    "the pool cannot reserve %zu bytes for each class of methods; raise "
			    "pool_bytes, or lower max_payload",
			    largest);
	reserve->large_count = count;
	return 0;
}

int reserves_init(struct gyre_server *server)
{
	struct pool *pool = &server->gyre->pool;
	bool used[GYRE_CLASSES] = { false };
	bool buffered[GYRE_CLASSES] = { false };
	unsigned reserves = 0;

	for (size_t i = 0; i < server->opts.method_count; i++) {
		const struct method *method = &server->methods[i];

		used[method->class_id] = true;
		reserves += !method->own_memory && !buffered[method->class_id];
		buffered[method->class_id] |= !method->own_memory;
	}
	if (server->opts.max_payload == 0) {
		size_t each = reserves ? pool_available(pool, NULL, BUFFER_LARGE) / 2 / reserves
				       : SIZE_MAX;

		server->opts.max_payload =
			MIN(each, large_buffers_for(DEFAULT_MAX_PAYLOAD)) * GYRE_BUFFER_MAX;
		server->opts.max_payload = MAX(server->opts.max_payload, EAGER_MIN);
	}
	for (unsigned i = 0; i < GYRE_CLASSES; i++) {
		int error = used[i] ? fill_reserve(server, &server->reserves[i], buffered[i]) : 0;

		if (error)
			return error;
	}
	server->share[TIER_SMALL] = pool->classes[BUFFER_SMALL].count / 2;
	server->share[TIER_LARGE] = pool_available(pool, NULL, BUFFER_LARGE) / 2;
	return 0;
}

void reserves_fini(struct gyre_server *server)
{
	struct pool *pool = &server->gyre->pool;

	for (struct reserve *r = server->reserves; r < server->reserves + GYRE_CLASSES; r++) {
		if (r->small)
			pool_put(pool, NULL, r->small);
		pool_put_large(pool, NULL, r->large, r->large_count);
		free(r->large);
	}
}
