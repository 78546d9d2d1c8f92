/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The life of a request: check it, claim its range, give one buffer to the disk and to every
 * mirror, reply when all have answered, and release the range when none of them can act any more.
 */
#include "worker.h"

#include "console.h"

#include <stdlib.h>
#include <sys/param.h>

/* Reads have their own requests and buffers, and so go on while changes wait for a mirror. */
enum {
	CLASS_CHANGE,
	CLASS_READ,
	CLASSES,
};

#define CLASS_REQUESTS 256U
#define REQUESTS       (CLASSES * CLASS_REQUESTS)

/*
 * Linux keeps the page cache and O_DIRECT in step only if they do not touch a folio at the same
 * time. So whatever goes through the cache claims this much around itself, even a read.
 */
#define FOLIO_MAX (UINT64_C(2) << 20)

struct io {
	struct worker *worker;
	struct gyre_request *request;
	struct command command;
	struct claim claim;
	bool parked;
	bool claimed;
	struct job job;
	struct copy copies[MIRRORS_MAX];
	unsigned unanswered; /* the disk and the mirrors that the reply waits for */
	unsigned unsettled;  /* those that must finish before its range is released */
	int status;
	SLIST_ENTRY(io) entry;
	TAILQ_ENTRY(io) parking;
};

static void reply_status(struct gyre_request *request, int status)
{
	gyre_reply(request, &(struct gyre_reply){ .status = status });
}

/* Every io ends here. */
static void io_free(struct io *io)
{
	struct worker *worker = io->worker;

	if (io->claimed)
		order_release(&worker->target->order, &io->claim);
	SLIST_INSERT_HEAD(&worker->spare, io, entry);
	if (--worker->busy == 0 && worker->stopping)
		latch_open(&worker->idle);
}

/* These tell a client that nothing was done. But a command's other parts may have taken effect. */
static bool is_refusal(int error)
{
	return error == -EINVAL || error == -EOPNOTSUPP || error == -ERANGE || error == -EROFS ||
	       error == -EBUSY || error == -EMSGSIZE;
}

static void part_answered(int error, void *arg)
{
	struct io *io = arg;

	if (io->status == 0)
		io->status = is_refusal(error) ? -EIO : error;
	if (--io->unanswered > 0)
		return;
	if (io->command.method == BLOCK_READ && io->status == 0)
		gyre_reply(io->request,
			   &(struct gyre_reply){ .payload_len = io->command.args.length });
	else
		reply_status(io->request, io->status);
}

static void part_settled(void *arg)
{
	struct io *io = arg;

	if (--io->unsettled == 0)
		io_free(io);
}

static void disk_done(int error, void *arg)
{
	struct io *io = arg;
	struct worker *worker = io->worker;

	if (error)
		command_log_failure(&io->command, &worker->quiet_until, "disk",
				    worker->target->disk.path, error, "");
	part_answered(error, io);
	part_settled(io);
}

static void carry_out(struct io *io)
{
	struct worker *worker = io->worker;
	unsigned mirrors = io->command.method == BLOCK_READ ? 0 : worker->target->mirror_count;

	io->status = 0;
	io->unanswered = io->unsettled = 1 + mirrors;
	io->job = (struct job){ .command = &io->command, .done = disk_done, .arg = io };
	ring_start(&worker->ring, &io->job);
	for (unsigned i = 0; i < mirrors; i++) {
		io->copies[i] = (struct copy){
			.command = &io->command,
			.deadline = gyre_now() + gyre_request_time_left(io->request),
			.answered = part_answered,
			.settled = part_settled,
			.arg = io,
		};
		mirror_send(&worker->mirrors[i], &io->copies[i]);
	}
}

static void refuse(struct io *io, int status)
{
	reply_status(io->request, status);
	io_free(io);
}

static void drop(struct io *io)
{
	refuse(io, gyre_request_time_left(io->request) ? -ECANCELED : -ETIMEDOUT);
}

