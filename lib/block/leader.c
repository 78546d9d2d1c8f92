/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A primary's side of keeping its mirrors. In each review it asks all of them for their state. If
 * all will do, it records who they are, and then joins those that need it. Changes pass only while
 * every mirror is joined, so each acknowledged write is on all copies of its generation.
 */
#include "block/internal.h"

#include <stdio.h>
#include <sys/param.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_mirror(mirror, target)                                                            \
	for (__auto_type mirror = (target)->mirrors;                                               \
	     mirror < (target)->mirrors + (target)->mirror_count; mirror++)
/* NOLINTEND(bugprone-macro-parentheses) */

static bool will_do(const struct mirror *mirror)
{
	return mirror->phase >= MIRROR_READY;
}

static bool all_reach(const struct block_target *target, enum mirror_phase phase)
{
	for_each_mirror(mirror, target)
	{
		if (mirror->phase < phase)
			return false;
	}
	return true;
}

/* A copy that the record does not know stands in for the one that was at its address. */
static bool has_answered(const struct block_target *target, const struct member *member)
{
	for_each_mirror(mirror, target)
	{
		const struct block_id *copy = &mirror->state.copy;

		if (will_do(mirror) && (block_id_equal(copy, &member->copy) ||
					(member_has_address(member, mirror->address) &&
					 record_find_member(&target->copy.record, copy) < 0)))
			return true;
	}
	return false;
}

static const struct member *missing_member(const struct block_target *target)
{
	const struct record *record = &target->copy.record;

	for (unsigned i = 0; i < record->member_count; i++) {
		if (!has_answered(target, &record->members[i]))
			return &record->members[i];
	}
	return NULL;
}

/* Returns whether the mirrors may be joined. */
static bool call_roll(struct block_target *target)
{
	struct leader *leader = &target->leader;
	const struct member *missing = missing_member(target);
	bool all_here = all_reach(target, MIRROR_READY);
	bool unnamed = missing && all_here;

	if (unnamed && !leader->member_is_unnamed)
		block_say(&target->opts.log,
			  "the mirror that was at %s is not among those named, and may have newer "
			  "data; name it with --mirror, or with --drop-mirror",
			  missing->address);
	leader->member_is_unnamed = unnamed;
	if (!missing && (all_here || !(target->copy.record.flags & RECORD_UNPROVEN)))
		leader->members_answered = true;
	return all_here && !missing;
}

static bool is_refused_as(const struct mirror *mirror, enum relation relation)
{
	return mirror->phase == MIRROR_REFUSED && mirror->answered && mirror->relation == relation;
}

/* Acts on the answers that no retry can mend. */
static void heed_refusals(struct block_target *target)
{
	struct record next = target->copy.record;
	bool misconfigured = false;

	for_each_mirror(mirror, target)
	{
		for (struct mirror *twin = target->mirrors; twin < mirror; twin++) {
			if (twin->answered && mirror->answered &&
			    block_id_equal(&twin->state.copy, &mirror->state.copy)) {
				mirror_refuse_twin(mirror, twin);
				misconfigured = true;
			}
		}
		misconfigured |= !mirror->has_joined && (is_refused_as(mirror, RELATION_ITSELF) ||
							 is_refused_as(mirror, RELATION_LEADS));
		target->leader.is_outdated |= is_refused_as(mirror, RELATION_NEWER);
	}
	next.flags |= RECORD_BEHIND;
	if (target->leader.is_outdated)
		copy_update(&target->copy, &next);
	if (misconfigured && target->steward.start_decided && target->opts.on_misconfigured)
		target->opts.on_misconfigured(target->opts.arg);
}

static bool needs_join(struct mirror *mirror, const struct record *record)
{
	if (mirror->phase == MIRROR_ON_TRIAL)
		return repair_survey(&mirror->repair) != SURVEY_RUNNING;
	return mirror->phase == MIRROR_READY ||
	       !lineage_is_same(&mirror->state.generation, &record->generation) ||
	       ((mirror->state.flags & STATE_BEHIND) && repair_is_level(&mirror->repair));
}

/* Marks where a mirror that has just answered may differ. */
static void plan_repair(struct mirror *mirror, const struct member *member)
{
	bool tracked = block_id_equal(&mirror->copy, &mirror->state.copy);

	mirror->copy = mirror->state.copy;
	if (mirror->relation == RELATION_UNKNOWN) {
		mirror->trial = lineage_random();
		repair_begin_survey(&mirror->repair);
		return;
	}
	repair_end_survey(&mirror->repair);
	if (mirror->relation == RELATION_MEMBER ? !tracked && !member->level
						: mirror->relation != RELATION_EQUAL)
		repair_mark_all(&mirror->repair);
}

