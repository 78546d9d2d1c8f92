/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * From a request's arrival to its handler:
 *
 *   find_memory() --> load() --> decode_and_run() --> the handler
 *      |    ^                        |
 *      v    +------ the next tier ---+
 *   start_waiting()
 *
 * All along the request has a context, which any answer frees.
 */
#include <limits.h>
#include <stdlib.h>

#include "server.h"

/* A request that waits for memory looks this often. Nothing tells when the pool has some again. */
#define RETRY_NS (500 * GYRE_USEC)

static void find_memory(struct gyre_request *request, const struct binding *binding,
			enum tier least);

static inline struct arenas *arenas_of(const struct binding *binding)
{
	return &binding->server->arenas[binding->method->class_id];
}

static inline bool has_own_memory(const struct binding *binding)
{
	return binding->method->flags & GYRE_METHOD_OWN_MEMORY;
}

static inline struct typed_request *place(const struct typed_request *wish, void *memory,
					  size_t size, enum tier tier)
{
	struct typed_request *typed = memory;

	*typed = (struct typed_request){
		.binding = wish->binding,
		.request = wish->request,
		.home = wish->home,
		.layout = wish->layout,
		.tier = tier,
		.memory = { (char *)(typed + 1), (char *)memory + size },
	};
	return typed;
}

/*
 * An own-memory request has its arena while it waits for its client. So that a client which has
 * stalled does not stop the others, one session's may have only half of the arenas.
 */
static bool has_its_share(const struct binding *binding, const struct gyre_session *session)
{
	const struct typed_request *fetcher;
	uint32_t held = 0;

	pthread_mutex_lock(&arenas_of(binding)->lock);
	LIST_FOREACH(fetcher, &binding->server->fetchers[binding->method->class_id], entry)
		held += fetcher->session == session;
	pthread_mutex_unlock(&arenas_of(binding)->lock);
	return held >= MAX(binding->server->opts.arenas / 2, 1);
}

static struct typed_request *take_arena(const struct typed_request *wish)
{
	const struct binding *binding = wish->binding;
	const struct gyre_session *session =
		has_own_memory(binding) ? gyre_request_session(wish->request) : NULL;
	size_t size = binding->server->opts.arena_bytes;
	void *arena = session && has_its_share(binding, session)
			      ? NULL
			      : arenas_take(arenas_of(binding), size);
	struct typed_request *typed = arena ? place(wish, arena, size, TIER_ARENA) : NULL;

	if (typed && session) {
		typed->session = session;
		pthread_mutex_lock(&arenas_of(binding)->lock);
		LIST_INSERT_HEAD(&binding->server->fetchers[binding->method->class_id], typed,
				 entry);
		pthread_mutex_unlock(&arenas_of(binding)->lock);
	}
	return typed;
}

static void put_arena(struct typed_request *typed)
{
	struct arenas *arenas = arenas_of(typed->binding);

	if (typed->session) {
		pthread_mutex_lock(&arenas->lock);
		LIST_REMOVE(typed, entry);
		pthread_mutex_unlock(&arenas->lock);
	}
	arenas_put(arenas, typed, typed->binding->server->opts.arena_bytes, UINT_MAX);
}

static void release(void *arg)
{
	struct typed_request *typed = arg;
	const struct typed_server *server = typed->binding->server;

	if (unlikely(typed->scratch.blocks))
		scratch_free(&typed->scratch);
	if (unlikely(typed->is_waiting)) {
		if (typed->timer)
			gyre_timer_destroy(typed->timer);
		free(typed);
	} else if (unlikely(typed->tier == TIER_ARENA)) {
		put_arena(typed);
	} else {
		gyre_buffer_free(server->gyre, if_current(typed->home), typed);
	}
}

int request_detach(struct typed_request *typed)
{
	int error = gyre_request_set_context(typed->request, NULL, release);

	if (likely(!error))
		release(typed);
	return error;
}

struct typed_request *request_find(const struct gyre_request *request)
{
	struct typed_request *typed = gyre_request_context(request, release);

