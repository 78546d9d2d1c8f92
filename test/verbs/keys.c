/* SPDX-License-Identifier: BSD-3-Clause */

/* What a server can reach of its client's memory, tried with WRITEs that Gyre knows nothing of. */
#include "rig.h"

#define BYTES (64 * KIB)
#define SEED  7

#define SOFT_ROCE_VENDOR 0xffffffU

/* A registration with a pattern, whose middle third is lent to a call. */
struct scene {
	struct rig rig;
	uint8_t *memory;
	struct iovec middle;
};

/* By trial, since a device may claim windows that it lacks. Gyre uses none on iWARP. */
static bool device_has_windows(void)
{
	struct ibv_context *context = shim_queue_pair(CLIENT)->context;
	struct ibv_device_attr device;

	CHECK_OK(ibv_query_device(context, &device));
	if (context->device->transport_type == IBV_TRANSPORT_IWARP ||
	    !(device.device_cap_flags &
	      (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)))
		return false;

	struct ibv_pd *domain = ibv_alloc_pd(context);

	CHECK(domain);

	struct ibv_mw *window = ibv_alloc_mw(domain, IBV_MW_TYPE_2);

	if (window)
		CHECK_OK(ibv_dealloc_mw(window));
	CHECK_OK(ibv_dealloc_pd(domain));
	return window != NULL;
}

#define NEED_WINDOWS()                                                                             \
	do {                                                                                       \
		if (!device_has_windows())                                                         \
			SKIP("the device has no memory windows, so no server is given a key");     \
	} while (0)

static struct scene *scene_new(const struct gyre_channel_opts *opts)
{
	struct scene *scene = scratch(sizeof(*scene));

	scene->rig = rig_serve("plain", NULL);
	scene->rig.client = rig_connect(scene->rig, opts);
	scene->memory = rig_memory(scene->rig, 3 * BYTES)->iov_base;
	scene->middle = (struct iovec){ scene->memory + BYTES, BYTES };
	return scene;
}

/* Starts a read that the server holds, and returns its window. */
static struct target hold_read(struct scene *scene, struct call **call)
{
	*call = ask_with(scene->rig.client, HOLD, NULL, &scene->middle);
	AWAIT(scene->rig.server->held_count);

	struct target window = shim_counts().latest_window;

	CHECK(window.address == scene->middle.iov_base);
	CHECK_EQ(window.length, BYTES);
	return window;
}

/*
 * On the newest link, whose client stands still: it would hang up, and some devices then discard
 * the completion.
 */
static int probe(struct client *client, const uint8_t *address, uint32_t key)
{
	reactor_pause(client->reactor);
	CHECK_OK(shim_probe(shim_queue_pair(SERVER), address, key));
	AWAIT(shim_probe_status() != SHIM_NO_ANSWER);
	reactor_resume(client->reactor);
	return shim_probe_status();
}

static bool is_refused(struct client *client, uint8_t *address, uint32_t key)
{
	pattern_fill_flat(address, SHIM_PROBE_BYTES, SEED);
	return probe(client, address, key) == IBV_WC_REM_ACCESS_ERR &&
	       pattern_holds_flat(address, SHIM_PROBE_BYTES, SEED);
}

static bool gets_through(struct client *client, uint8_t *address, uint32_t key)
{
	*address = 0;
	return probe(client, address, key) == IBV_WC_SUCCESS && *address == UINT8_MAX;
}

static void finish(struct scene *scene, struct call *call)
{
	server_answer(scene->rig.server, server_take(scene->rig.server));
	CHECK(call_succeeds(call));
}

TEST(a_key_is_useless_after_its_call)
{
	struct scene *scene = scene_new(NULL);

	NEED_WINDOWS();

	struct call *call;
	struct target window = hold_read(scene, &call);

	CHECK(gets_through(scene->rig.client, window.address, window.key));
	finish(scene, call);
	CHECK(is_refused(scene->rig.client, window.address, window.key));
	CHECK(works_after_reconnects(scene->rig.client, 1));
}

TEST(a_key_does_not_open_the_next_call_on_the_same_memory)
{
	struct scene *scene = scene_new(NULL);

	NEED_WINDOWS();

	struct call *call;
	struct target first = hold_read(scene, &call);

	finish(scene, call);
	hold_read(scene, &call);
	CHECK(is_refused(scene->rig.client, first.address, first.key));
	finish(scene, call);
}

static void check_both_edges(struct scene *scene)
{
	static const ptrdiff_t edges[] = { 0, BYTES - SHIM_PROBE_BYTES };
	struct client *client = scene->rig.client;

	for (unsigned i = 0; i < COUNT_OF(edges); i++) {
		struct call *call;
		struct target window = hold_read(scene, &call);

		CHECK(gets_through(client, window.address + edges[i], window.key));
		CHECK(is_refused(client, window.address + edges[i] + (i ? 1 : -1), window.key));
		finish(scene, call);
	}
}

