/* SPDX-License-Identifier: BSD-3-Clause */

/* A copy's side of being a mirror: answering primaries, joining one, and taking over from it. */
#include "block/internal.h"

#include <inttypes.h>
#include <stdatomic.h>

static bool primary_is_alive(const struct block_target *target)
{
	uint64_t heard = target->heard;

	return block_id_is_set(&target->follower.primary) && gyre_now() < heard + LEASE_NS;
}

static bool is_taken(const struct block_target *target, const struct block_caller *caller)
{
	return !block_id_equal(&caller->copy, &target->follower.primary) &&
	       primary_is_alive(target);
}

/* A mirror that has been touched may be a backup. Its primary can tell, or the operator. */
static bool is_in_doubt(const struct block_target *target)
{
	const struct record *record = &target->copy.record;

	return (record->flags & RECORD_UNPROVEN) && block_id_is_set(&record->primary) &&
	       !block_id_is_set(&target->opts.id);
}

void follower_start(struct block_target *target)
{
	const struct record *record = &target->copy.record;
	const struct block_log *log = &target->opts.log;

	/* Its primary may be alive, and about to connect again. */
	target->follower.primary = record->primary;
	target->heard = gyre_now();
	if (record->flags & RECORD_BEHIND)
		block_say(log,
			  "%s lacks acknowledged writes, and refuses clients until a primary has "
			  "brought it level. To serve it as it is, remove %s and start it with "
			  "--id %s",
			  target->opts.label, target->opts.record,
			  block_id_format(&record->volume).text);
	else if (is_in_doubt(target))
		block_say(log,
			  "%s has been touched since it was last served, and refuses clients until "
			  "its primary has answered. To serve it as it is, start it with --id %s",
			  target->opts.label, block_id_format(&record->volume).text);
	for (unsigned i = 0; i < record->member_count && !(record->flags & RECORD_BEHIND); i++)
		block_say(
			log,
			"%s refuses clients, since its mirror at %s may have newer data. Name that "
			"with --mirror or --drop-mirror, or make this copy its mirror",
			target->opts.label, record->members[i].address);
}

static struct block_state state_for(const struct block_target *target,
				    const struct block_caller *caller)
{
	const struct follower *follower = &target->follower;
	struct block_state state = copy_state(&target->copy);

	state.size = target->disk_size; /* an old primary's volume may have been smaller */
	if (is_taken(target, caller))
		state.flags |= STATE_TAKEN;
	if (follower->term && follower->term == caller->term)
		state.flags |= STATE_FOLLOWS;
	else if (follower->trial && follower->trial == caller->trial)
		state.flags |= STATE_ON_TRIAL;
	else if (copy_is_blank(&target->copy))
		state.flags |= STATE_BLANK;
	return state;
}

static int record_join(struct block_target *target, const struct block_join *join)
{
	const struct record *record = &target->copy.record;
	struct record next = *record;
	bool was_behind = record->flags & RECORD_BEHIND, is_behind = join->flags & STATE_BEHIND;
	bool is_news = !block_id_equal(&record->primary, &join->caller.copy);

	next.volume = join->volume;
	next.primary = join->caller.copy;
	next.generation = join->generation;
	next.joins = join->joins;
	next.size = target->disk_size;
	next.member_count = 0;
	next.flags = RECORD_RUNNING | (is_behind ? RECORD_BEHIND : 0) |
		     (target->flush_error ? RECORD_LOSSY : 0);

	int error = copy_update(&target->copy, &next);

	if (!error && (is_news || was_behind != is_behind))
		block_say(&target->opts.log, "%s is a mirror of volume %s, and %s",
			  target->opts.label, block_id_format(&next.volume).text,
			  is_behind ? "refuses clients until it has been brought level"
				    : "has every acknowledged write");
	return error;
}

/* The primary has judged the rest, by the state that has this version. */
static int accept_join(struct block_target *target, const struct block_join *join)
{
	const struct record *record = &target->copy.record;

	if (is_taken(target, &join->caller))
		return -EBUSY;
	if (join->version != target->copy.version)
		return -EAGAIN;
	if (record->generation.number > 0 && !block_id_equal(&record->volume, &join->volume))
		return -EMEDIUMTYPE;

	int error = join->caller.term ? record_join(target, join) : 0;

	if (error)
		return error;
	target->copy.version++;
	target->follower = (struct follower){ .primary = join->caller.copy,
					      .term = join->caller.term,
					      .trial = join->caller.trial };
	return 0;
}

void follower_run_errand(struct block_target *target, struct errand *errand)
{
	const struct block_caller *caller = &errand->join.caller;

	if (target->opts.features & BLOCK_READ_ONLY)
		errand->status = -EROFS;
	else if (target->copy.fd < 0)
		errand->status = -EOPNOTSUPP;
	else if (errand->is_join)
		errand->status = accept_join(target, &errand->join);
	if (errand->status)
		return;
	if (block_id_equal(&caller->copy, &target->follower.primary))
		target->heard = gyre_now();
	errand->state = state_for(target, caller);
}

static void take_over(struct block_target *target)
{
	struct record next = target->copy.record;
	bool was_mirror = block_id_is_set(&next.primary);

	lineage_begin_generation(&next.generation);
	next.primary = (struct block_id){ 0 };
	if (copy_update(&target->copy, &next) != 0)
		return;
	target->follower = (struct follower){ 0 };
	if (was_mirror)
		block_say(&target->opts.log,
			  "%s takes over from its primary, which is gone; generation %" PRIu64
			  " begins",
			  target->opts.label, next.generation.number);
}

static enum gate gate_for_changes(const struct block_target *target)
{
	const struct record *record = &target->copy.record;
	bool is_own = record->generation.number > 0 && !block_id_is_set(&target->follower.primary);

	if (record->member_count > 0 || (record->flags & RECORD_BEHIND) || is_in_doubt(target))
		return GATE_STALE;
	return is_own || target->copy.fd < 0 ? GATE_OPEN : GATE_TAKEOVER;
}

void follower_review(struct block_target *target)
{
	struct record next = target->copy.record;

	next.size = target->disk_size;
	if (next.size > target->copy.record.size && next.member_count == 0)
		target_grow(target, &next);
	/* Whoever still waits asks again when the next view comes. */
	if (atomic_exchange(&target->takeover_wanted, false) &&
	    gate_for_changes(target) == GATE_TAKEOVER && !primary_is_alive(target))
		take_over(target);
}

void follower_describe(const struct block_target *target, struct view *view)
{
	view->changes = gate_for_changes(target);
	view->reads = view->changes == GATE_STALE ? GATE_STALE : GATE_OPEN;
	view->term = target->follower.term;
	view->trial = target->follower.trial;
}
