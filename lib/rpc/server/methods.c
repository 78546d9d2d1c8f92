/* SPDX-License-Identifier: BSD-3-Clause */

/* A server's table of methods, and what follows from it: reserves, workers and the directory. */
#include <stdio.h>
#include <stdlib.h>

#include "env/log.h"
#include "env/sized.h"
#include "env/workers.h"
#include "rpc/server/server.h"

#define DEFAULT_MAX_PAYLOAD (16U << 20)
#define LISTED_FLAGS        (GYRE_METHOD_IDEMPOTENT | GYRE_METHOD_CHAINED | GYRE_METHOD_STREAM)
#define METHOD_FLAGS                                                                               \
	(LISTED_FLAGS | GYRE_METHOD_OWN_MEMORY | GYRE_METHOD_FILLS_REPLY | GYRE_METHOD_RESERVES |  \
	 GYRE_METHOD_BLOCKING)

/* What the methods need, each as a bit for every class that needs it. */
struct class_needs {
	unsigned payloads; /* a reserve that has large buffers */
	unsigned replies;  /* a second reserve */
	unsigned workers;
};

static int check_method(const struct server_config *config, const struct gyre_method *given)
{
	if (given->number >= GYRE_METHOD_PING)
		return fail(-EINVAL, "method %u is not below %u", given->number, GYRE_METHOD_PING);
	if (config->by_number[given->number])
		return fail(-EINVAL, "method %u is in the table twice", given->number);
	if (!given->handler || (given->flags & ~METHOD_FLAGS) || given->class_id >= GYRE_CLASSES)
		return fail(-EINVAL,
			    "method %u has no handler, an unknown flag, or a class that is "
			    "not below %u",
			    given->number, GYRE_CLASSES);
	if ((given->flags & GYRE_METHOD_STREAM) && (given->flags & GYRE_METHOD_BLOCKING))
		return fail(-EINVAL, "method %u is a stream, so it cannot be blocking",
			    given->number);
	return sized_check_unknown(given->reserved, sizeof(given->reserved), "gyre_method");
}

static int add_method(struct server_config *config, const struct gyre_method *given,
		      struct class_needs *needs)
{
	size_t index = (size_t)(given - config->opts.methods);
	struct method *method = &config->methods[index];
	uint32_t flags = given->flags;
	bool detours = (flags & GYRE_METHOD_BLOCKING) || config->opts.before_handler ||
		       config->opts.after_handler;

	if (flags & GYRE_METHOD_STREAM)
		flags &= ~GYRE_METHOD_IDEMPOTENT; /* a second run would make a second stream */
	*method = (struct method){
		.handler = detours ? travel_to_handler : given->handler,
		.body = given->handler,
		.arg = given->arg ?: config->opts.arg,
		.number = (uint16_t)given->number,
		.index = (uint16_t)index,
		.listed_flags = (uint16_t)(flags & LISTED_FLAGS),
		.class_id = (uint8_t)given->class_id,
		.idempotent = flags & GYRE_METHOD_IDEMPOTENT,
		.own_memory = flags & GYRE_METHOD_OWN_MEMORY,
		.fills_reply = flags & GYRE_METHOD_FILLS_REPLY,
		.reserves = flags & GYRE_METHOD_RESERVES,
		.chained = flags & GYRE_METHOD_CHAINED,
		.stream = flags & GYRE_METHOD_STREAM,
		.blocking = flags & GYRE_METHOD_BLOCKING,
		.listed = given->name && given->name[0] && strlen(given->name) < GYRE_NAME_MAX,
	};
	snprintf(method->name, sizeof(method->name), "%s", given->name ?: "unnamed");
	config->by_number[method->number] = method;
	config->for_anybody[method->number] = given->identities ? NULL : method;
	if (method->idempotent)
		method_set_add(&config->idempotent, method->number);
	if (method->chained)
		method_set_add(&config->chained, method->number);
	config->classes.bits[method->number / 4] |= method->class_id << method->number % 4 * 2;
	config->has_chains |= method->chained;
	config->has_streams |= method->stream;

	unsigned own = 1U << method->class_id;
	unsigned classes = method->chained ? (1U << GYRE_CLASSES) - own : own;

	config->used_classes |= classes;
	needs->payloads |= method->own_memory ? 0 : classes;
	needs->replies |= method->reserves ? classes : 0;
	needs->workers |= method->blocking ? classes : 0;
	return given->identities ? access_restrict(method, given->identities) : 0;
}

/* The pool_bytes, in MiB, at which `wanted` large buffers would be free, and not just `spare`. */
static size_t pool_mib_for(const struct gyre *gyre, size_t spare, size_t wanted)
{
	size_t large = gyre->pool.classes[BUFFER_LARGE].count - spare + MAX(spare, wanted);

	return howmany(large * GYRE_BUFFER_MAX * 100, (100 - gyre->opts.small_percent) << 20);
}

