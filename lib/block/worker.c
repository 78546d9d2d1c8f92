/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The life of a request: check it, claim its range, pass the gate, give one buffer to the disk and
 * to every mirror, reply when all have answered, and release the range when none can act any more.
 */
#include "block/internal.h"
#include "block/range.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

enum io_state {
	IO_CLAIMING, /* an earlier claim stands in its way */
	IO_PARKED,   /* the gate has it wait, without a claim */
	IO_RUNNING,  /* it goes to every copy now, whatever becomes of its caller */
};

/* The part of an io that goes to one mirror. */
struct forward {
	struct io *io;
	struct mirror *mirror;
	struct block_request request;
};

struct io {
	struct worker *worker;
	struct gyre_request *request;
	struct passage passage;
	enum io_state state;
	bool is_sum; /* the command reads into buffers of the io's own */
	bool claimed;
	struct claim claim;
	struct block_job job;
	unsigned unanswered; /* the disk and the mirrors that the reply waits for */
	unsigned unsettled;  /* those that must finish before its range is released */
	int status;
	bool bounced; /* by a mirror that must be joined first */
	SLIST_ENTRY(io) entry;
	TAILQ_ENTRY(io) parking;
	struct forward forwards[];
};

/* A refusal for being the wrong copy says which one this is. */
static void reply_status(struct worker *worker, struct gyre_request *request, int status)
{
	struct gyre_reply reply = { .status = status };

	if (status == -EMEDIUMTYPE || status == -ESTALE) {
		reply.args = &worker->view.info;
		reply.args_len = sizeof(worker->view.info);
	}
	gyre_reply(request, &reply);
}

static void release_range(struct io *io)
{
	if (io->claimed)
		order_release(&io->worker->target->order, &io->claim);
	io->claimed = false;
}

void worker_finish_one(struct worker *worker)
{
	if (--worker->busy == 0 && worker->stopping)
		latch_open(&worker->idle);
}

/* Every io ends here. */
static void io_free(struct io *io)
{
	release_range(io);
	SLIST_INSERT_HEAD(&io->worker->spare, io, entry);
	worker_finish_one(io->worker);
}

static void reply_with_sum(struct io *io)
{
	struct worker *worker = io->worker;
	struct block_command *command = &io->passage.command;
	struct block_sum sum = io->status ? (struct block_sum){ 0 } : range_sum(command);

	range_free(gyre_reactor_runtime(worker->reactor), worker->reactor, command);
	gyre_reply(io->request, &(struct gyre_reply){ .status = io->status,
						      .args = &sum,
						      .args_len = sizeof(sum) });
}

/* These tell a client that nothing was done. But a command's other parts may have taken effect. */
static bool is_refusal(int error)
{
	return error == -EINVAL || error == -EOPNOTSUPP || error == -ERANGE || error == -EROFS ||
	       error == -EBUSY || error == -EMSGSIZE || error == -EAGAIN || error == -EMEDIUMTYPE;
}

static int status_for(const struct io *io, int error)
{
	/* A trim need not do anything. Only a primary is told, since its copies may now differ. */
	if (io->passage.command.method == BLOCK_TRIM && error == -EOPNOTSUPP)
		return io->passage.term ? error : 0;
	return is_refusal(error) ? -EIO : error;
}

/* An io that a mirror has bounced starts over, since that copy may have to be compared first. */
static bool is_to_be_redone(const struct io *io)
{
	return io->bounced && io->status == 0;
}

static void part_answered(struct io *io, int error)
{
	const struct block_command *command = &io->passage.command;

	io->status = io->status ?: status_for(io, error);
	if (--io->unanswered > 0 || is_to_be_redone(io))
		return;
	if (io->is_sum)
		reply_with_sum(io);
	else if (command->method == BLOCK_READ && io->status == 0)
		gyre_reply(io->request, &(struct gyre_reply){ .payload_len = command->length });
	else
		reply_status(io->worker, io->request, io->status);
}

static void park(struct io *io);

static void part_settled(struct io *io)
{
	if (--io->unsettled > 0)
		return;
	if (is_to_be_redone(io))
		park(io);
	else
		io_free(io);
}

static void disk_done(int error, void *arg)
{
	struct io *io = arg;
	struct block_target *target = io->worker->target;
	const struct block_command *command = &io->passage.command;

	error = target_note_result(target, command, error);
	if (error && block_method_changes(command->method)) {
		for (unsigned i = 0; i < target->mirror_count; i++)
			repair_mark(&target->mirrors[i].repair, command->offset, command->length);
	}
	part_answered(io, error);
	part_settled(io);
}

static void mirror_answered(int error, void *arg)
{
	struct forward *forward = arg;
	const struct block_request *request = &forward->request;

	if (error && block_method_changes(request->method))
		repair_mark(&forward->mirror->repair, request->offset, request->length);
	if (error == -EIO && (request->method == BLOCK_FLUSH || (request->flags & BLOCK_FUA)))
		forward->mirror->failed_a_sync = true;
	forward->io->bounced |= error == -EAGAIN;
	part_answered(forward->io, error == -EAGAIN ? 0 : error);
}

static void mirror_settled(void *forward)
{
	part_settled(((struct forward *)forward)->io);
}

