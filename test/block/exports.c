/* SPDX-License-Identifier: BSD-3-Clause */

/* lib/block on disks in memory that fail on demand: named exports, and what fails a flush. */
#include "block/target.h"
#include "support.h"

#include <unistd.h>

#define DISK_BYTES 4096U

struct disk {
	char bytes[DISK_BYTES];
	_Atomic int next_error;
	const char *record;
};

static struct gyre *gyre;
static struct block_server *server;
static char address[GYRE_ADDRESS_MAX];

static int open_queue(void *disk, struct gyre_reactor *reactor, void **queue)
{
	*queue = disk;
	return 0;
}

static void close_queue(void *queue)
{
}

static void start(void *queue, struct block_job *job)
{
	const struct block_command *command = job->command;
	struct disk *disk = queue;
	int error = disk->next_error;

	disk->next_error = 0;
	if (!error && command->method == BLOCK_WRITE)
		memcpy(disk->bytes + command->offset, command->data->iov_base, command->length);
	job->done(error, job->arg);
}

static int stamp(void *disk, uint64_t size, struct block_stamp *result)
{
	memcpy(result->identity.bytes, &disk, sizeof(disk));
	return 0;
}

static int export(struct disk *disk, const char *name, bool is_default,
		  struct block_target **target)
{
	static const struct block_disk_ops ops = {
		.open_queue = open_queue, .close_queue = close_queue, .start = start, .stamp = stamp
	};
	struct block_target_opts opts = {
		.name = name,
		.is_default = is_default,
		.label = name,
		.record = disk->record,
		.ops = &ops,
		.disk = disk,
		.size = DISK_BYTES,
		.block_size = 1,
		.features = BLOCK_CAN_TRIM,
		.log.write = say,
	};

	return block_target_open(server, &opts, target);
}

static struct block_client *connect_to(const char *suffix)
{
	char whole[2 * GYRE_ADDRESS_MAX];

	snprintf(whole, sizeof(whole), "%s%s", address, suffix);
	return client_open(gyre, whole, (struct block_id){ 0 });
}

static int request(struct block_client *client, enum block_method method, uint32_t flags, char byte)
{
	return block_client_call(client, &(struct block_request){
						 .method = method,
						 .flags = flags,
						 .length = block_method_changes(method),
						 .data = &(struct iovec){ &byte, 1 },
						 .data_count = 1,
						 .deadline = gyre_now() + 20 * GYRE_SEC,
					 });
}

static void count_session(const struct gyre_session *session, void *count)
{
	++*(unsigned *)count;
}

static void exports_have_names(void)
{
	static struct disk one, two, three;
	struct block_target *first, *second, *unused;
	unsigned sessions = 0;

	must(export(&one, "one", true, &first));
	must(export(&two, "two", false, &second));
	require(export(&three, "two", false, &unused) == -EEXIST);
	require(export(&three, "three", true, &unused) == -EEXIST);
	require(export(&three, "", false, &unused) == -EINVAL);

	struct block_client *plain = connect_to(""), *named = connect_to("#two");
	struct block_client *lost = connect_to("#three");

	require(request(plain, BLOCK_WRITE, 0, 'a') == 0 && *one.bytes == 'a');
	require(request(named, BLOCK_WRITE, 0, 'b') == 0 && *two.bytes == 'b');
	require(request(lost, BLOCK_INFO, 0, 0) == -ENOENT);
	require(request(lost, BLOCK_WRITE, 0, 'c') == -ENOENT);
	block_target_visit(second, count_session, &sessions);
	require(sessions == 1);

	/* An export that goes takes only its own clients along, and they keep to its volume. */
	must(block_target_close(second));
	require(request(plain, BLOCK_WRITE, 0, 'd') == 0 && *one.bytes == 'd');
	must(export(&three, "two", false, &second));
	require(request(named, BLOCK_WRITE, 0, 'e') == -EMEDIUMTYPE && *three.bytes == 0);
	must(block_target_close(second));
	must(export(&two, "two", false, &second));
	require(request(named, BLOCK_WRITE, 0, 'f') == 0 && *two.bytes == 'f');
	require(request(named, BLOCK_SETTLE, 0, 0) == 0);
	client_close(plain);
	client_close(named);
	client_close(lost);
	must(block_target_close(first));
	must(block_target_close(second));
}

