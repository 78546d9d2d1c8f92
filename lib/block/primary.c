/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A primary's side of keeping its mirrors. In each review it asks all of them for their state. If
 * all will do, it records who they are, and then joins those that need it. Changes pass only while
 * every mirror is joined, so each acknowledged write is on all copies of its generation.
 */
#include "block/internal.h"

#include <sys/param.h>

static bool is_refused_as(const struct mirror *mirror, enum relation relation)
{
	return mirror->phase == MIRROR_REFUSED && mirror->answered && mirror->relation == relation;
}

/* Acts on the answers that no retry can mend. */
static void heed_refusals(struct block_target *target)
{
	struct record next = target->copy.record;
	bool misconfigured = false;

	for_each_mirror(mirror, target) {
		for (struct mirror *twin = target->mirrors; twin < mirror; twin++) {
			if (twin->answered && mirror->answered &&
			    block_id_equal(&twin->state.copy, &mirror->state.copy)) {
				mirror_refuse_twin(mirror, twin);
				misconfigured = true;
			}
		}
		misconfigured |= !mirror->has_joined && (is_refused_as(mirror, RELATION_ITSELF) ||
							 is_refused_as(mirror, RELATION_LEADS));
		target->primary.is_outdated |= is_refused_as(mirror, RELATION_NEWER);
	}
	next.flags |= RECORD_BEHIND;
	if (target->primary.is_outdated)
		copy_update(&target->copy, &next);
	if (misconfigured && target->steward.start_decided && target->opts.on_misconfigured)
		target->opts.on_misconfigured(target->opts.arg);
}

/* The volume is as large as its smallest copy. */
static void follow_growth(struct block_target *target)
{
	struct record next = target->copy.record;

	next.size = target->disk_size;
	for_each_mirror(mirror, target)
		next.size = MIN(next.size, mirror->state.size);
	for_each_mirror(mirror, target)
		next.size -= next.size % mirror->block_size;
	if (next.size <= target->copy.record.size)
		return;
	for_each_mirror(mirror, target) {
		if (repair_grow(&mirror->repair, next.size) != 0)
			return;
	}
	target_grow(target, &next);
}

/* What the repair's requests carry now, or 0. */
static uint64_t term_for_repair(const struct mirror *mirror)
{
	if (mirror->phase == MIRROR_ON_TRIAL || mirror->phase == MIRROR_SEEMS_BLANK)
		return mirror->trial;
	return mirror->phase == MIRROR_JOINED ? mirror->term : 0;
}

void primary_review(struct block_target *target)
{
	/* Falling silent frees its mirrors for the copy that has taken over. */
	if (target->primary.is_outdated && (target->copy.record.flags & RECORD_BEHIND)) {
		for_each_mirror(mirror, target)
			repair_set_term(&mirror->repair, 0);
		return;
	}
	for_each_mirror(mirror, target)
		mirror_ask(mirror);
	for_each_mirror(mirror, target)
		mirror_assess(mirror);
	if (target->stopping)
		return;
	heed_refusals(target);

	bool complete = roster_call(target) && !target->primary.is_outdated;

	/* No change may start under a plan that is about to be replaced. */
	steward_publish(target);
	if (complete)
		roster_join(target);
	roster_confirm(target);
	if (complete && roster_all_reach(target, MIRROR_JOINED))
		follow_growth(target);
	for_each_mirror(mirror, target) {
		repair_set_term(&mirror->repair,
				target->primary.is_outdated ? 0 : term_for_repair(mirror));
		if (mirror->phase == MIRROR_JOINED)
			mirror_note_return(mirror);
	}
}

/* Until a mirror has joined, it may be the copy that has the right data. */
static enum gate gate_for_reads(const struct block_target *target)
{
	const struct primary *primary = &target->primary;
	enum gate gate = primary->members_answered ? GATE_OPEN : GATE_WAIT;

	if (primary->is_outdated || (primary->member_is_unnamed && !primary->members_answered))
		return GATE_STALE;
	for_each_mirror(mirror, target) {
		if (is_refused_as(mirror, RELATION_FORKED) ||
		    (!mirror->has_joined && mirror->phase == MIRROR_REFUSED))
			return GATE_STALE;
		if (!mirror->has_joined && mirror->relation == RELATION_UNKNOWN &&
		    mirror->phase < MIRROR_ON_TRIAL)
			gate = GATE_WAIT;
	}
	return gate;
}

/* Whether changes may go on, as far as this mirror is concerned. */
static bool lets_changes_pass(const struct mirror *mirror)
{
	const struct record *record = &mirror->target->copy.record;

	/* The copy that it replaces must have left the record first. */
	if (mirror->phase == MIRROR_SEEMS_BLANK)
		return record_find_member(record, &mirror->state.copy) >= 0;
	return mirror->phase == MIRROR_JOINED &&
	       lineage_is_same(&mirror->state.generation, &record->generation);
}

void primary_describe(const struct block_target *target, struct view *view)
{
	view->state = copy_state(&target->copy);
	view->state.flags |= STATE_LEADS;
	view->reads = gate_for_reads(target);
	view->changes = view->reads;
	for (unsigned i = 0; i < target->mirror_count; i++) {
		const struct mirror *mirror = &target->mirrors[i];
		struct mirror_view *shown = &view->mirrors[i];

		shown->term = mirror->phase == MIRROR_JOINED ? mirror->term : 0;
		shown->block_size = mirror->block_size;
		shown->is_missed = mirror->phase < MIRROR_SEEMS_BLANK;
		shown->gates_reads = mirror->phase == MIRROR_ON_TRIAL && !mirror->has_joined;
		if (!mirror->trim_zeroes)
			view->info.features &= ~BLOCK_TRIM_ZEROES;
		if (mirror->phase == MIRROR_REFUSED)
			view->changes = GATE_UNFIT;
		else if (!lets_changes_pass(mirror) && view->changes == GATE_OPEN)
			view->changes = GATE_WAIT;
	}
}

int primary_start_outcome(const struct block_target *target, bool patient)
{
	bool all_will_do = roster_all_reach(target, MIRROR_SEEMS_BLANK);
	int outcome = 0;

	for_each_mirror(mirror, target) {
		enum mirror_phase phase = mirror->phase;
		bool under_way = phase == MIRROR_ON_TRIAL || phase == MIRROR_SEEMS_BLANK ||
				 (phase == MIRROR_READY && all_will_do);

		if (phase == MIRROR_REFUSED)
			return -EPERM;
		if (phase == MIRROR_CONTESTED || (patient && under_way))
			outcome = -EINPROGRESS;
	}
	return target->primary.member_is_unnamed ? -EPERM : outcome;
}

int primary_open(struct block_target *target)
{
	const struct block_target_opts *opts = &target->opts;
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
	for (unsigned i = 0; i < target->mirror_count && !error; i++)
		error = mirror_open(&target->mirrors[i], target, opts->mirrors[i]);
	return error;
}

void primary_close(struct block_target *target)
{
	struct record *record = &target->copy.record;

	for_each_mirror(mirror, target) {
		int index = record_find_member(record, &mirror->copy);

		/* The record's last save, which follows, takes this along. */
		if (mirror->has_joined && index >= 0 &&
		    repair_survey(&mirror->repair) == SURVEY_NONE)
			record->members[index].level =
				repair_is_level(&mirror->repair) && !mirror->failed_a_sync;
		repair_free(&mirror->repair);
		if (mirror->remote)
			block_remote_release(mirror->remote);
	}
}
