/* SPDX-License-Identifier: BSD-3-Clause */

#include "block/internal.h"
#include "block/range.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#define WORD_BITS    64U
#define NO_REGION    UINT64_MAX
#define REQUEST_NS   (30 * GYRE_SEC)
#define PROGRESS_NS  (10 * GYRE_SEC)
#define PAUSE_MIN_NS (50 * GYRE_MSEC) /* after a failure; it doubles with each in a row */
#define PAUSE_MAX_NS (30 * GYRE_SEC)
#define MIB(regions) howmany((regions)*REGION_BYTES, 1U << 20)

/* From the first mark until the mirror is level again. The thread's own. */
struct pass {
	uint64_t compared; /* regions */
	uint64_t copied;
	uint64_t next_report; /* 0 before the first */
	uint64_t pause_ns;
};

static uint64_t regions_in(uint64_t size)
{
	return howmany(size, REGION_BYTES);
}

static bool is_marked(const struct repair *repair, uint64_t region)
{
	return repair->marks[region / WORD_BITS] >> region % WORD_BITS & 1;
}

static void set_mark(struct repair *repair, uint64_t region, bool marked)
{
	if (is_marked(repair, region) == marked)
		return;
	repair->marks[region / WORD_BITS] ^= UINT64_C(1) << region % WORD_BITS;
	repair->marked += marked ? 1 : -1;
}

static void mark_range(struct repair *repair, uint64_t offset, uint64_t length)
{
	for (uint64_t region = offset / REGION_BYTES; region < regions_in(offset + length);
	     region++)
		set_mark(repair, region, true);
	repair->level = false;
	pthread_cond_signal(&repair->woken);
}

/* At least one is marked. */
static uint64_t next_marked(struct repair *repair)
{
	uint64_t words = howmany(regions_in(repair->size), WORD_BITS);
	uint64_t word = repair->cursor / WORD_BITS % words;
	uint64_t bits = repair->marks[word] & UINT64_MAX << repair->cursor % WORD_BITS;

	while (!bits) {
		word = (word + 1) % words;
		bits = repair->marks[word];
	}
	repair->cursor = word * WORD_BITS + (uint64_t)__builtin_ctzll(bits);
	return repair->cursor++;
}

/* The work on one region. The thread blocks on `latch` while the first reactor does each step. */
struct inspection {
	struct worker *worker;
	struct block_command command;
	struct claim claim;
	struct block_job job;
	struct latch latch;
};

static void on_claimed(void *arg)
{
	latch_open(&((struct inspection *)arg)->latch);
}

static void take_claim(void *arg)
{
	struct inspection *inspection = arg;
	struct block_target *target = inspection->worker->target;

	range_cover(&inspection->claim, &inspection->command,
		    target_exclusion(target, &inspection->command) ?: 1);
	inspection->claim.reactor = inspection->worker->reactor;
	inspection->claim.granted = on_claimed;
	inspection->claim.arg = inspection;
	if (order_claim(&target->order, &inspection->claim))
		on_claimed(inspection);
}

static void release_claim(void *arg)
{
	struct inspection *inspection = arg;

	order_release(&inspection->worker->target->order, &inspection->claim);
	latch_open(&inspection->latch);
}

static void read_disk(void *arg)
{
	struct inspection *inspection = arg;
	struct worker *worker = inspection->worker;

	inspection->job = (struct block_job){ .command = &inspection->command,
					      .done = latch_done,
					      .arg = &inspection->latch };
	worker->target->opts.ops->start(worker->queue, &inspection->job);
}

static int run_step(struct inspection *inspection, gyre_fn step)
{
	latch_init(&inspection->latch);
	return gyre_reactor_post_wait(inspection->worker->reactor, step, inspection)
		       ?: latch_wait(&inspection->latch);
}

static struct block_request request_for(const struct block_command *command,
					enum block_method method, uint64_t term)
{
	return (struct block_request){
		.method = method,
		.offset = command->offset,
		.length = command->length,
		.deadline = gyre_now() + REQUEST_NS,
		.term = term,
	};
}

struct sums {
	struct block_sum own;
	struct block_sum mirror;
};

static int take_sums(struct mirror *mirror, struct inspection *inspection, uint64_t term,
		     struct sums *sums)
{
	struct block_call call = { .request = request_for(&inspection->command, BLOCK_SUM, term) };

	call.request.answer = &sums->mirror;
	call.request.answer_len = sizeof(sums->mirror);
	block_call_begin(mirror->control, &call);

	int error = run_step(inspection, read_disk);

	if (error)
		target_note_result(mirror->target, &inspection->command, error);
	else
		sums->own = range_sum(&inspection->command);
	return block_call_end(&call) ?: error;
}

static int copy_region(struct mirror *mirror, const struct block_command *command, uint64_t term,
		       bool blank)
{
	struct block_request request = request_for(command, blank ? BLOCK_ZERO : BLOCK_WRITE, term);

	request.flags = blank ? BLOCK_MAY_TRIM : 0;
	request.data = command->data;
	request.data_count = command->segments;
	return block_client_call(mirror->control, &request);
}

