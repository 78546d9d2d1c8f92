/* SPDX-License-Identifier: BSD-3-Clause */

/* The steward's thread: it runs errands, reviews the target's role, and tells the workers. */
#include "block/internal.h"

#include <stdatomic.h>
#include <stdlib.h>

#define TICK_NS (250 * GYRE_MSEC) /* also between a primary's signs of life */

#define START_NS (5 * GYRE_SEC) /* how long a start waits for a comparison to end */

static void describe(const struct block_target *target, struct view *view)
{
	const struct block_target_opts *opts = &target->opts;
	const struct record *record = &target->copy.record;
	uint32_t features = opts->features | BLOCK_HAS_VOLUME;

	if (!(features & BLOCK_READ_ONLY))
		features |= BLOCK_CAN_ZERO | BLOCK_CAN_FUA;
	if (target->copy.fd >= 0)
		features |= BLOCK_CAN_MIRROR;
	/* Views are compared byte by byte. */
	memset(view, 0, sizeof(*view));
	view->info = (struct block_info){
		.magic = BLOCK_MAGIC,
		.size = record->size,
		.features = features,
		.block_size = opts->block_size,
		.best_size = opts->best_size,
		.max_transfer = BLOCK_TRANSFER_MAX / opts->block_size * opts->block_size,
		.max_extent = (uint64_t)(BLOCK_EXTENT_MAX / opts->block_size) * opts->block_size,
		.boot = target->boot + target->copy.earlier_losses,
		.volume = record->volume,
	};
	if (target->mirror_count > 0)
		primary_describe(target, view);
	else
		follower_describe(target, view);
	if (record->flags & RECORD_BEHIND)
		view->reads = GATE_STALE;
	if (view->reads == GATE_STALE)
		view->info.features |= BLOCK_STALE;
}

static void take_view(void *arg)
{
	struct worker *worker = arg;

	worker->view = worker->target->steward.view;
	worker_resume(worker);
}

/* When it returns, no worker starts a request by an older view. */
void steward_publish(struct block_target *target)
{
	struct steward *steward = &target->steward;
	struct view view;

	describe(target, &view);
	/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the padding is zeroed */
	if (memcmp(&view, &steward->view, sizeof(view)) == 0 && target->parked == 0)
		return;
	pthread_mutex_lock(&steward->lock);
	memcpy(&steward->view, &view, sizeof(view));
	pthread_mutex_unlock(&steward->lock);
	target_on_each_worker(target, take_view);
}

void steward_kick(struct block_target *target)
{
	struct steward *steward = &target->steward;

	pthread_mutex_lock(&steward->lock);
	steward->kicked = true;
	pthread_cond_signal(&steward->woken);
	pthread_mutex_unlock(&steward->lock);
}

void steward_take_errand(struct worker *worker, struct gyre_request *request)
{
	struct steward *steward = &worker->target->steward;
	bool is_join = gyre_request_method(request) == BLOCK_JOIN;
	size_t length;
	const struct block_join *join = gyre_request_args(request, &length);
	bool whole = length >= (is_join ? sizeof(*join) : sizeof(join->caller));

	if (worker->target->mirror_count > 0) {
		gyre_reply(request, &(struct gyre_reply){ .status = is_join ? -EBUSY : 0,
							  .args = &worker->view.state,
							  .args_len = sizeof(worker->view.state) });
		return;
	}

	struct errand *errand = whole ? malloc(sizeof(*errand)) : NULL;

	if (!errand) {
		gyre_reply(request, &(struct gyre_reply){ .status = whole ? -ENOMEM : -EINVAL });
		return;
	}
	*errand = (struct errand){
		.worker = worker, .request = request, .is_join = is_join, .join = *join
	};
	worker->busy++;
	pthread_mutex_lock(&steward->lock);
	STAILQ_INSERT_TAIL(&steward->errands, errand, entry);
	pthread_cond_signal(&steward->woken);
	pthread_mutex_unlock(&steward->lock);
}