/* No copy may take a change that another is bound to refuse. */
static int check_mirrors(struct io *io)
{
	struct worker *worker = io->worker;
	int error = 0;

	if (!block_method_changes(io->command.method))
		return 0;
	for (unsigned i = 0; i < worker->target->mirror_count && !error; i++)
		error = mirror_check(&worker->mirrors[i], &io->command);
	return error;
}

/* Once it has started, a change goes to every copy, whatever becomes of its caller. */
static void on_granted(void *arg)
{
	struct io *io = arg;
	struct gyre_session *session = gyre_request_session(io->request);
	uintptr_t term = (uintptr_t)gyre_session_user(session);

	/* Another primary has come. If this one lives after all, it asks for a new session. */
	if (term && term != io->worker->target->order.term)
		gyre_session_evict(session);
	if (gyre_request_cancelled(io->request) || gyre_request_time_left(io->request) == 0) {
		drop(io);
		return;
	}

	int error = check_mirrors(io);

	if (error)
		refuse(io, error);
	else
		carry_out(io);
}

static void unpark(struct io *io)
{
	TAILQ_REMOVE(&io->worker->parked, io, parking);
	io->parked = false;
}

static void on_cancel(struct gyre_request *request, void *arg)
{
	struct io *io = arg;

	if (io->parked) {
		unpark(io);
		check_mirrors(io); /* so that the log names the one that is away */
		drop(io);
	} else if (order_withdraw(&io->worker->target->order, &io->claim)) {
		io->claimed = false;
		drop(io);
	}
}

static void watch_for_cancel(struct io *io)
{
	if (gyre_request_on_cancel(io->request, on_cancel, io) == -ECANCELED)
		on_cancel(io->request, io);
}

static void claim_range(struct io *io, uint64_t unit)
{
	const struct block_args *args = &io->command.args;

	io->claimed = true;
	io->claim = (struct claim){
		.start = args->offset - args->offset % unit,
		.end = roundup(args->offset + args->length, unit),
		.reactor = io->worker->reactor,
		.granted = on_granted,
		.arg = io,
	};
	if (order_claim(&io->worker->target->order, &io->claim))
		on_granted(io);
	else
		watch_for_cancel(io);
}

static void proceed(struct io *io)
{
	if (ring_mixes_caching(&io->worker->ring, &io->command))
		claim_range(io, FOLIO_MAX);
	else if (block_method_changes(io->command.method))
		claim_range(io, 1);
	else
		carry_out(io);
}

static bool knows_mirrors(const struct worker *worker)
{
	for (unsigned i = 0; i < worker->target->mirror_count; i++) {
		if (!mirror_is_known(&worker->mirrors[i]))
			return false;
	}
	return true;
}

void worker_resume(void *arg)
{
	struct worker *worker = arg;
	struct io *io;

	while ((io = TAILQ_FIRST(&worker->parked)) && knows_mirrors(worker)) {
		unpark(io);
		proceed(io);
	}
}

static void begin(struct worker *worker, struct gyre_request *request,
		  const struct block_args *args)
{
	struct io *io = SLIST_FIRST(&worker->spare);

	SLIST_REMOVE_HEAD(&worker->spare, entry);
	worker->busy++;
	io->request = request;
	io->claimed = false;
	command_init(&io->command, request, args);
	io->parked = block_method_changes(io->command.method) && !knows_mirrors(worker);
	if (io->parked) {
		TAILQ_INSERT_TAIL(&worker->parked, io, parking);
		watch_for_cancel(io);
	} else {
		proceed(io);
	}
}

static void handle_io(struct gyre_request *request, void *arg)
{
	struct target *target = arg;
	struct worker *worker = &target->workers[gyre_session_shard(gyre_request_session(request))];
	struct block_args args;
	int error = block_request_check(&target->info, request, &args);

	if (error || (args.length == 0 && gyre_request_method(request) != BLOCK_FLUSH))
		reply_status(request, error);
	else if (SLIST_EMPTY(&worker->spare))
		reply_status(request, -EBUSY);
	else
		begin(worker, request, &args);
}

