/* SPDX-License-Identifier: BSD-3-Clause */

/* Methods by name: looking them up, at a server and at its successor, and listing them. */
#include "flow.h"

#define NAMED gyre_method_named

static struct server *server_of(const struct gyre_method *methods, size_t count,
				const char *address)
{
	struct gyre_server_opts opts = server_opts();

	opts.methods = methods;
	opts.method_count = count;
	opts.max_payload = 256 * KIB;
	return server_start(reactor_new(), &opts, address);
}

/* Replies with its number as the status. */
static void tell_number(struct gyre_request *request, void *server)
{
	((struct server *)server)->runs++;
	gyre_reply(request,
		   &(struct gyre_reply){ .status = (int32_t)gyre_request_method(request) });
}

static int32_t number_that_ran(struct call *call)
{
	CHECK_OK(call_await(call)->error);
	return call->result.status;
}

struct listing {
	struct done done;
	size_t count;
	struct gyre_method_info methods[GYRE_METHODS];
};

static void note_listing(int error, const struct gyre_method_info *methods, size_t count, void *arg)
{
	struct listing *listing = arg;

	listing->count = count;
	for (size_t i = 0; i < count; i++) {
		listing->methods[i] = methods[i];
		listing->methods[i].name = text("%s", methods[i].name);
	}
	note_done(error, &listing->done);
}

static struct listing *list(struct client *client, uint64_t timeout_ns)
{
	struct listing *listing = scratch(sizeof(*listing));

	CHECK_OK(gyre_channel_methods(client->channel, timeout_ns, note_listing, listing));
	CHECK_EQ(listing->done.count, 0);
	return listing;
}

TEST(a_name_has_one_value_and_a_bad_one_is_refused)
{
	struct client *client = pair_new(NULL, NULL).client;
	char *name = memset(scratch(GYRE_NAME_MAX + 1), 'n', GYRE_NAME_MAX);

	CHECK_EQ(NAMED("work"), NAMED(text("work")));
	CHECK(NAMED("work") != NAMED("Work") && NAMED("work") >= GYRE_METHODS);
	CHECK_EQ(NAMED(""), GYRE_METHOD_INVALID);
	CHECK_EQ(NAMED(NULL), GYRE_METHOD_INVALID);
	CHECK_EQ(NAMED(name), GYRE_METHOD_INVALID);
	CHECK(NAMED(name + 1) != GYRE_METHOD_INVALID);
	CHECK_REFUSED(call_try(client, call_new(GYRE_METHOD_INVALID, 0, 0)), -EINVAL, "name");
	CHECK_EQ(call_try(client, call_new(GYRE_METHODS, 0, 0)), -EINVAL);
	CHECK_EQ(call_try(client, call_new(NAMED("work") + (1U << 16), 0, 0)), -EINVAL);
	CHECK(!gyre_channel_is_idempotent(client->channel, GYRE_METHOD_INVALID));
}

ROLE(use_up_the_names)
{
	uint32_t first = NAMED("0");
	char name[16];

	for (unsigned i = 0; i <= 16384; i++) {
		snprintf(name, sizeof(name), "%u", i);
		CHECK_EQ(NAMED(name) == GYRE_METHOD_INVALID, i == 16384);
	}
	CHECK_EQ(NAMED("0"), first);
}

TEST(a_process_has_a_bounded_number_of_names)
{
	CHECK_OK(child_await(child_start("use_up_the_names", NULL)));
}

static void note_name(const struct gyre_call_info *call, void *name)
{
	*(const char **)name = call->method_name;
}