static bool survey_runs(const struct repair *repair)
{
	return repair->survey == SURVEY_RUNNING || repair->survey == SURVEY_SEEMS_BLANK;
}

/* Returns false for a conflict. A copy that lacks some data and has other data is one too. */
static bool note_for_survey(struct repair *repair, const struct sums *sums, bool equal)
{
	bool blank = range_sum_is_blank(&sums->mirror);

	repair->saw_equal_data |= equal && !blank;
	if (blank && !equal)
		repair->survey = SURVEY_SEEMS_BLANK;
	if ((!blank && !equal) || (repair->saw_equal_data && repair->survey == SURVEY_SEEMS_BLANK))
		repair->survey = SURVEY_CONFLICT;
	return repair->survey != SURVEY_CONFLICT;
}

/*
 * Runs under the region's claim, and is entered and left with the lock. The mark is cleared first,
 * so that one which is set meanwhile, for a mirror that has been replaced, is not lost.
 */
static int level_region(struct repair *repair, struct inspection *inspection, struct pass *pass)
{
	uint64_t region = inspection->command.offset / REGION_BYTES, term = repair->term;
	bool surveying = repair->survey != SURVEY_NONE;
	struct sums sums;

	if (!term || (surveying && !survey_runs(repair)))
		return 0;
	set_mark(repair, region, false);
	repair->in_hand = region;
	pthread_mutex_unlock(&repair->lock);

	int error = take_sums(repair->mirror, inspection, term, &sums);
	bool equal = !error && memcmp(&sums.own, &sums.mirror, sizeof(sums.own)) == 0;

	if (!error && !equal && !surveying)
		error = copy_region(repair->mirror, &inspection->command, term,
				    range_sum_is_blank(&sums.own));
	pthread_mutex_lock(&repair->lock);
	repair->in_hand = NO_REGION;
	if (error ||
	    (surveying && (repair->term != term || !note_for_survey(repair, &sums, equal))))
		set_mark(repair, region, true);
	pass->compared += !error;
	pass->copied += !error && !equal && !surveying;
	return error;
}

/* Entered and left with the lock. */
static int visit_next_region(struct repair *repair, struct pass *pass)
{
	struct block_target *target = repair->mirror->target;
	struct gyre *gyre = target->server->opts.gyre;
	uint64_t offset = next_marked(repair) * REGION_BYTES;
	uint64_t length = MIN(repair->size - offset, REGION_BYTES);
	enum survey survey = repair->survey;
	struct inspection inspection = {
		.worker = &target->workers[0],
		.command = { .method = BLOCK_READ, .offset = offset, .length = length },
	};

	pthread_mutex_unlock(&repair->lock);

	int error =
		range_alloc(gyre, NULL, &inspection.command) ?: run_step(&inspection, take_claim);

	if (!error) {
		pthread_mutex_lock(&repair->lock);
		/* If the volume has grown meanwhile, the region is longer than what was claimed. */
		if (length == MIN(repair->size - offset, REGION_BYTES))
			error = level_region(repair, &inspection, pass);

		bool awaited = repair->survey != SURVEY_NONE && target->parked > 0;
		bool has_news = repair->survey != survey;

		pthread_mutex_unlock(&repair->lock);
		run_step(&inspection, release_claim);
		if (awaited)
			target_resume(target);
		if (has_news)
			steward_kick(target);
	}
	range_free(gyre, NULL, &inspection.command);
	pthread_mutex_lock(&repair->lock);
	return error;
}

static void report_progress(const struct repair *repair, struct pass *pass)
{
	const struct mirror *mirror = repair->mirror;

	if (gyre_now() < pass->next_report)
		return;
	pass->next_report = gyre_now() + PROGRESS_NS;
	block_say(&mirror->target->opts.log,
		  "mirror %s %s: %" PRIu64 " MiB done, %" PRIu64 " to go", mirror->address,
		  repair->survey ? "holds unknown data, and is being compared"
				 : "is being brought level",
		  MIB(pass->compared), MIB(repair->marked));
}

static void finish_survey(struct repair *repair, struct pass *pass)
{
	repair->survey = repair->survey == SURVEY_RUNNING ? SURVEY_EQUAL : SURVEY_BLANK;
	*pass = (struct pass){ 0 };
}

/* Entered and left with the lock. */
static int finish_pass(struct repair *repair, struct pass *pass)
{
	struct mirror *mirror = repair->mirror;
	struct block_request flush =
		request_for(&(struct block_command){ 0 }, BLOCK_FLUSH, repair->term);

	pthread_mutex_unlock(&repair->lock);

	int error = block_client_call(mirror->control, &flush);

	pthread_mutex_lock(&repair->lock);
	if (error || repair->marked > 0)
		return error;
	repair->level = true;
	block_say(&mirror->target->opts.log,
		  "mirror %s is level; %" PRIu64 " KiB were copied to it", mirror->address,
		  pass->copied * (REGION_BYTES >> 10));
	*pass = (struct pass){ 0 };
	return 0;
}