/* Makes `next` the record that has these mirrors as its members, in their order. */
static void enrol(struct block_target *target, struct record *next)
{
	const struct record *record = &target->copy.record;
	bool changed = record->member_count != target->mirror_count;

	*next = *record;
	next->member_count = 0;
	for_each_mirror(mirror, target)
	{
		struct member *member = &next->members[next->member_count++];
		int index = record_find_member(record, &mirror->state.copy);

		*member = index >= 0 ? record->members[index]
				     : (struct member){ .copy = mirror->state.copy };
		snprintf(member->address, sizeof(member->address), "%s", mirror->address);
		changed |= index < 0;
		if (mirror->phase != MIRROR_READY)
			continue;
		plan_repair(mirror, member);
		member->level = 0;
		/* Whatever put a relative on trial may no longer show after the trial's writes. */
		if (mirror->relation == RELATION_UNKNOWN && mirror->state.generation.number > 0)
			next->flags |= RECORD_UNPROVEN;
	}
	if (changed)
		lineage_begin_generation(&next->generation);
	next->primary = (struct block_id){ 0 };
}

static bool join(struct mirror *mirror, const struct member *member)
{
	bool was_judged = mirror->phase == MIRROR_READY;
	bool on_trial = was_judged && mirror->relation == RELATION_UNKNOWN;
	bool behind = (mirror->state.flags & STATE_BEHIND) && !repair_is_level(&mirror->repair);

	if (mirror->phase == MIRROR_ON_TRIAL) {
		enum survey survey = repair_survey(&mirror->repair);

		if (survey == SURVEY_CONFLICT)
			return false;
		behind = survey == SURVEY_BLANK;
	} else if (was_judged) {
		behind |= mirror->relation == RELATION_BEHIND;
	}
	if (!mirror_join(mirror, on_trial, behind, member->joins_offered))
		return false;
	if (was_judged)
		mirror->failed_a_sync = false;
	return true;
}

static void join_all(struct block_target *target)
{
	bool due[BLOCK_MIRRORS_MAX], any = false;
	struct record next;

	enrol(target, &next);
	for (unsigned i = 0; i < target->mirror_count; i++) {
		struct mirror *mirror = &target->mirrors[i];
		struct member *member = &next.members[i];

		due[i] = needs_join(mirror, &next);
		any |= due[i];
		if (due[i])
			member->joins_offered = MAX(member->joins_offered, mirror->state.joins) + 1;
	}
	if (!any || copy_update(&target->copy, &next) != 0)
		return;
	/* Old members learn of a new generation before a newcomer can acknowledge a write in it. */
	for (unsigned turn = 0; turn < 2 * target->mirror_count; turn++) {
		unsigned i = turn % target->mirror_count;
		bool is_newcomer = next.members[i].joins_confirmed == 0;

		if (due[i] && is_newcomer == (turn >= target->mirror_count) &&
		    !join(&target->mirrors[i], &next.members[i]))
			return;
	}
}

/* A join may have taken effect though its answer was lost, so this goes by the states alone. */
static void confirm_joins(struct block_target *target)
{
	struct record next = target->copy.record;
	bool changed = false;

	for_each_mirror(mirror, target)
	{
		int index = record_find_member(&next, &mirror->state.copy);

		if (mirror->phase != MIRROR_JOINED || index < 0)
			continue;
		repair_end_survey(&mirror->repair);
		mirror->has_joined = true;
		changed |= next.members[index].joins_confirmed != mirror->state.joins;
		next.members[index].joins_confirmed = mirror->state.joins;
	}
	if (all_reach(target, MIRROR_JOINED) && !target->flush_error)
		next.flags &= ~(RECORD_UNPROVEN | RECORD_LOSSY);
	if (changed || next.flags != target->copy.record.flags)
		copy_update(&target->copy, &next);
}

/* The volume is as large as its smallest copy. */
static void follow_growth(struct block_target *target)
{
	struct record next = target->copy.record;

	next.size = target->disk_size;
	for_each_mirror(mirror, target) next.size = MIN(next.size, mirror->state.size);
	for_each_mirror(mirror, target) next.size -= next.size % mirror->block_size;
	if (next.size <= target->copy.record.size)
		return;
	for_each_mirror(mirror, target)
	{
		if (repair_grow(&mirror->repair, next.size) != 0)
			return;
	}
	target_grow(target, &next);
}

/* What a mirror's requests carry now, or 0. */
static uint64_t term_of(const struct mirror *mirror)
{
	if (mirror->phase == MIRROR_ON_TRIAL)
		return mirror->trial;
	return mirror->phase == MIRROR_JOINED ? mirror->term : 0;
}

