/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * From a request's arrival to its handler:
 *
 *   find_memory() --> load() --> decode_and_run() --> the handler
 *      |    ^                        |
 *      v    +------ the next tier ---+
 *   park() --> resume(), with an arena or when the pool has a buffer
 *
 * All along the request has a context, which any answer frees.
 */
#include <assert.h>

#include "server.h"

/* The context of a request that waits for memory. It lies in the request's parking space. */
struct parked {
	struct waiter waiter;
	const struct binding *binding;
};

static_assert(sizeof(struct parked) <= GYRE_PARKING_BYTES, "it must fit the parking space");

static void find_memory(struct gyre_request *request, const struct binding *binding,
			enum tier least, struct arena *arena);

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

static const struct gyre_session *fetcher_of(const struct gyre_request *request,
					     const struct binding *binding)
{
	return has_own_memory(binding) ? gyre_request_session(request) : NULL;
}

static void release(void *arg)
{
	struct typed_request *typed = arg;

	if (unlikely(typed->scratch.blocks))
		scratch_free(&typed->scratch);
	if (unlikely(typed->arena))
		arenas_put(arenas_of(typed->binding), typed->arena);
	else
		gyre_buffer_free(typed->binding->server->gyre, if_current(typed->home), typed);
}

void request_detach(struct gyre_request *request, struct typed_request *typed)
{
	gyre_request_set_context(request, NULL, release);
	release(typed);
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
	request_detach(request, typed);
	find_memory(request, binding, tier + 1, NULL);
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

static void load_on_worker(struct gyre_request *request, void *typed)
{
	if (!give_up_if_late(request))
		load(request, typed);
}

static void leave_queue(void *arg)
{
	struct parked *parked = arg;

	arenas_leave(arenas_of(parked->binding), &parked->waiter);
}

static void resume(struct gyre_request *request, void *arg)
{
	struct parked *parked = arg;
	const struct binding *binding = parked->binding;

	leave_queue(parked);
	gyre_request_set_context(request, NULL, leave_queue);

	struct arena *arena = parked->waiter.arena;

	if (!give_up_if_late(request))
		find_memory(request, binding, TIER_SMALL, arena);
	else if (arena)
		arenas_put(arenas_of(binding), arena);
}

static void on_cancel(struct gyre_request *request, void *arg)
{
	give_up_if_late(request);
}

/* The buffer only shows that the pool has some again. The request may have left the queue. */
static void on_buffer(void *buffer, void *request)
{
	struct gyre_reactor *reactor = gyre_reactor_current(NULL);
	struct parked *parked = gyre_request_context(request, leave_queue);

	if (!buffer)
		return;
	gyre_buffer_free(gyre_reactor_runtime(reactor), reactor, buffer);
	if (parked)
		arenas_wake(arenas_of(parked->binding), &parked->waiter);
}

/* The request waits at home, since a worker that waited might be needed by an arena's holder. */
static void park(struct gyre_request *request, const struct binding *binding, enum tier tier)
{
	void *space;

	if (give_up_if_late(request))
		return;

	int error = gyre_request_park(request, &space);

	if (error) {
		refuse(request, error);
		return;
	}

	struct parked *parked = space;

	*parked = (struct parked){
		.waiter = { .request = request,
			    .fetcher = fetcher_of(request, binding),
			    .on_woken = resume },
		.binding = binding,
	};
	error = gyre_request_set_context(request, parked, leave_queue);
	if (error) {
		refuse(request, error);
		return;
	}
	gyre_request_on_cancel(request, on_cancel, NULL);
	/* If too many wait for the pool already, it waits only for an arena. */
	if (tier < TIER_ARENA)
		gyre_buffer_wait(gyre_request_reactor(request), buffer_bytes(tier), on_buffer,
				 request);
	arenas_join(arenas_of(binding), &parked->waiter);
}

static_assert(TIERS <= alignof(struct binding), "a tier must fit below the alignment");

/* The tier lies in the low bits of the binding's address. */
static void park_at_home(struct gyre_request *request, void *arg)
{
	enum tier tier = (uintptr_t)arg % alignof(struct binding);

	park(request, (const void *)((const char *)arg - tier), tier);
}

/* For a request that has found no pool buffer. Returns NULL if it has to wait. */
static struct typed_request *place_in_arena(const struct typed_request *wish, struct arena *arena)
{
	const struct binding *binding = wish->binding;
	struct arenas *arenas = arenas_of(binding);

	arena = arena ?: arenas_take(arenas, fetcher_of(wish->request, binding));
	if (!arena) {
		int error = gyre_request_move(wish->request, wish->home, park_at_home,
					      (char *)binding + wish->tier);

		if (error)
			refuse(wish->request, error);
		return NULL;
	}

	struct typed_request *typed =
		place(wish, arena->memory, binding->server->opts.arena_bytes, TIER_ARENA);

	typed->arena = arena;
	gyre_request_set_wanted(wish->request, arenas_are_wanted, arenas);
	return typed;
}

/* `arena` has been handed to the request, or is NULL. */
static void find_memory(struct gyre_request *request, const struct binding *binding,
			enum tier least, struct arena *arena)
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

	enum tier tier = wish.tier;
	struct gyre_reactor *current = if_current(wish.home);
	void *buffer = arena ? NULL : buffer_take(binding->server->gyre, current, &tier);
	struct typed_request *typed = likely(buffer)
					      ? place(&wish, buffer, buffer_bytes(tier), tier)
					      : place_in_arena(&wish, arena);

	if (unlikely(!typed))
		return;
	error = gyre_request_set_context(request, typed, release);
	if (unlikely(error)) {
		release(typed);
		refuse(request, error);
	} else if (unlikely(current && (binding->method->flags & GYRE_METHOD_BLOCKING))) {
		gyre_request_move(request, NULL, load_on_worker, typed);
	} else {
		load(request, typed);
	}
}

void request_dispatch(struct gyre_request *request, void *binding)
{
	find_memory(request, binding, TIER_SMALL, NULL);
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