static void pause_after_failure(struct repair *repair, struct pass *pass)
{
	uint64_t term = repair->term;

	pass->pause_ns = MIN(MAX(2 * pass->pause_ns, PAUSE_MIN_NS), PAUSE_MAX_NS);

	struct timespec until = target_time_in(pass->pause_ns);

	while (!repair->dismissed && repair->term == term &&
	       pthread_cond_clockwait(&repair->woken, &repair->lock, CLOCK_MONOTONIC, &until) == 0)
		continue;
}

static bool has_work(const struct repair *repair)
{
	return repair->term && !repair->level &&
	       (repair->survey == SURVEY_NONE || survey_runs(repair));
}

static void *run(void *arg)
{
	struct repair *repair = arg;
	struct pass pass = { 0 };

	pthread_mutex_lock(&repair->lock);
	while (!repair->dismissed) {
		int error = 0;

		if (!has_work(repair)) {
			pthread_cond_wait(&repair->woken, &repair->lock);
		} else if (repair->marked > 0) {
			report_progress(repair, &pass);
			error = visit_next_region(repair, &pass);
		} else {
			if (repair->survey)
				finish_survey(repair, &pass);
			else
				error = finish_pass(repair, &pass);
			steward_kick(repair->mirror->target);
		}
		if (error)
			pause_after_failure(repair, &pass);
		else
			pass.pause_ns = 0;
	}
	pthread_mutex_unlock(&repair->lock);
	return NULL;
}

static size_t mark_bytes(uint64_t size)
{
	return howmany(regions_in(size), WORD_BITS) * sizeof(uint64_t);
}

int repair_start(struct repair *repair, struct mirror *mirror, uint64_t size)
{
	*repair = (struct repair){
		.mirror = mirror,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.woken = PTHREAD_COND_INITIALIZER,
		.size = size,
		.marks = calloc(1, mark_bytes(size)),
		.in_hand = NO_REGION,
		.level = true,
	};

	int error = repair->marks ? -pthread_create(&repair->thread, NULL, run, repair) : -ENOMEM;

	repair->started = !error;
	return error;
}

void repair_stop(struct repair *repair)
{
	if (!repair->started)
		return;
	pthread_mutex_lock(&repair->lock);
	repair->dismissed = true;
	pthread_cond_signal(&repair->woken);
	pthread_mutex_unlock(&repair->lock);
	pthread_join(repair->thread, NULL);
}

void repair_free(struct repair *repair)
{
	free(repair->marks);
}

int repair_grow(struct repair *repair, uint64_t size)
{
	uint64_t *marks = calloc(1, mark_bytes(size));

	if (!marks)
		return -ENOMEM;
	pthread_mutex_lock(&repair->lock);

	uint64_t old_size = repair->size;

	if (size > old_size) {
		uint64_t *old = repair->marks;

		repair->marks = memcpy(marks, old, mark_bytes(old_size));
		repair->size = size;
		mark_range(repair, old_size, size - old_size);
		marks = old;
	}
	pthread_mutex_unlock(&repair->lock);
	free(marks);
	return 0;
}

void repair_mark(struct repair *repair, uint64_t offset, uint64_t length)
{
	pthread_mutex_lock(&repair->lock);
	mark_range(repair, offset, length);
	pthread_mutex_unlock(&repair->lock);
}

void repair_mark_all(struct repair *repair)
{
	pthread_mutex_lock(&repair->lock);
	mark_range(repair, 0, repair->size);
	pthread_mutex_unlock(&repair->lock);
}

void repair_begin_survey(struct repair *repair)
{
	pthread_mutex_lock(&repair->lock);
	repair->survey = SURVEY_RUNNING;
	repair->saw_equal_data = false;
	repair->term = 0;
	repair->cursor = 0;
	mark_range(repair, 0, repair->size);
	pthread_mutex_unlock(&repair->lock);
}

void repair_end_survey(struct repair *repair)
{
	pthread_mutex_lock(&repair->lock);
	if (repair->survey != SURVEY_NONE)
		repair->term = 0;
	repair->survey = SURVEY_NONE;
	pthread_mutex_unlock(&repair->lock);
}

enum survey repair_survey(struct repair *repair)
{
	pthread_mutex_lock(&repair->lock);

	enum survey survey = repair->survey;

	pthread_mutex_unlock(&repair->lock);
	return survey;
}

void repair_set_term(struct repair *repair, uint64_t term)
{
	pthread_mutex_lock(&repair->lock);
	if (repair->term != term)
		pthread_cond_signal(&repair->woken);
	repair->term = term;
	pthread_mutex_unlock(&repair->lock);
}

bool repair_is_level(struct repair *repair)
{
	pthread_mutex_lock(&repair->lock);

	bool level = repair->level;

	pthread_mutex_unlock(&repair->lock);
	return level;
}

bool repair_is_awaited(struct repair *repair, uint64_t offset, uint64_t length)
{
	uint64_t region = offset / REGION_BYTES, end = regions_in(offset + length);

	pthread_mutex_lock(&repair->lock);
	while (region < end && !is_marked(repair, region) && region != repair->in_hand)
		region++;
	if (region < end)
		repair->cursor = region;
	pthread_mutex_unlock(&repair->lock);
	return region < end;
}
