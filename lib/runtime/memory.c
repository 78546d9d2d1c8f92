/* SPDX-License-Identifier: BSD-3-Clause */

/* The memory API: the pool as the application uses it, and registering its own memory. */
#include "env/sized.h"
#include "reactor/reactor.h"

static int class_for(struct gyre *gyre, size_t size, enum buffer_class *kind)
{
	if (size > GYRE_BUFFER_MAX)
		return fail(-EMSGSIZE,
			    "no buffer has %zu bytes: the largest has %u; take several, "
			    "or register memory of your own",
			    size, GYRE_BUFFER_MAX);
	*kind = size <= gyre->pool.classes[BUFFER_SMALL].bytes ? BUFFER_SMALL : BUFFER_LARGE;
	return 0;
}

static int check_caller(const struct gyre *gyre, const struct gyre_reactor *reactor)
{
	if (reactor && reactor->gyre != gyre)
		return fail(-EINVAL, "the reactor belongs to another runtime");
	return reactor ? reactor_check(reactor) : 0;
}

int gyre_buffer_alloc(struct gyre *gyre, struct gyre_reactor *reactor, size_t size, void **buffer)
{
	enum buffer_class kind;
	int error = check_caller(gyre, reactor);

	if (!error)
		error = class_for(gyre, size, &kind);
	if (error)
		return error;
	*buffer = pool_lend(&gyre->pool, reactor ? &reactor->cache : NULL, kind);
	if (*buffer)
		return 0;
	if (kind == BUFFER_SMALL)
		pool_recall(&gyre->pool);
	return -EAGAIN;
}

int gyre_buffer_free(struct gyre *gyre, struct gyre_reactor *reactor, void *data)
{
	struct buffer *buffer = pool_find(&gyre->pool, data);
	int error = check_caller(gyre, reactor);

	if (error)
		return error;
	if (!buffer || !atomic_exchange_explicit(&buffer->lent, false, memory_order_relaxed))
		return fail(-EINVAL, "%p is not a buffer that the application holds", data);
	pool_put(&gyre->pool, reactor ? &reactor->cache : NULL, buffer);
	return 0;
}

int gyre_buffer_wait(struct gyre_reactor *reactor, size_t size, gyre_buffer_fn fn, void *arg)
{
	enum buffer_class kind;
	int error = reactor_check(reactor);

	if (!error)
		error = class_for(reactor->gyre, size, &kind);
	if (!error && !fn)
		error = fail(-EINVAL, "waiting for a buffer needs a function");
	return error ? error : buffer_wait_for_application(reactor, kind, fn, arg);
}

void gyre_pool_stats(struct gyre *gyre, struct gyre_pool_stats *stats, size_t size)
{
	struct gyre_pool_stats now = pool_stats(&gyre->pool);

	sized_export(stats, size, &now, sizeof(now));
}

struct registration {
	struct regions *regions;
	void *address;
	size_t length;
};

static int add_region(void *arg)
{
	struct registration *r = arg;

	return regions_add(r->regions, r->address, r->length);
}

static int remove_region(void *arg)
{
	struct registration *r = arg;

	return regions_remove(r->regions, r->address);
}

int gyre_memory_register(struct gyre *gyre, void *address, size_t length)
{
	return control_call(gyre->control, add_region,
			    &(struct registration){ &gyre->regions, address, length });
}

int gyre_memory_unregister(struct gyre *gyre, void *address)
{
	return control_call(gyre->control, remove_region,
			    &(struct registration){ &gyre->regions, address, 0 });
}
