/* SPDX-License-Identifier: BSD-3-Clause */

/* bdev_gyre, against a target that answers when the test says so. */
#include "bdev/disk.h"
#include "host.h"

#define BLOCK    512U
#define DEPTH    4U
#define PATIENT  3600000U
#define HASTY_MS 500U

static const struct block_info geometry = {
	.magic = BLOCK_MAGIC,
	.size = MIB,
	.block_size = 1,
	.max_transfer = MIB,
	.max_extent = MIB,
};

struct rig {
	struct gyre_request *held[4 * DEPTH];
	unsigned held_count;
	unsigned arrivals;
	struct block_info info; /* that the next target greets with */
	struct gyre_server *server;
	struct gyre_reactor *reactor; /* the server's */
	char address[GYRE_ADDRESS_MAX];
	struct spdk_bdev_desc *desc;
	struct spdk_io_channel *channels[THREADS];
};

static void hold(struct gyre_request *request, void *arg)
{
	struct rig *rig = arg;

	rig->held[rig->held_count++] = request;
	rig->arrivals++;
}

static void describe(struct gyre_request *request, void *arg)
{
	const struct rig *rig = arg;

	gyre_reply(request,
		   &(struct gyre_reply){ .args = &rig->info, .args_len = sizeof(rig->info) });
}

static void answer(struct rig *rig, int status)
{
	SPIN(rig->held_count > 0);
	CHECK_OK(
		gyre_reply(rig->held[--rig->held_count], &(struct gyre_reply){ .status = status }));
}

static void ignore_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *unused)
{
}

static void target_stop(struct rig *rig)
{
	struct done *closed = done_new();

	gyre_server_close(rig->server, 0, note_done, closed);
	done_await(closed);
}

static void rig_end(void *arg)
{
	struct rig *rig = arg;

	for (unsigned i = 1; i < THREADS; i++) {
		spdk_set_thread(threads[i]);
		spdk_put_io_channel(rig->channels[i]);
	}
	spdk_set_thread(threads[0]);
	spdk_bdev_close(rig->desc);
	bdevs_stop();
	target_stop(rig);
}

/* A stranger has the same methods, but does not greet as a block target. */
static void target_start(struct rig *rig, const char *address, bool stranger)
{
	const struct gyre_method methods[] = {
		{ BLOCK_INFO, GYRE_METHOD_IDEMPOTENT, "info", describe, .class_id = 0 },
		{ BLOCK_READ, GYRE_METHOD_IDEMPOTENT, "read", hold, .class_id = 0 },
		{ BLOCK_WRITE, 0, "write", hold, .class_id = 0 },
		{ BLOCK_FLUSH, GYRE_METHOD_IDEMPOTENT, "flush", hold, .class_id = 0 },
	};
	struct gyre_server_opts opts;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = COUNT_OF(methods);
	opts.arg = rig;
	opts.greeting = &rig->info;
	opts.greeting_len = stranger ? 0 : sizeof(rig->info);
	CHECK_OK(gyre_server_create(shared_runtime(), &opts, &rig->server));
	CHECK_OK(gyre_server_join(rig->server, rig->reactor, NULL));
	CHECK_OK(gyre_server_listen(rig->server, address, rig->address));
}

static void note_created(int error, const char *text, void *done)
{
	note_done(error, done);
}

/* The threads after the first have a channel each. */
static struct rig *rig_new(uint32_t timeout_ms)
{
	struct rig *rig = scratch(sizeof(*rig));
	struct done *created = done_new();

	rig->info = geometry;
	rig->reactor = reactor_new();
	target_start(rig, test_address, false);
	bdevs_start();
	disk_create(&(struct disk_opts){ strdup("remote"), strdup(rig->address),
					 .queue_depth = DEPTH, .timeout_ms = timeout_ms },
		    note_created, created);
	CHECK_OK(done_spin(created));
	CHECK_OK(spdk_bdev_open_ext("remote", true, ignore_event, NULL, &rig->desc));
	for (unsigned i = 1; i < THREADS; i++) {
		spdk_set_thread(threads[i]);
		rig->channels[i] = spdk_bdev_get_io_channel(rig->desc);
		CHECK(rig->channels[i]);
	}
	defer(rig_end, rig);
	return rig;
}

static void note_io(struct spdk_bdev_io *bdev_io, bool success, void *done)
{
	int error;

	spdk_bdev_io_get_aio_status(bdev_io, &error);
	spdk_bdev_free_io(bdev_io);
	note_done(error, done);
}

static struct done *submit(struct rig *rig, unsigned thread, enum spdk_bdev_io_type type)
{
	struct spdk_io_channel *channel = rig->channels[thread];
	struct done *done = done_new();

	spdk_set_thread(threads[thread]);
	if (type == SPDK_BDEV_IO_TYPE_RESET)
		CHECK_OK(spdk_bdev_reset(rig->desc, channel, note_io, done));
	else if (type == SPDK_BDEV_IO_TYPE_FLUSH)
		CHECK_OK(spdk_bdev_flush(rig->desc, channel, 0, BLOCK, note_io, done));
	else
		CHECK_OK((type == SPDK_BDEV_IO_TYPE_READ ? spdk_bdev_read : spdk_bdev_write)(
			rig->desc, channel, scratch(BLOCK), 0, BLOCK, note_io, done));
	return done;
}

#define SUBMIT(rig, thread, type) submit(rig, thread, SPDK_BDEV_IO_TYPE_##type)