/* By default so many reserves may take half of the `spare` large buffers. */
static size_t default_max_payload(const struct gyre *gyre, size_t spare, size_t reserves)
{
	size_t wanted = 2 * reserves * (DEFAULT_MAX_PAYLOAD / GYRE_BUFFER_MAX);

	if (spare >= wanted)
		return DEFAULT_MAX_PAYLOAD;

	size_t bytes = MAX(spare / 2 / reserves * GYRE_BUFFER_MAX, EAGER_MIN);

	log_line(GYRE_LOG_WARNING,
		 "a server's max_payload is %zu bytes and not 16 MiB, since the pool keeps that "
		 "much aside for each class of each server; raise pool_bytes to %zu MiB, or set "
		 "max_payload",
		 bytes, pool_mib_for(gyre, spare, wanted));
	return bytes;
}

/* Sets buffers aside for one largest call of each class, and for one largest reply if need be. */
static int fill_reserves(struct gyre_server *server, struct class_needs needs)
{
	struct server_config *config = &server->config;
	struct pool *pool = &config->gyre->pool;
	size_t count = (size_t)__builtin_popcount(needs.payloads << GYRE_CLASSES | needs.replies);
	size_t spare = pool_available(pool, NULL, BUFFER_LARGE);
	size_t max = config->opts.max_payload ?: default_max_payload(config->gyre, spare, count);
	int error = 0;

	config->opts.max_payload = max;
	for (unsigned i = 0; i < GYRE_CLASSES && !error; i++) {
		if (config->used_classes >> i & 1)
			error = buffers_fill_reserve(&server->shared.reserves[i], pool,
						     needs.payloads >> i & 1 ? max : 0);
		if (!error && (needs.replies >> i & 1))
			error = buffers_fill_reserve(&server->shared.reply_reserves[i], pool, max);
	}
	if (error)
		return fail(error,
			    "the pool cannot reserve %zu bytes for each class of methods; raise "
			    "pool_bytes to %zu MiB, or lower max_payload",
			    max,
			    pool_mib_for(config->gyre, spare,
					 2 * count * howmany(max, GYRE_BUFFER_MAX)));
	config->lane_limit[TIER_SMALL] = pool->classes[BUFFER_SMALL].count / 2;
	config->lane_limit[TIER_LARGE] = pool_available(pool, NULL, BUFFER_LARGE) / 2;
	return 0;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp((*(const struct method *const *)a)->name,
		      (*(const struct method *const *)b)->name);
}

static int write_directory(struct server_config *config)
{
	const struct method *sorted[GYRE_METHODS];
	size_t count = 0, size = 0;

	for (size_t i = 0; i < config->opts.method_count; i++) {
		if (!config->methods[i].listed)
			continue;
		sorted[count++] = &config->methods[i];
		size += sizeof(struct wire_method) + strlen(config->methods[i].name) + 1;
	}
	qsort(sorted, count, sizeof(const struct method *), compare_names);
	config->directory = (struct iovec){ malloc(size + 1), size };

	char *at = config->directory.iov_base;

	if (!at)
		return fail_errno("cannot allocate a server's directory");
	for (size_t i = 0; i < count; i++) {
		struct wire_method entry = { sorted[i]->number, sorted[i]->listed_flags };
		size_t name_size = strlen(sorted[i]->name) + 1;

		memcpy(at, &entry, sizeof(entry));
		memcpy(at + sizeof(entry), sorted[i]->name, name_size);
		at += sizeof(entry) + name_size;
	}
	return 0;
}

int methods_init(struct gyre_server *server)
{
	struct server_config *config = &server->config;
	struct class_needs needs = { 0 };
	int error = 0;

	config->methods = calloc(config->opts.method_count + 1, sizeof(*config->methods));
	if (!config->methods)
		return fail_errno("cannot allocate a server's methods");
	for (size_t i = 0; i < config->opts.method_count; i++) {
		error = check_method(config, &config->opts.methods[i])
				?: add_method(config, &config->opts.methods[i], &needs);
		if (error)
			return error;
	}
	config->opts.methods = NULL;
	config->has_classes = config->used_classes > 1;
	error = fill_reserves(server, needs) ?: write_directory(config);
	for (unsigned i = 0; i < GYRE_CLASSES && !error; i++) {
		if (needs.workers >> i & 1)
			error = workers_start(config->opts.workers, &config->gyre->spare_cores,
					      &config->workers[i]);
	}
	return error;
}

void methods_fini(struct gyre_server *server)
{
	for (unsigned i = 0; i < GYRE_CLASSES; i++) {
		workers_stop(server->config.workers[i]);
		buffers_empty_reserve(&server->shared.reserves[i], &server->config.gyre->pool);
		buffers_empty_reserve(&server->shared.reply_reserves[i],
				      &server->config.gyre->pool);
	}
	for (size_t i = 0; server->config.methods && i < server->config.opts.method_count; i++)
		free(server->config.methods[i].allowed);
	free(server->config.directory.iov_base);
	free(server->config.methods);
}

bool methods_are_blocking(const struct server_config *config, struct job *when_done)
{
	for (unsigned i = 0; i < GYRE_CLASSES; i++) {
		if (config->workers[i] &&
		    workers_are_busy(config->workers[i], config->gyre->control, when_done))
			return true;
	}
	return false;
}