static void answer_errand(void *arg)
{
	struct errand *errand = arg;

	gyre_reply(errand->request,
		   &(struct gyre_reply){ .status = errand->status,
					 .args = &errand->state,
					 .args_len = errand->status ? 0 : sizeof(errand->state) });
	worker_finish_one(errand->worker);
}

static void run_errands(struct block_target *target)
{
	struct steward *steward = &target->steward;
	struct errand_list due = STAILQ_HEAD_INITIALIZER(due);
	struct errand *errand;

	pthread_mutex_lock(&steward->lock);
	STAILQ_CONCAT(&due, &steward->errands);
	pthread_mutex_unlock(&steward->lock);
	while ((errand = STAILQ_FIRST(&due))) {
		STAILQ_REMOVE_HEAD(&due, entry);
		follower_run_errand(target, errand);
		steward_publish(target);
		gyre_reactor_post_wait(errand->worker->reactor, answer_errand, errand);
		free(errand);
	}
}

/* Only another copy can restore what a shrunk disk has lost, so one alone goes on as it is. */
static void note_shrinking(struct block_target *target)
{
	struct record next = target->copy.record;

	if (!atomic_exchange(&target->has_shrunk, false))
		return;
	block_say(&target->opts.log, "%s has shrunk, and so has lost data", target->opts.label);
	if (next.member_count == 0 && !block_id_is_set(&next.primary))
		return;
	next.flags |= RECORD_BEHIND | RECORD_LOSSY;
	target->follower.term = 0;
	target->primary.is_outdated = true;
	if (copy_update(&target->copy, &next) != 0)
		target->has_shrunk = true;
}

static void decide_start(struct block_target *target, uint64_t deadline)
{
	struct steward *steward = &target->steward;
	int outcome = primary_start_outcome(target, gyre_now() < deadline);

	if (outcome == -EINPROGRESS)
		return;
	steward->start_decided = true;
	latch_done(outcome, &steward->start);
}

/* Returns false once the steward is dismissed. */
static bool await_work(struct block_target *target)
{
	struct steward *steward = &target->steward;
	bool ticks = target->mirror_count > 0 || target->parked > 0 ||
		     block_id_is_set(&target->follower.primary);
	struct timespec until = target_time_in(ticks ? TICK_NS : GYRE_TIMEOUT_MAX);

	pthread_mutex_lock(&steward->lock);
	while (!steward->kicked && !steward->dismissed && STAILQ_EMPTY(&steward->errands) &&
	       pthread_cond_clockwait(&steward->woken, &steward->lock, CLOCK_MONOTONIC, &until) ==
		       0)
		continue;
	steward->kicked = false;

	bool goes_on = !steward->dismissed;

	pthread_mutex_unlock(&steward->lock);
	return goes_on;
}

static void *run(void *arg)
{
	struct block_target *target = arg;
	uint64_t start_deadline = gyre_now() + START_NS;

	do {
		run_errands(target);
		if (target->flush_error)
			copy_note_loss(&target->copy);
		note_shrinking(target);
		if (target->stopping)
			continue;
		if (target->mirror_count > 0)
			primary_review(target);
		else
			follower_review(target);
		steward_publish(target);
		if (!target->steward.start_decided)
			decide_start(target, start_deadline);
	} while (await_work(target));
	return NULL;
}

void steward_init(struct steward *steward)
{
	*steward = (struct steward){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.woken = PTHREAD_COND_INITIALIZER,
		.errands = STAILQ_HEAD_INITIALIZER(steward->errands),
	};
	latch_init(&steward->start);
}

int steward_start(struct block_target *target)
{
	struct steward *steward = &target->steward;
	int error = -pthread_create(&steward->thread, NULL, run, target);

	if (error) {
		block_say(&target->opts.log, "cannot start a thread: %s", strerror(-error));
		return error;
	}
	steward->started = true;
	return latch_wait(&steward->start);
}

void steward_stop(struct block_target *target)
{
	struct steward *steward = &target->steward;

	if (!steward->started)
		return;
	pthread_mutex_lock(&steward->lock);
	steward->dismissed = true;
	pthread_cond_signal(&steward->woken);
	pthread_mutex_unlock(&steward->lock);
	pthread_join(steward->thread, NULL);
}