TEST(io_beyond_the_queue_depth_waits_in_the_bdev_layer)
{
	struct rig *rig = rig_new(PATIENT);
	struct done *writes[3 * DEPTH];

	for (size_t i = 0; i < COUNT_OF(writes); i++)
		writes[i] = SUBMIT(rig, 1, WRITE);
	SPIN(rig->held_count >= DEPTH);
	spin_for(20 * GYRE_MSEC);
	CHECK_EQ(rig->held_count, DEPTH);
	for (size_t i = 0; i < COUNT_OF(writes); i++)
		answer(rig, 0);
	for (size_t i = 0; i < COUNT_OF(writes); i++)
		CHECK_OK(done_spin(writes[i]));
}

TEST(the_targets_errno_arrives_and_a_short_read_fails)
{
	struct rig *rig = rig_new(PATIENT);
	struct done *io = SUBMIT(rig, 1, WRITE);

	answer(rig, -ENOSPC);
	CHECK_EQ(done_spin(io), -ENOSPC);
	io = SUBMIT(rig, 1, READ);
	answer(rig, 0);
	CHECK_EQ(done_spin(io), -EPROTO);
}

/* Returns what becomes of a write that the next server at the address answers with 0. */
static int write_to_successor(struct rig *rig, bool stranger)
{
	const struct disk *disk = spdk_bdev_desc_get_bdev(rig->desc)->ctxt;

	target_stop(rig);
	target_start(rig, disk->opts.address, stranger);

	struct done *write;

	/* Until the client has noticed that a stranger has gone, it sends nothing. */
	do {
		write = SUBMIT(rig, 1, WRITE);
		SPIN(rig->held_count > 0 || write->count > 0);
	} while (!stranger && write->count > 0 && write->error == -EPROTO);
	if (rig->held_count > 0)
		answer(rig, 0);
	return done_spin(write);
}

TEST(only_a_block_target_can_acknowledge_a_write)
{
	struct rig *rig = rig_new(PATIENT);

	CHECK_EQ(write_to_successor(rig, true), -EPROTO);
	CHECK_OK(write_to_successor(rig, false));
}

/* Returns what becomes of a flush that the target answers with 0. Its thread never writes. */
static int flush(struct rig *rig)
{
	struct done *done = SUBMIT(rig, 2, FLUSH);

	answer(rig, 0);
	return done_spin(done);
}

TEST(flushes_fail_after_a_reboot_with_unflushed_writes)
{
	struct rig *rig = rig_new(PATIENT);

	CHECK_OK(write_to_successor(rig, false));
	CHECK_OK(write_to_successor(rig, false));
	CHECK_OK(flush(rig));
	rig->info.boot++;
	CHECK_OK(write_to_successor(rig, false));
	CHECK_OK(flush(rig));
	CHECK_OK(write_to_successor(rig, false));
	rig->info.boot++;
	CHECK_OK(write_to_successor(rig, false));
	CHECK_EQ(flush(rig), -EIO);
	CHECK_EQ(flush(rig), -EIO);
}

TEST(a_flush_does_not_cover_a_write_that_passes_it)
{
	struct rig *rig = rig_new(PATIENT);
	struct done *early = SUBMIT(rig, 2, FLUSH);

	SPIN(rig->held_count == 1);

	struct done *write = SUBMIT(rig, 1, WRITE);

	SPIN(rig->held_count == 2);
	answer(rig, 0);
	CHECK_OK(done_spin(write));
	answer(rig, 0);
	CHECK_OK(done_spin(early));
	rig->info.boot++;
	CHECK_OK(write_to_successor(rig, false));
	CHECK_EQ(flush(rig), -EIO);
}

TEST(a_reset_waits_for_another_threads_write)
{
	struct rig *rig = rig_new(PATIENT);
	struct done *write = SUBMIT(rig, 2, WRITE);
	struct done *reset = SUBMIT(rig, 1, RESET);

	SPIN(rig->held_count == 1);
	spin_for(20 * GYRE_MSEC);
	CHECK_EQ(reset->count, 0);
	answer(rig, 0);
	CHECK_OK(done_spin(reset));
	CHECK_EQ(write->count, 1);
	CHECK_OK(write->error);
}

/* Returns a write that the target holds, and whose time has run out. */
static struct done *stall_write(struct rig *rig)
{
	struct done *write = SUBMIT(rig, 2, WRITE);

	SPIN(rig->held_count == 1 && gyre_request_cancelled(rig->held[0]));
	return write;
}

TEST(nothing_overtakes_a_write_that_timed_out)
{
	struct rig *rig = rig_new(HASTY_MS * slowdown());

	CHECK_EQ(done_spin(stall_write(rig)), -ETIMEDOUT);
	CHECK_EQ(done_spin(SUBMIT(rig, 1, WRITE)), -ETIMEDOUT);
	CHECK_EQ(done_spin(SUBMIT(rig, 1, RESET)), -EIO);
	CHECK_EQ(rig->arrivals, 1);

	answer(rig, 0);
	CHECK_OK(done_spin(SUBMIT(rig, 1, RESET)));

	struct done *write = SUBMIT(rig, 1, WRITE);

	answer(rig, 0);
	CHECK_OK(done_spin(write));
}

TEST(a_doubt_outlives_the_channel_that_it_arose_on)
{
	struct rig *rig = rig_new(HASTY_MS * slowdown());

	CHECK_EQ(done_spin(stall_write(rig)), -ETIMEDOUT);
	spdk_put_io_channel(rig->channels[2]);
	SPIN(!spdk_thread_has_pollers(threads[2]));
	rig->channels[2] = spdk_bdev_get_io_channel(rig->desc);
	CHECK_EQ(done_spin(SUBMIT(rig, 2, RESET)), -EIO);
	CHECK_EQ(done_spin(SUBMIT(rig, 2, WRITE)), -ETIMEDOUT);
	CHECK_EQ(rig->arrivals, 1);
	answer(rig, 0);
}