	if (unlikely(!typed))
		gyre_fail(-EINVAL, "the request has been answered already, or is not a typed one");
	return typed;
}

/* The cause is the last error. */
static void refuse(struct gyre_request *request, int error)
{
	gyre_reply_error(request,
			 error == -EBADMSG ? GYRE_CODE_INVALID_ARGUMENT
					   : GYRE_CODE_RESOURCE_EXHAUSTED,
			 "the request was refused: %s", gyre_last_error());
}

/* After a delay: answers a request whose handler must no longer start, and returns whether it did.
 */
static bool give_up_if_late(struct gyre_request *request)
{
	if (gyre_request_cancelled(request))
		gyre_reply_error(request, GYRE_CODE_CANCELLED, "the request was cancelled");
	else if (gyre_request_time_left(request) == 0)
		gyre_reply_error(request, GYRE_CODE_DEADLINE_EXCEEDED,
				 "the deadline passed before the request had been decoded");
	else
		return false;
	return true;
}

static void outgrow(struct typed_request *typed)
{
	struct gyre_request *request = typed->request;
	const struct binding *binding = typed->binding;
	enum tier tier = typed->tier;

	if (tier == TIER_ARENA) {
		refuse(request, fail(-EMSGSIZE,
				     "its message of %zu bytes decodes to more than arena_bytes, "
				     "which is %zu",
				     typed->layout.message_len, binding->server->opts.arena_bytes));
		return;
	}
	request_detach(typed);
	find_memory(request, binding, tier + 1);
}

static inline void decode_and_run(struct typed_request *typed, const void *bytes)
{
	const struct binding *binding = typed->binding;
	void *message;
	int error = decode(binding->method->input, bytes, typed->layout.message_len, &typed->memory,
			   &message);

	if (unlikely(error == -ENOBUFS))
		outgrow(typed);
	else if (unlikely(error))
		refuse(typed->request, error);
	else if (likely(typed->layout.message) || !give_up_if_late(typed->request))
		binding->method->handle(binding->handler, typed->request, message, binding->arg);
}

static void on_message_fetched(int error, void *arg)
{
	struct typed_request *typed = arg;

	if (error)
		gyre_reply_error(typed->request, GYRE_CODE_CANCELLED, "the request was cancelled");
	else
		decode_and_run(typed, typed->long_message.iov_base);
}

/* Brings a long message into one piece. An own-memory method's has yet to cross the link. */
static void load_long(struct typed_request *typed)
{
	size_t offset = typed->layout.attachment_len, length = typed->layout.message_len;

	typed->long_message = (struct iovec){ bump_take(&typed->memory, length), length };
	if (!typed->long_message.iov_base) {
		outgrow(typed);
	} else if (has_own_memory(typed->binding)) {
		int error = gyre_request_fetch_range(typed->request, offset, &typed->long_message,
						     1, on_message_fetched, typed);

		if (error)
			on_message_fetched(error, typed);
	} else {
		gyre_request_read(typed->request, offset, typed->long_message.iov_base, length);
		decode_and_run(typed, typed->long_message.iov_base);
	}
}

static inline size_t attachment_segments(const struct binding *binding, const struct layout *layout)
{
	return has_own_memory(binding) ? 0 : howmany(layout->attachment_len, GYRE_BUFFER_MAX);
}

static inline void load(struct gyre_request *request, void *arg)
{
	struct typed_request *typed = arg;
	size_t count = attachment_segments(typed->binding, &typed->layout);

	gyre_request_set_context(request, typed, release);
	if (count > 0) {
		/* The tier was chosen to have room for it. */
		typed->attachment = bump_take(&typed->memory, count * sizeof(struct iovec));
		typed->attachment_count = gyre_request_slice(
			request, 0, typed->layout.attachment_len, typed->attachment, count);
	}
	if (likely(typed->layout.message))
		decode_and_run(typed, typed->layout.message);
	else
		load_long(typed);
}