static void handle_info(struct gyre_request *request, void *arg)
{
	const struct target *target = arg;

	gyre_reply(request, &(struct gyre_reply){ .args = &target->wire_info,
						  .args_len = sizeof(target->wire_info) });
}

static int on_open(struct gyre_session *session, const void *greeting, size_t length, void *arg)
{
	struct target *target = arg;
	struct block_hello hello;
	int error = block_hello_check(&target->info, greeting, length, &hello);
	bool ousted;

	if (error || !hello.primary)
		return error;
	gyre_session_set_user(session, (void *)order_admit(&target->order, hello.primary, &ousted));
	if (ousted)
		console_say(BLOCK_TAKEOVER_FORMAT, gyre_session_peer(session));
	return 0;
}

void workers_serve(struct target *target, struct gyre_server_opts *opts)
{
	static const struct gyre_method methods[] = {
		{ BLOCK_INFO, GYRE_METHOD_IDEMPOTENT, "info", handle_info, .class_id = CLASS_READ },
		/* A read replies with data only once the disk has moved all of it. */
		{ BLOCK_READ, GYRE_METHOD_IDEMPOTENT | GYRE_METHOD_FILLS_REPLY, "read", handle_io,
		  .class_id = CLASS_READ },
		{ BLOCK_WRITE, 0, "write", handle_io, .class_id = CLASS_CHANGE },
		{ BLOCK_FLUSH, GYRE_METHOD_IDEMPOTENT, "flush", handle_io,
		  .class_id = CLASS_CHANGE },
		{ BLOCK_TRIM, 0, "trim", handle_io, .class_id = CLASS_CHANGE },
		{ BLOCK_ZERO, 0, "zero", handle_io, .class_id = CLASS_CHANGE },
	};

	opts->methods = methods;
	opts->method_count = sizeof(methods) / sizeof(*methods);
	opts->arg = target;
	opts->max_payload = TRANSFER_MAX;
	opts->depth = opts->max_requests = CLASS_REQUESTS;
	opts->greeting = &target->wire_info;
	opts->greeting_len = sizeof(target->wire_info);
	opts->on_open = on_open;
}

/* An io outlives its request while a mirror may still run it, and that fills a slot there. */
uint32_t worker_capacity(const struct target *target)
{
	return REQUESTS + target->mirror_count * CLASS_REQUESTS;
}

static void open_ring(void *arg)
{
	struct worker *worker = arg;

	ring_open(&worker->ring, worker->reactor, &worker->target->disk, REQUESTS);
}

bool worker_start(struct worker *worker, struct target *target, struct gyre_reactor *reactor)
{
	uint32_t capacity = worker_capacity(target);

	*worker = (struct worker){ .target = target, .reactor = reactor };
	TAILQ_INIT(&worker->parked);
	latch_init(&worker->idle);
	worker->ios = calloc(capacity, sizeof(*worker->ios));
	if (!worker->ios) {
		console_say("out of memory");
		return false;
	}
	for (struct io *io = worker->ios; io < worker->ios + capacity; io++) {
		io->worker = worker;
		SLIST_INSERT_HEAD(&worker->spare, io, entry);
	}
	gyre_reactor_post_wait(reactor, open_ring, worker);
	return worker->ring.poller != NULL;
}

static void wind_down(void *arg)
{
	struct worker *worker = arg;

	for (unsigned i = 0; i < worker->target->mirror_count; i++)
		mirror_close(&worker->mirrors[i]);
	worker->stopping = true;
	if (worker->busy == 0)
		latch_open(&worker->idle);
}

static void close_ring(void *arg)
{
	struct worker *worker = arg;

	ring_close(&worker->ring);
	gyre_reactor_stats(worker->reactor, &worker->stats, sizeof(worker->stats));
}

void worker_stop(struct worker *worker)
{
	gyre_reactor_post_wait(worker->reactor, wind_down, worker);
	latch_wait(&worker->idle);
	gyre_reactor_post_wait(worker->reactor, close_ring, worker);
	free(worker->ios);
}