void leader_review(struct block_target *target)
{
	/* Falling silent frees its mirrors for the copy that has taken over. */
	if (target->leader.is_outdated && (target->copy.record.flags & RECORD_BEHIND))
		return;
	for_each_mirror(mirror, target) mirror_ask(mirror);
	for_each_mirror(mirror, target) mirror_assess(mirror);
	if (target->stopping)
		return;
	heed_refusals(target);

	bool complete = call_roll(target) && !target->leader.is_outdated;

	/* No change may start under a plan that is about to be replaced. */
	steward_publish(target);
	if (complete)
		join_all(target);
	confirm_joins(target);
	if (complete && all_reach(target, MIRROR_JOINED))
		follow_growth(target);
	for_each_mirror(mirror, target)
	{
		repair_set_term(&mirror->repair, target->leader.is_outdated ? 0 : term_of(mirror));
		if (term_of(mirror))
			mirror_note_return(mirror);
	}
}

/* Until a mirror has joined, it may be the copy that has the right data. */
static enum gate gate_for_reads(const struct block_target *target)
{
	const struct leader *leader = &target->leader;
	enum gate gate = leader->members_answered ? GATE_OPEN : GATE_WAIT;

	if (leader->is_outdated || (leader->member_is_unnamed && !leader->members_answered))
		return GATE_STALE;
	for_each_mirror(mirror, target)
	{
		if (is_refused_as(mirror, RELATION_FORKED) ||
		    (!mirror->has_joined && mirror->phase == MIRROR_REFUSED))
			return GATE_STALE;
		if (!mirror->has_joined && mirror->relation == RELATION_UNKNOWN &&
		    mirror->phase != MIRROR_ON_TRIAL)
			gate = GATE_WAIT;
	}
	return gate;
}

void leader_describe(const struct block_target *target, struct view *view)
{
	const struct record *record = &target->copy.record;

	view->state = copy_state(&target->copy);
	view->state.flags |= STATE_LEADS;
	view->reads = gate_for_reads(target);
	view->changes = view->reads;
	for (unsigned i = 0; i < target->mirror_count; i++) {
		const struct mirror *mirror = &target->mirrors[i];
		struct mirror_view *shown = &view->mirrors[i];
		bool outdated = mirror->phase == MIRROR_JOINED &&
				!lineage_is_same(&mirror->state.generation, &record->generation);

		shown->term = term_of(mirror);
		shown->block_size = mirror->block_size;
		shown->is_missed = !will_do(mirror);
		shown->on_trial = mirror->phase == MIRROR_ON_TRIAL;
		shown->gates_reads = shown->on_trial && !mirror->has_joined;
		view->gates_reads |= shown->gates_reads;
		if (!mirror->trim_zeroes)
			view->info.features &= ~BLOCK_TRIM_ZEROES;
		if (mirror->phase == MIRROR_REFUSED)
			view->changes = GATE_UNFIT;
		else if ((!shown->term || outdated) && view->changes == GATE_OPEN)
			view->changes = GATE_WAIT;
	}
}

int leader_start_outcome(const struct block_target *target, bool patient)
{
	bool is_waiting = !all_reach(target, MIRROR_READY);
	int outcome = 0;

	for_each_mirror(mirror, target)
	{
		if (mirror->phase == MIRROR_REFUSED)
			return -EPERM;

		bool under_way = mirror->phase == MIRROR_ON_TRIAL ||
				 (mirror->phase == MIRROR_READY && !is_waiting);

		if (mirror->phase == MIRROR_CONTESTED || (patient && under_way))
			outcome = -EINPROGRESS;
	}
	return target->leader.member_is_unnamed ? -EPERM : outcome;
}

int leader_open(struct block_target *target)
{
	const struct block_target_opts *opts = &target->opts;
	struct block_client_opts client = { .depth = worker_capacity(target) };
	int error = 0;

	if (target->copy.fd < 0) {
		block_say(&opts->log,
			  "%s can have no mirror without a place for its record; name one with "
			  "--state PATH",
			  opts->label);
		return -EOPNOTSUPP;
	}
	if (target->copy.record.flags & RECORD_BEHIND) {
		block_say(&opts->log,
			  "%s lacks acknowledged writes, and cannot be a primary. Start it without "
			  "--mirror, and name it as a mirror of the copy that has them",
			  opts->label);
		return -ESTALE;
	}
	for (unsigned i = 0; i < target->mirror_count && !error; i++) {
		struct mirror *mirror = &target->mirrors[i];

		error = mirror_open(mirror, target, opts->mirrors[i]);
		for (unsigned w = 0; w < target->worker_count && !error; w++)
			error = block_client_open(mirror->remote, target->workers[w].reactor,
						  &client, &target->workers[w].clients[i]);
	}
	return error;
}

void leader_close(struct block_target *target)
{
	struct record *record = &target->copy.record;

	for_each_mirror(mirror, target)
	{
		int index = record_find_member(record, &mirror->copy);

		/* The record's last save, which follows, takes this along. */
		if (mirror->has_joined && index >= 0)
			record->members[index].level =
				repair_is_level(&mirror->repair) && !mirror->failed_a_sync;
		repair_free(&mirror->repair);
		if (mirror->remote)
			block_remote_release(mirror->remote);
	}
}