/* Returns the result of each flush that follows a request which the disk fails with `error`. */
static int flush_after(enum block_method method, uint32_t flags, int error, int expected)
{
	static struct disk disk;
	struct block_target *target;

	must(export(&disk, "disk", true, &target));

	struct block_client *client = connect_to("");

	disk.next_error = error;
	require(request(client, method, flags, 'x') == expected);

	int flushed = request(client, BLOCK_FLUSH, 0, 0);

	require(request(client, BLOCK_FLUSH, 0, 0) == flushed);
	client_close(client);
	require(block_target_close(target) == flushed);
	return flushed;
}

static void a_failed_sync_fails_later_flushes(void)
{
	require(flush_after(BLOCK_FLUSH, 0, -EIO, -EIO) == -EIO);
	require(flush_after(BLOCK_FLUSH, 0, -ENOSPC, -ENOSPC) == -ENOSPC);
	require(flush_after(BLOCK_WRITE, BLOCK_FUA, -EIO, -EIO) == -EIO);
	require(flush_after(BLOCK_ZERO, BLOCK_FUA, -EIO, -EIO) == -EIO);
	require(flush_after(BLOCK_TRIM, BLOCK_FUA, -EIO, -EIO) == -EIO);
	require(flush_after(BLOCK_WRITE, 0, -EIO, -EIO) == 0);
	require(flush_after(BLOCK_WRITE, BLOCK_FUA, -ENOSPC, -ENOSPC) == 0);
	require(flush_after(BLOCK_TRIM, BLOCK_FUA, -EOPNOTSUPP, 0) == 0);
}

/* One client's flush is told of the error, and another's comes only after a restart. */
static void a_failed_sync_fails_flushes_at_the_next_run(void)
{
	static char path[] = P_tmpdir "/gyre-record-XXXXXX";
	static struct disk disk = { .record = path };
	struct block_target *target;

	require(close(mkstemp(path)) == 0);
	must(export(&disk, "disk", true, &target));

	struct block_client *writer = connect_to(""), *flusher = connect_to("");

	require(request(writer, BLOCK_WRITE, 0, 'x') == 0);
	disk.next_error = -EIO;
	require(request(flusher, BLOCK_FLUSH, 0, 0) == -EIO);
	require(block_target_close(target) == -EIO);
	must(export(&disk, "disk", true, &target));
	require(request(writer, BLOCK_FLUSH, 0, 0) == -EIO);

	/* A change that is made after the loss outlasts a further restart. */
	require(request(flusher, BLOCK_WRITE, 0, 'y') == 0);
	must(block_target_close(target));
	must(export(&disk, "disk", true, &target));
	require(request(flusher, BLOCK_FLUSH, 0, 0) == 0);
	client_close(writer);
	client_close(flusher);
	must(block_target_close(target));
	unlink(path);
}

int main(void)
{
	gyre = runtime_start();

	struct gyre_reactor *reactor = gyre_reactor_at(gyre, 0);

	must(block_server_create(&(struct block_server_opts){ .gyre = gyre,
							      .reactors = &reactor,
							      .reactor_count = 1 },
				 &server));
	must(gyre_server_listen(block_server_transport(server), "tcp://127.0.0.1:0", address));
	exports_have_names();
	a_failed_sync_fails_later_flushes();
	a_failed_sync_fails_flushes_at_the_next_run();
	must(block_server_close(server, 0));
	gyre_stop(gyre, 0);
	return EXIT_SUCCESS;
}