/* Returns the context that `wish` describes, in memory of its tier or above; or NULL for now. */
static inline struct typed_request *take_memory(const struct typed_request *wish)
{
	enum tier tier = wish->tier;
	void *buffer = buffer_take(wish->binding->server->gyre, if_current(wish->home), &tier);

	return likely(buffer) ? place(wish, buffer, buffer_bytes(tier), tier) : take_arena(wish);
}

static void load_on_worker(struct gyre_request *request, void *typed)
{
	gyre_request_set_context(request, typed, release);
	if (!give_up_if_late(request))
		load(request, typed);
}

static void look_again(void *arg)
{
	struct typed_request *waiter = arg;
	struct gyre_request *request = waiter->request;
	struct typed_request *typed = give_up_if_late(request) ? NULL : take_memory(waiter);

	if (!typed)
		return;
	request_detach(waiter);
	if (typed->binding->method->flags & GYRE_METHOD_BLOCKING)
		gyre_request_move(request, NULL, load_on_worker, typed);
	else
		load(request, typed);
}

static void start_timer(struct gyre_request *request, void *arg)
{
	struct typed_request *waiter = arg;
	int error = gyre_timer_create(waiter->home, look_again, waiter, &waiter->timer)
			    ?: gyre_timer_start(waiter->timer, RETRY_NS, RETRY_NS);

	if (error)
		refuse(request, error);
}

/* The request waits at home, since a worker that waited might be needed by an arena's holder. */
static void start_waiting(const struct typed_request *wish)
{
	struct typed_request *waiter = malloc(sizeof(*waiter));

	if (!waiter) {
		refuse(wish->request, fail(-ENOMEM, "the server is out of memory"));
		return;
	}
	*waiter = *wish;
	waiter->is_waiting = true;
	gyre_request_set_context(wish->request, waiter, release);

	int error = gyre_request_move(wish->request, wish->home, start_timer, waiter);

	if (error)
		refuse(wish->request, error);
}

static void find_memory(struct gyre_request *request, const struct binding *binding,
			enum tier least)
{
	struct typed_request wish = {
		.binding = binding,
		.request = request,
		.home = gyre_request_reactor(request),
	};
	size_t args_len;
	const void *args = gyre_request_args(request, &args_len);
	int error = layout_read(&wish.layout, args, args_len, gyre_request_payload_len(request),
				binding->server->opts.max_message);

	if (unlikely(error)) {
		refuse(request, error);
		return;
	}

	size_t array_bytes = attachment_segments(binding, &wish.layout) * sizeof(struct iovec);

	wish.tier = MAX(least, tier_for(wish.layout.message_len, sizeof(wish) + array_bytes));

	struct typed_request *typed = take_memory(&wish);

	if (likely(typed))
		load(request, typed);
	else
		start_waiting(&wish);
}

void request_dispatch(struct gyre_request *request, void *binding)
{
	find_memory(request, binding, TIER_SMALL);
}

const struct iovec *gyre_proto_attachment(const struct gyre_request *request, size_t *count)
{
	const struct typed_request *typed = request_find(request);

	if (count)
		*count = typed ? typed->attachment_count : 0;
	return typed ? typed->attachment : NULL;
}

size_t gyre_proto_attachment_len(const struct gyre_request *request)
{
	const struct typed_request *typed = request_find(request);

	return typed ? typed->layout.attachment_len : 0;
}

int gyre_proto_fetch(struct gyre_request *request, const struct iovec *iov, size_t count,
		     gyre_done_fn done, void *arg)
{
	struct typed_request *typed = request_find(request);

	if (!typed)
		return -EINVAL;

	size_t length = typed->layout.attachment_len;

	if (iov_length(iov, count) < length)
		return fail(-EMSGSIZE,
			    "the attachment has %zu bytes, and the memory for it only %zu", length,
			    iov_length(iov, count));
	typed->scratch.gyre = typed->binding->server->gyre;

	struct iovec *range = bump_take(&typed->memory, count * sizeof(*iov))
				      ?: scratch_take(&typed->scratch, count * sizeof(*iov));

	if (!range)
		return -ENOMEM;
	return gyre_request_fetch_range(request, 0, range, iov_prefix(range, iov, length), done,
					arg);
}