TEST(calls_of_every_kind_may_name_their_method)
{
	struct gyre_server_opts opts = server_opts_with(GYRE_METHOD_RESERVES, NULL);
	struct server *server = server_new(&opts);
	struct client *client = client_new(server->address, NULL);
	struct call *calls[] = {
		ask(client, NAMED("work"), 64, 64),
		ask(client, NAMED("work-idempotent"), 200 * KIB, 200 * KIB),
		call_start(client, call_unsized(NAMED("work"), 0, 200 * KIB)),
	};
	const char *name = NULL;

	CHECK(!gyre_channel_is_idempotent(client->channel, NAMED("work-idempotent")));
	CHECK(all_succeed(calls, COUNT_OF(calls)));
	CHECK(gyre_channel_is_idempotent(client->channel, NAMED("work-idempotent")));
	CHECK(!gyre_channel_is_idempotent(client->channel, NAMED("work")));

	ask(client, NAMED("hold"), 0, 0);
	CHECK_OK(gyre_channel_calls(client->channel, note_name, &name));
	CHECK(name && !strcmp(name, "hold"));

	struct flow *flow = flow_new(3, 64);

	opts = flow_server_opts();
	flow->call->spec.method = NAMED("work");
	flow_completes(flow_open(pair_new(&opts, NULL).client, flow));
}

TEST(a_name_that_is_unknown_or_given_twice_fails_only_its_calls)
{
	static const struct gyre_method methods[] = {
		{ 1, 0, "twin", tell_number, .class_id = 0 },
		{ 2, 0, "twins", tell_number, .class_id = 0 },
		{ 3, 0, "twin", tell_number, .class_id = 0 },
		{ 4, 0, NULL, tell_number, .class_id = 0 },
	};
	struct server *server = server_of(methods, COUNT_OF(methods), NULL);
	struct client *client = client_new(server->address, NULL);

	/* In the second round the directory is there already. */
	for (unsigned round = 0; round < 2; round++) {
		struct call *twin = ask(client, NAMED("twin"), 0, 0);
		struct call *unknown = ask(client, NAMED("unnamed"), 0, 0);

		CHECK_EQ(number_that_ran(ask(client, NAMED("twins"), 0, 0)), 2);
		CHECK_FAILS(twin, -ENOTUNIQ, GYRE_NOT_RUN);
		CHECK_SAYS(twin->cause, "\"twin\"");
		CHECK_FAILS(unknown, -ENOSYS, GYRE_NOT_RUN);
		CHECK_SAYS(unknown->cause, "\"unnamed\"");
	}
	CHECK_EQ(number_that_ran(ask(client, 3, 0, 0)), 3);
	CHECK_EQ(server->runs, 3);
}

TEST(a_listing_is_sorted_and_has_only_what_can_be_named)
{
	const uint32_t hidden = GYRE_METHOD_FILLS_REPLY | GYRE_METHOD_OWN_MEMORY;
	const struct gyre_method methods[] = {
		{ 9, GYRE_METHOD_STREAM | GYRE_METHOD_IDEMPOTENT, "c", tell_number, .class_id = 0 },
		{ 5, GYRE_METHOD_IDEMPOTENT | hidden, "a", tell_number, .class_id = 0 },
		{ 7, GYRE_METHOD_CHAINED, "\xc3\xa4", tell_number, .class_id = 0 },
		{ 1, 0, NULL, tell_number, .class_id = 0 },
		{ 2, 0, "", tell_number, .class_id = 0 },
	};
	const struct gyre_method_info expected[] = {
		{ "a", 5, GYRE_METHOD_IDEMPOTENT },
		{ "c", 9, GYRE_METHOD_STREAM },
		{ "\xc3\xa4", 7, GYRE_METHOD_CHAINED },
	};
	struct client *client = client_new(server_of(methods, 5, NULL)->address, NULL);

	for (unsigned round = 0; round < 2; round++) {
		struct listing *listing = list(client, 0);

		CHECK_OK(done_await(&listing->done));
		CHECK_EQ(listing->count, COUNT_OF(expected));
		for (size_t i = 0; i < COUNT_OF(expected); i++) {
			CHECK(!strcmp(listing->methods[i].name, expected[i].name));
			CHECK_EQ(listing->methods[i].number, expected[i].number);
			CHECK_EQ(listing->methods[i].flags, expected[i].flags);
		}
	}

	struct listing *empty = list(client_new(server_of(methods + 3, 2, NULL)->address, NULL), 0);

	CHECK_OK(done_await(&empty->done));
	CHECK_EQ(empty->count, 0);
}

