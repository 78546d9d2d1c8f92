/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The mirrors in a primary's record, its members: whether all have answered, recording who they
 * are now, and joining those that need it.
 */
#include "block/internal.h"

#include <stdio.h>
#include <sys/param.h>

bool roster_all_reach(const struct block_target *target, enum mirror_phase phase)
{
	for_each_mirror(mirror, target) {
		if (mirror->phase < phase)
			return false;
	}
	return true;
}

/* A copy that the record does not know stands in for the member that was at its address. */
static bool answers_for(const struct mirror *mirror, const struct member *member)
{
	const struct block_id *copy = &mirror->state.copy;

	if (block_id_equal(copy, &member->copy))
		return mirror->phase >= MIRROR_ON_TRIAL;
	return mirror->phase >= MIRROR_SEEMS_BLANK && member_has_address(member, mirror->address) &&
	       record_find_member(&mirror->target->copy.record, copy) < 0;
}

static const struct member *missing_member(const struct block_target *target)
{
	const struct record *record = &target->copy.record;

	for (unsigned i = 0; i < record->member_count; i++) {
		bool answered = false;

		for_each_mirror(mirror, target)
			answered |= answers_for(mirror, &record->members[i]);
		if (!answered)
			return &record->members[i];
	}
	return NULL;
}

bool roster_call(struct block_target *target)
{
	struct primary *primary = &target->primary;
	const struct member *missing = missing_member(target);
	bool all_will_do = roster_all_reach(target, MIRROR_SEEMS_BLANK);
	bool unnamed = missing && all_will_do;

	if (unnamed && !primary->member_is_unnamed)
		block_say(&target->opts.log,
			  "the mirror that was at %s is not among those named, and may have newer "
			  "data; name it with --mirror, or with --drop-mirror",
			  missing->address);
	primary->member_is_unnamed = unnamed;
	if (!missing && (roster_all_reach(target, MIRROR_ON_TRIAL) ||
			 !(target->copy.record.flags & RECORD_UNPROVEN)))
		primary->members_answered = true;
	return all_will_do && !missing;
}

/* Marks where a mirror that has just been judged may differ. */
static void plan_repair(struct mirror *mirror, const struct member *member)
{
	bool was_tracked = mirror_track(mirror);

	repair_end_survey(&mirror->repair);
	if (mirror->relation == RELATION_MEMBER ? !was_tracked && !member->level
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
	for_each_mirror(mirror, target) {
		struct member *member = &next->members[next->member_count++];
		int index = record_find_member(record, &mirror->state.copy);

		*member = index >= 0 ? record->members[index]
				     : (struct member){ .copy = mirror->state.copy };
		snprintf(member->address, sizeof(member->address), "%s", mirror->address);
		changed |= index < 0;
		if (mirror->phase == MIRROR_READY)
			plan_repair(mirror, member);
		member->level = 0;
	}
	if (changed)
		lineage_begin_generation(&next->generation);
	next->primary = (struct block_id){ 0 };
}

static bool needs_join(struct mirror *mirror, const struct record *record)
{
	if (mirror->phase != MIRROR_JOINED)
		return mirror->phase == MIRROR_READY;
	return !lineage_is_same(&mirror->state.generation, &record->generation) ||
	       ((mirror->state.flags & STATE_BEHIND) && repair_is_level(&mirror->repair));
}

/* Joins the mirrors in the set `due`, until one fails. */
static bool join_each(struct block_target *target, unsigned due)
{
	for (unsigned i = 0; i < target->mirror_count; i++) {
		if ((due & 1U << i) &&
		    !mirror_join(&target->mirrors[i], target->copy.record.members[i].joins_offered))
			return false;
	}
	return true;
}

void roster_join(struct block_target *target)
{
	unsigned due = 0, newcomers = 0;
	struct record next;

	enrol(target, &next);
	for (unsigned i = 0; i < target->mirror_count; i++) {
		struct mirror *mirror = &target->mirrors[i];
		struct member *member = &next.members[i];

		if (!needs_join(mirror, &next))
			continue;
		due |= 1U << i;
		newcomers |= member->joins_confirmed ? 0 : 1U << i;
		member->joins_offered = MAX(member->joins_offered, mirror->state.joins) + 1;
	}
	if (!due && next.generation.number == target->copy.record.generation.number)
		return;
	/* Old members learn of a new generation before a newcomer can acknowledge a write in it. */
	if (copy_update(&target->copy, &next) == 0 && join_each(target, due & ~newcomers))
		join_each(target, newcomers);
}

/* A join may have taken effect though its answer was lost, so this goes by the states alone. */
void roster_confirm(struct block_target *target)
{
	struct record next = target->copy.record;
	bool changed = false, all_are_enrolled = true;

	for_each_mirror(mirror, target) {
		int index = record_find_member(&next, &mirror->state.copy);

		all_are_enrolled &= index >= 0 && (mirror->phase == MIRROR_JOINED ||
						   mirror->phase == MIRROR_SEEMS_BLANK);
		if (mirror->phase != MIRROR_JOINED || index < 0)
			continue;
		mirror->has_joined = true;
		changed |= next.members[index].joins_confirmed != mirror->state.joins;
		next.members[index].joins_confirmed = mirror->state.joins;
	}
	if (all_are_enrolled && !target->flush_error)
		next.flags &= ~(RECORD_UNPROVEN | RECORD_LOSSY);
	if (changed || next.flags != target->copy.record.flags)
		copy_update(&target->copy, &next);
}