static void carry_out(struct io *io)
{
	struct worker *worker = io->worker;
	struct block_target *target = worker->target;
	const struct block_command *command = &io->passage.command;
	unsigned mirrors = command->method == BLOCK_READ ? 0 : target->mirror_count;
	uint64_t deadline = mirrors ? gyre_now() + gyre_request_time_left(io->request) : 0;

	io->state = IO_RUNNING;
	io->status = 0;
	io->bounced = false;
	io->unanswered = io->unsettled = 1 + mirrors;
	io->job.command = command;
	io->job.done = disk_done;
	io->job.arg = io;
	target->opts.ops->start(worker->queue, &io->job);
	for (unsigned i = 0; i < mirrors; i++) {
		struct forward *forward = &io->forwards[i];

		/* A mirror without a term seems blank, and gets all once that is certain. */
		if (!worker->view.mirrors[i].term) {
			part_answered(io, 0);
			part_settled(io);
			continue;
		}
		forward->io = io;
		forward->mirror = &target->mirrors[i];
		forward->request = (struct block_request){
			.method = command->method,
			.flags = command->flags,
			.offset = command->offset,
			.length = command->length,
			.data = command->data,
			.data_count = command->segments,
			.deadline = deadline,
			.done = mirror_answered,
			.settled = mirror_settled,
			.arg = forward,
			.term = worker->view.mirrors[i].term,
		};
		block_client_submit(worker->clients[i], &forward->request);
	}
}

static void conclude(struct io *io, int status)
{
	reply_status(io->worker, io->request, status);
	io_free(io);
}

static void drop(struct io *io)
{
	conclude(io, gyre_request_time_left(io->request) ? -ECANCELED : -ETIMEDOUT);
}

static void unpark(struct io *io)
{
	TAILQ_REMOVE(&io->worker->parked, io, parking);
	io->worker->target->parked--;
}

static void on_cancel(struct gyre_request *request, void *arg)
{
	struct io *io = arg;

	if (io->state == IO_PARKED) {
		unpark(io);
		gate_report_expiry(io->worker, &io->passage);
		drop(io);
	} else if (io->state == IO_CLAIMING &&
		   order_withdraw(&io->worker->target->order, &io->claim)) {
		io->claimed = false;
		drop(io);
	}
}

static void wait_as(struct io *io, enum io_state state)
{
	io->state = state;
	if (gyre_request_on_cancel(io->request, on_cancel, io) == -ECANCELED)
		on_cancel(io->request, io);
}

static void park(struct io *io)
{
	release_range(io);
	TAILQ_INSERT_TAIL(&io->worker->parked, io, parking);
	io->worker->target->parked++;
	wait_as(io, IO_PARKED);
}

static void on_granted(void *arg)
{
	struct io *io = arg;
	struct worker *worker = io->worker;

	if (gyre_request_cancelled(io->request) || gyre_request_time_left(io->request) == 0) {
		drop(io);
		return;
	}

	int verdict = gate_judge(worker, &io->passage);

	if (verdict == VERDICT_RUN && io->is_sum)
		verdict = range_alloc(gyre_reactor_runtime(worker->reactor), worker->reactor,
				      &io->passage.command);
	if (verdict == VERDICT_RUN)
		carry_out(io);
	else if (verdict == VERDICT_WAIT)
		park(io);
	else
		conclude(io, verdict == VERDICT_SKIP ? 0 : verdict);
}

/* Copies stay alike only if overlapping changes reach each in the same order. */
static uint64_t claim_unit(const struct io *io)
{
	const struct block_command *command = &io->passage.command;
	bool may_have_copies = io->worker->view.info.features & BLOCK_CAN_MIRROR;
	bool is_ordered = may_have_copies && (block_method_changes(command->method) || io->is_sum);

	if (command->method == BLOCK_FLUSH)
		return 0;
	return MAX(target_exclusion(io->worker->target, command), is_ordered);
}

static void claim_range(struct io *io)
{
	uint64_t unit = claim_unit(io);

	io->claimed = unit > 0;
	if (io->claimed) {
		io->claim = (struct claim){ .reactor = io->worker->reactor,
					    .granted = on_granted,
					    .arg = io };
		range_cover(&io->claim, &io->passage.command, unit);
	}
	if (!io->claimed || order_claim(&io->worker->target->order, &io->claim))
		on_granted(io);
	else
		wait_as(io, IO_CLAIMING);
}

void worker_resume(struct worker *worker)
{
	struct io *last = TAILQ_LAST(&worker->parked, io_list);

	/* An io that is parked again lines up behind `last`. */
	for (struct io *io = NULL; io != last;) {
		io = TAILQ_FIRST(&worker->parked);
		unpark(io);
		claim_range(io);
	}
}

/* An io outlives its request while a mirror may still run it, and that fills a slot there. */
static struct io *io_new(struct worker *worker)
{
	unsigned mirrors = worker->target->mirror_count;
	struct io *io = SLIST_FIRST(&worker->spare);

	if (worker->busy >= worker_capacity(worker->target))
		return NULL;
	if (io)
		SLIST_REMOVE_HEAD(&worker->spare, entry);
	else
		io = malloc(sizeof(*io) + mirrors * sizeof(*io->forwards));
	worker->busy += io != NULL;
	return io;
}

void worker_free_ios(struct worker *worker)
{
	struct io *io;

	while ((io = SLIST_FIRST(&worker->spare))) {
		SLIST_REMOVE_HEAD(&worker->spare, entry);
		free(io);
	}
}

void worker_take_io(struct worker *worker, struct gyre_request *request, uint32_t method)
{
	struct io *io = io_new(worker);

	if (!io) {
		reply_status(worker, request, -EBUSY);
		return;
	}
	io->worker = worker;
	io->request = request;
	io->is_sum = method == BLOCK_SUM;
	io->claimed = false;

	int verdict = gate_admit(worker, request, method, &io->passage);

	if (verdict == VERDICT_RUN)
		claim_range(io);
	else
		conclude(io, verdict == VERDICT_SKIP ? 0 : verdict);
}