TEST(a_listing_and_a_lookup_have_a_calls_errors)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.depth = 2;

	struct client *client = client_new(vacant_address(), &opts);
	struct call *hasty = call_new(NAMED("work"), 0, 0), *fast = call_new(NAMED("work"), 0, 0);

	fast->spec.flags = GYRE_CALL_FAIL_FAST;
	CHECK_FAILS(call_start(client, fast), -ENOTCONN, GYRE_NOT_RUN);
	hasty->spec.timeout_ns = GYRE_MSEC;
	CHECK_FAILS(call_start(client, hasty), -ETIMEDOUT, GYRE_NOT_RUN);
	CHECK_EQ(done_await(&list(client, GYRE_MSEC)->done), -ETIMEDOUT);
	CHECK_EQ(gyre_channel_methods(client->channel, 0, NULL, NULL), -EINVAL);

	struct listing *listing = list(client, 0);
	struct call *cancelled = ask(client, NAMED("work"), 0, 0);

	CHECK_EQ(gyre_channel_methods(client->channel, 0, note_listing, NULL), -EAGAIN);
	call_cancel(cancelled);
	CHECK_FAILS(cancelled, -ECANCELED, GYRE_NOT_RUN);
	AWAIT(client->rooms);
	client_close(client, 0);
	CHECK_EQ(done_await(&listing->done), -ESHUTDOWN);

	struct server *server = server_new(NULL);

	server->refusing = true;
	client = client_new(server->address, NULL);
	CHECK_FAILS(ask(client, NAMED("work"), 0, 0), -EACCES, GYRE_NOT_RUN);
	CHECK_EQ(done_await(&list(client, 0)->done), -EACCES);
}

TEST(the_most_names_of_the_greatest_length_arrive_across_cut_links)
{
	const uint32_t count = GYRE_METHOD_PING;
	struct gyre_method *methods = scratch(count * sizeof(*methods));

	for (uint32_t i = 0; i < count; i++)
		methods[i] = (struct gyre_method){ i, 0, text("%0*u", GYRE_NAME_MAX - 1, count - i),
						   tell_number, .class_id = 0 };

	struct server *server = server_of(methods, count, NULL);
	struct client *client = client_up(client_new(server->address, NULL));
	struct listing *listing = list(client, 0);

	for (unsigned steps = 1; steps <= 3; steps++) {
		unsigned ups = client->ups;

		for (unsigned i = 0; i < steps; i++)
			step();
		CHECK_EQ(cut_links(server->address), 1);
		AWAIT(client->ups > ups);
	}
	CHECK_OK(done_await(&listing->done));
	CHECK_EQ(listing->count, count);
	for (uint32_t i = 0; i < count; i++)
		CHECK(!strcmp(listing->methods[i].name, methods[count - 1 - i].name));
	for (uint32_t i = 0; i < count; i += MIN(slowdown(), 20))
		CHECK_EQ(number_that_ran(ask(client, NAMED(methods[i].name), 0, 0)), i);
}

static const struct gyre_method before[] = {
	{ 1, GYRE_METHOD_IDEMPOTENT, "stays", handle_hold, .class_id = 0 },
	{ 2, GYRE_METHOD_IDEMPOTENT, "hardens", handle_hold, .class_id = 0 },
	{ 3, 0, "softens", handle_hold, .class_id = 0 },
	{ 4, GYRE_METHOD_IDEMPOTENT, "goes", handle_hold, .class_id = 0 },
};

