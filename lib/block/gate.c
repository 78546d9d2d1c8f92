/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether a request runs, waits or is refused. A worker decides that by its view alone. */
#include "block/internal.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

/* Whether the request is meant for this copy. */
static int check_sender(const struct view *view, const struct passage *passage)
{
	if (passage->term)
		return passage->term == view->term || (passage->term == view->trial &&
						       passage->command.method == BLOCK_READ)
			       ? 0
			       : -EAGAIN;
	if (block_id_is_set(&passage->volume) &&
	    !block_id_equal(&passage->volume, &view->info.volume))
		return -EMEDIUMTYPE;
	return view->reads == GATE_STALE ? -ESTALE : 0;
}

static int check_request(const struct block_info *info, const struct gyre_request *request,
			 uint32_t method, const struct block_args *args)
{
	if (block_method_changes(method) && (info->features & BLOCK_READ_ONLY))
		return -EROFS;
	if (!block_offers(info, method, args->flags) || args->reserved[0] || args->reserved[1] ||
	    args->reserved[2] || (method == BLOCK_SUM && !args->term))
		return -EOPNOTSUPP;
	if (gyre_request_payload_len(request) != (method == BLOCK_WRITE ? args->length : 0) ||
	    (method == BLOCK_READ && gyre_request_reply_max(request) < args->length))
		return -EINVAL;
	return block_range_check(info, method, args->offset, args->length);
}

/* The request's buffer may be longer than the command. */
static void take_buffer(struct block_command *command, const struct gyre_request *request)
{
	const struct iovec *segment = gyre_request_buffer(request, NULL);

	for (uint64_t left = command->length; left > 0; segment++) {
		size_t length = MIN(left, segment->iov_len);

		command->data[command->segments++] = (struct iovec){ segment->iov_base, length };
		left -= length;
	}
}

int gate_admit(struct worker *worker, const struct gyre_request *request, uint32_t method,
	       struct passage *passage)
{
	const struct view *view = &worker->view;
	struct block_command *command = &passage->command;
	size_t length;
	/* Zeroes follow the arguments, and so stand for what the short form lacks. */
	const struct block_args *args = gyre_request_args(request, &length);

	if (length != sizeof(*args) && length != BLOCK_ARGS_SHORT)
		return -EINVAL;
	command->method = method == BLOCK_SUM ? BLOCK_READ : method;
	passage->volume = args->volume;
	passage->term = args->term;
	passage->asked_at = 0;

	int error =
		check_sender(view, passage) ?: check_request(&view->info, request, method, args);

	if (error)
		return error;
	if (passage->term)
		atomic_store_explicit(&worker->target->heard, gyre_now(), memory_order_relaxed);
	if (method == BLOCK_FLUSH ? view->info.features & BLOCK_READ_ONLY : args->length == 0)
		return VERDICT_SKIP;
	command->flags = args->flags;
	command->offset = args->offset;
	command->length = args->length;
	command->segments = 0;
	if (method == BLOCK_READ || method == BLOCK_WRITE)
		take_buffer(command, request);
	return VERDICT_RUN;
}

/* A client's change to a mirror waits for the primary's next sign of life, or for its absence. */
static int await_takeover(struct block_target *target, struct passage *passage)
{
	bool first = passage->asked_at == 0;

	if (first)
		passage->asked_at = gyre_now();
	if (target->heard > passage->asked_at) {
		if (block_throttle_passes(&target->refusals))
			block_say(&target->opts.log,
				  "refused a client's change: %s is a mirror, and its primary is "
				  "alive; send changes there",
				  target->opts.label);
		return -EROFS;
	}
	target->takeover_wanted = true;
	if (first)
		steward_kick(target);
	return VERDICT_WAIT;
}

static void report(struct mirror *mirror, const struct block_command *command, int error,
		   const char *cause)
{
	block_say_failure(&mirror->target->opts.log, &mirror->failures,
			  &(struct block_failure){ .kind = "mirror",
						   .name = mirror->address,
						   .method = command->method,
						   .offset = command->offset,
						   .length = command->length,
						   .error = error,
						   .cause = cause });
}

/* No copy may take a change that another is bound to refuse. */
static int check_alignment(struct worker *worker, const struct block_command *command)
{
	for (unsigned i = 0; i < worker->target->mirror_count; i++) {
		uint32_t unit = worker->view.mirrors[i].block_size;
		char cause[64];

		if ((command->offset | command->length) % unit == 0)
			continue;
		snprintf(cause, sizeof(cause), "it takes multiples of %" PRIu32 " bytes", unit);
		report(&worker->target->mirrors[i], command, -EINVAL, cause);
		return -EINVAL;
	}
	return 0;
}

static bool awaits_survey(struct worker *worker, const struct block_command *command)
{
	for (unsigned i = 0; i < worker->target->mirror_count; i++) {
		if (worker->view.mirrors[i].gates_reads &&
		    repair_is_awaited(&worker->target->mirrors[i].repair, command->offset,
				      command->length))
			return true;
	}
	return false;
}

int gate_judge(struct worker *worker, struct passage *passage)
{
	const struct view *view = &worker->view;
	const struct block_command *command = &passage->command;
	enum gate gate = command->method == BLOCK_READ ? view->reads : view->changes;
	int error = check_sender(view, passage);

	if (error || passage->term)
		return error;
	if (gate == GATE_WAIT)
		return VERDICT_WAIT;
	if (gate == GATE_UNFIT)
		return -EIO;
	if (gate == GATE_TAKEOVER && command->method != BLOCK_FLUSH)
		return await_takeover(worker->target, passage);
	if (worker->target->mirror_count == 0 || command->method == BLOCK_FLUSH)
		return VERDICT_RUN;
	if (command->method == BLOCK_READ)
		return awaits_survey(worker, command) ? VERDICT_WAIT : VERDICT_RUN;
	error = check_alignment(worker, command);
	if (error)
		return error;
	/* Unless it leaves zeroes on every copy, it is made on none. */
	if (command->method == BLOCK_TRIM && !(view->info.features & BLOCK_TRIM_ZEROES))
		return VERDICT_SKIP;
	return VERDICT_RUN;
}

void gate_report_expiry(struct worker *worker, const struct passage *passage)
{
	for (unsigned i = 0; i < worker->target->mirror_count && !worker->stopping; i++) {
		if (worker->view.mirrors[i].is_missed)
			report(&worker->target->mirrors[i], &passage->command, -ETIMEDOUT,
			       "it has waited for that mirror");
	}
}