TEST(a_key_is_useless_one_byte_outside_a_registration_that_its_call_fills)
{
	struct scene *scene = scene_new(NULL);

	NEED_WINDOWS();
	CHECK_OK(gyre_memory_unregister(scene->rig.gyre, scene->memory));
	CHECK_OK(gyre_memory_register(scene->rig.gyre, scene->middle.iov_base, BYTES));
	check_both_edges(scene);
}

/* hold_read() checks on every device that the bind names the call's bytes and no others. */
TEST(a_key_is_useless_one_byte_outside_its_window)
{
	struct scene *scene = scene_new(NULL);

	NEED_WINDOWS();

	struct ibv_device_attr device;

	CHECK_OK(ibv_query_device(shim_queue_pair(CLIENT)->context, &device));
	if (device.vendor_id == SOFT_ROCE_VENDOR)
		SKIP("Soft-RoCE checks the bounds of the registration, not of the window");
	check_both_edges(scene);
}

TEST(a_key_is_useless_on_another_connection)
{
	struct scene *scene = scene_new(NULL);

	NEED_WINDOWS();

	struct call *call;
	struct target window = hold_read(scene, &call);

	CHECK(gets_through(scene->rig.client, window.address, window.key));
	CHECK(is_refused(rig_connect(scene->rig, NULL), window.address, window.key));
	finish(scene, call);
	CHECK_EQ(client_stats(scene->rig.client).reconnects, 0);
}

TEST(the_key_to_a_payload_cannot_write)
{
	struct scene *scene = scene_new(NULL);

	NEED_WINDOWS();

	struct call *call = ask_with(scene->rig.client, HOLD, &scene->middle, NULL);

	AWAIT(scene->rig.server->held_count);
	CHECK(shim_counts().latest_window.address == scene->middle.iov_base);
	CHECK(is_refused(scene->rig.client, scene->middle.iov_base,
			 shim_counts().latest_window.key));
	finish(scene, call);
}

/* Besides, the shim aborts if any registration asks for remote rights. */
TEST(the_pools_own_key_opens_nothing)
{
	struct rig rig = rig_new("plain");
	struct target pool = shim_counts().first_registration;
	void *buffer;

	CHECK_OK(gyre_buffer_alloc(rig.gyre, NULL, KIB, &buffer));
	CHECK((uintptr_t)buffer - (uintptr_t)pool.address < pool.length);
	CHECK(is_refused(rig.client, buffer, pool.key));
	CHECK_OK(gyre_buffer_free(rig.gyre, NULL, buffer));
}

static struct call *hold_read_with_near_deadline(struct scene *scene)
{
	struct call *model = call_new(HOLD, 0, 0);

	call_set_reply(model, &scene->middle, 1);
	return start_with_near_deadline((struct pair){ scene->rig.server, scene->rig.client },
					model);
}

TEST(a_read_that_timed_out_has_closed_its_window)
{
	struct scene *scene = scene_new(NULL);

	NEED_WINDOWS();

	struct call *call = hold_read_with_near_deadline(scene);
	struct target window = shim_counts().latest_window;
	struct gyre_request *request = server_take(scene->rig.server);

	AWAIT(gyre_request_cancelled(request));
	server_answer(scene->rig.server, request);
	CHECK_EQ(call_await(call)->error, -ETIMEDOUT);
	CHECK_EQ(client_stats(scene->rig.client).reconnects, 0);
	CHECK(is_refused(scene->rig.client, window.address, window.key));
}

TEST(a_stalled_server_cannot_write_to_a_read_that_was_given_up)
{
	struct gyre_channel_opts opts = rig_channel_opts();

	opts.grace_ns = 100 * GYRE_MSEC;

	struct scene *scene = scene_new(&opts);

	NEED_WINDOWS();

	struct call *call;
	struct target window = hold_read(scene, &call);
	struct ibv_qp *qp = shim_queue_pair(SERVER);

	CHECK(gets_through(scene->rig.client, window.address, window.key));
	reactor_pause(scene->rig.server->reactor);
	call_cancel(call);
	CHECK_FAILS(call, -ECANCELED, GYRE_MAY_HAVE_RUN);

	pattern_fill_flat(scene->memory, 3 * BYTES, SEED);
	CHECK_OK(shim_probe(qp, window.address, window.key));
	reactor_resume(scene->rig.server->reactor);
	server_release(scene->rig.server);
	CHECK(works_after_reconnects(scene->rig.client, 1));
	CHECK(shim_probe_status() != IBV_WC_SUCCESS);
	CHECK(pattern_holds_flat(scene->memory, 3 * BYTES, SEED));
}