/* Each old number leads to a method that a call by its old name must not reach. */
static const struct gyre_method after[] = {
	{ 4, GYRE_METHOD_IDEMPOTENT, "stays", tell_number, .class_id = 0 },
	{ 1, 0, "hardens", tell_number, .class_id = 0 },
	{ 2, GYRE_METHOD_IDEMPOTENT, "softens", tell_number, .class_id = 0 },
	{ 3, GYRE_METHOD_IDEMPOTENT, "comes", tell_number, .class_id = 0 },
};

TEST(a_call_that_ran_goes_to_a_successor_only_if_both_call_its_name_idempotent)
{
	struct server *old = server_of(before, COUNT_OF(before), NULL);
	struct client *client = client_new(old->address, NULL);
	struct call *calls[COUNT_OF(before)];

	for (size_t i = 0; i < COUNT_OF(calls); i++)
		calls[i] = ask(client, NAMED(before[i].name), 20 * KIB, 0);
	AWAIT(old->held_count == COUNT_OF(calls));
	server_close(old, 0);

	struct server *successor = server_of(after, COUNT_OF(after), old->address);

	CHECK_EQ(number_that_ran(calls[0]), 4);
	for (size_t i = 1; i < COUNT_OF(calls); i++)
		CHECK_FAILS(calls[i], -ECONNRESET, GYRE_MAY_HAVE_RUN);
	CHECK_EQ(successor->runs, 1);
	CHECK(!gyre_channel_is_idempotent(client->channel, NAMED("hardens")));
}

TEST(calls_that_wait_through_a_drain_get_the_successors_numbers)
{
	struct gyre_server_opts opts = server_opts();

	opts.methods = before;
	opts.method_count = COUNT_OF(before);
	opts.max_requests = 1;
	opts.depth = 2;

	struct pair pair = pair_new(&opts, NULL);
	struct call *running = ask(pair.client, NAMED("goes"), 0, 0);
	struct call *deferred = ask(pair.client, NAMED("hardens"), 0, 0);
	struct call *queued = ask(pair.client, NAMED("softens"), 0, 0);
	struct call *obsolete = ask(pair.client, NAMED("goes"), 0, 0);

	AWAIT(server_stats(pair.server).waiting == 1);
	server_close(pair.server, NEVER);
	AWAIT(client_waiting(pair.client, GYRE_WAIT_LINK) > 0);

	struct call *novel = ask(pair.client, NAMED("comes"), 0, 0);
	struct listing *listing = list(pair.client, 0);

	server_release(pair.server);
	CHECK_OK(call_await(running)->error);
	server_of(after, COUNT_OF(after), pair.server->address);
	CHECK_EQ(number_that_ran(deferred), 1);
	CHECK_EQ(number_that_ran(queued), 2);
	CHECK_EQ(number_that_ran(novel), 3);
	CHECK_FAILS(obsolete, -ENOSYS, GYRE_NOT_RUN);
	CHECK_OK(done_await(&listing->done));
	CHECK(!strcmp(listing->methods[0].name, "comes"));
}

TEST(a_named_method_of_a_higher_class_passes_a_full_channel)
{
	static const struct gyre_method methods[] = {
		{ HOLD, 0, "low", handle_hold, .class_id = 0 },
		{ WORK, 0, "high", handle_work, .class_id = 2 },
	};
	struct server *server = server_of(methods, COUNT_OF(methods), NULL);
	struct gyre_channel_opts opts = channel_opts();

	opts.depth = 1;
	for (unsigned prefetch = 0; prefetch < 2; prefetch++) {
		opts.prefetch_names = prefetch;

		struct client *client = client_up(client_new(server->address, &opts));
		struct call *high = call_new(NAMED("high"), 64, 64);

		ask(client, HOLD, 0, 0);
		if (!prefetch) {
			CHECK_EQ(call_try(client, high), -EAGAIN);
			AWAIT(client->rooms);
		}
		AWAIT(gyre_channel_class_of(client->channel, &high->spec) == 2);
		CHECK(call_succeeds(call_start(client, high)));
		CHECK_EQ(call_try(client, call_new(NAMED("low"), 0, 0)), -EAGAIN);
	}
}
