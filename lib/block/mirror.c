/* SPDX-License-Identifier: BSD-3-Clause */

/* A primary's dealings with one mirror: asking for its state, judging that, and joining it. */
#include "block/internal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* An answer that is late must leave time for the next question, within the mirror's lease. */
#define ASK_NS  (LEASE_NS / 2)
#define JOIN_NS (30 * GYRE_SEC) /* the mirror syncs its record for that */

#define BLANK_NS (2 * GYRE_SEC) /* of finding only zeroes, before a mirror seems blank */

static void on_link(const struct block_link *link, void *arg)
{
	struct mirror *mirror = arg;
	struct steward *steward = &mirror->target->steward;

	pthread_mutex_lock(&steward->lock);
	mirror->link = *link;
	pthread_mutex_unlock(&steward->lock);
	steward_kick(mirror->target);
}

int mirror_open(struct mirror *mirror, struct block_target *target, const char *address)
{
	struct block_remote_opts remote = {
		.address = address,
		.is_mirror = true,
		.security = target->server->opts.security,
		.remedy = "restart this primary",
		.log = target->opts.log,
	};
	struct block_client_opts data = { .depth = worker_capacity(target) };
	struct block_client_opts control = { .depth = 4, .on_link = on_link, .arg = mirror };

	*mirror = (struct mirror){
		.target = target, .address = address, .term = lineage_random(), .block_size = 1
	};

	int error = block_remote_create(&remote, &mirror->remote)
			    ?: repair_start(&mirror->repair, mirror, target->copy.record.size);

	if (error) {
		block_say(&target->opts.log, "cannot use mirror %s: %s", address, strerror(-error));
		return error;
	}
	for (unsigned i = 0; i < target->worker_count && !error; i++) {
		struct worker *worker = &target->workers[i];

		error = block_client_open(mirror->remote, worker->reactor, &data,
					  &worker->clients[mirror - target->mirrors]);
	}
	/* The control channel opens last, so that the workers' spread evenly over the shards. */
	return error
		       ?: block_client_open(mirror->remote, target->workers[0].reactor, &control,
					    &mirror->control);
}

/* Moves a mirror to a phase in which it takes no requests, and logs a cause that is new. */
__attribute__((format(printf, 3, 4))) static void
set_aside(struct mirror *mirror, enum mirror_phase phase, const char *format, ...)
{
	char cause[sizeof(mirror->trouble)];
	va_list values;

	va_start(values, format);
	vsnprintf(cause, sizeof(cause), format, values);
	va_end(values);
	if (phase == MIRROR_REFUSED && strcmp(cause, mirror->trouble) != 0)
		block_say(&mirror->target->opts.log, "cannot use mirror %s: %s", mirror->address,
			  cause);
	else if (phase == MIRROR_AWAY && (!*mirror->trouble || mirror->phase != phase))
		block_say(&mirror->target->opts.log,
			  "mirror %s is away, and writes will wait for it: %s", mirror->address,
			  cause);
	memcpy(mirror->trouble, cause, sizeof(cause));
	mirror->phase = phase;
}

#define refuse(mirror, ...) set_aside(mirror, MIRROR_REFUSED, __VA_ARGS__)

void mirror_refuse_twin(struct mirror *mirror, const struct mirror *twin)
{
	refuse(mirror, "it is the same copy as mirror %s; name each mirror once", twin->address);
}

static void assess_silence(struct mirror *mirror, int error)
{
	struct steward *steward = &mirror->target->steward;

	pthread_mutex_lock(&steward->lock);

	struct block_link link = mirror->link;

	pthread_mutex_unlock(&steward->lock);
	if (link.refused)
		refuse(mirror, "%s", link.cause);
	else if (error == -EROFS)
		refuse(mirror, "it is read-only");
	else if (error == -EOPNOTSUPP)
		refuse(mirror, "it has nowhere to keep its record; start it with --state PATH");
	else if (error == -ENOSYS)
		refuse(mirror, "it runs release 0.1 of Gyre; upgrade it");
	else
		set_aside(mirror, MIRROR_AWAY, "%s", *link.cause ? link.cause : strerror(-error));
}

/* Another primary that has just died still holds the mirror until its lease runs out. */
static void assess_taken(struct mirror *mirror)
{
	mirror->taken_since = mirror->taken_since ?: gyre_now();
	if (gyre_now() - mirror->taken_since > LEASE_NS + GYRE_SEC)
		refuse(mirror, "it has another primary, which is alive; stop that one first");
	else
		mirror->phase = MIRROR_CONTESTED;
}

static void explain(struct mirror *mirror)
{
	const struct block_target *target = mirror->target;
	const struct record *own = &target->copy.record;
	const struct block_state *state = &mirror->state;

	switch (mirror->relation) {
	case RELATION_ITSELF:
		refuse(mirror, "that is this target itself");
		break;
	case RELATION_NEWER:
		refuse(mirror,
		       "it has newer data than %s, which refuses clients from now on. Start this "
		       "copy without --mirror, and that one with --mirror and this address",
		       target->opts.label);
		break;
	case RELATION_LEADS:
		refuse(mirror, "it has mirrors of its own, which could form a cycle; name all "
			       "mirrors at one primary");
		break;
	case RELATION_OTHER_VOLUME:
		refuse(mirror,
		       "it holds volume %s, and %s holds volume %s. If the mirror has the right "
		       "data, start this copy without --mirror, and that one with --mirror and "
		       "this address. To erase the mirror instead, stop it, remove its record, "
		       "and give --resync",
		       block_id_format(&state->volume).text, target->opts.label,
		       block_id_format(&own->volume).text);
		break;
	case RELATION_FORKED:
		refuse(mirror,
		       "it and %s have each gone on without the other (generations %" PRIu64
		       " and %" PRIu64 "). Remove the record of the copy to give up, and start the "
		       "other as its primary with --resync",
		       target->opts.label, state->generation.number, own->generation.number);
		break;
	case RELATION_WRONG_SIZE:
		refuse(mirror, "it is not of the same size: it has %" PRIu64 " bytes, not %" PRIu64,
		       state->size, own->size);
		break;
	default:
		assess_taken(mirror);
	}
}

static struct block_caller caller_for(const struct mirror *mirror)
{
	return (struct block_caller){ .copy = mirror->target->copy.record.copy,
				      .term = mirror->term,
				      .trial = mirror->trial };
}

/* Fills in the rest of `join`. */
static bool send_join(struct mirror *mirror, struct block_join *join)
{
	const struct record *record = &mirror->target->copy.record;
	struct block_request request = {
		.method = BLOCK_JOIN,
		.deadline = gyre_now() + JOIN_NS,
		.args = join,
		.args_len = sizeof(*join),
		.answer = &mirror->state,
		.answer_len = sizeof(mirror->state),
	};

	join->version = mirror->state.version;
	join->volume = record->volume;
	join->generation = record->generation;
	return block_client_call(mirror->control, &request) == 0;
}

bool mirror_track(struct mirror *mirror)
{
	if (block_id_equal(&mirror->copy, &mirror->state.copy))
		return true;
	mirror->copy = mirror->state.copy;
	/* The copy that was here before may live on, and must not pass for joined if it returns. */
	mirror->term = lineage_random();
	return false;
}

static void begin_trial(struct mirror *mirror)
{
	mirror_track(mirror);
	mirror->trial = lineage_random();
	mirror->trial_began = gyre_now();
	repair_begin_survey(&mirror->repair);

	struct block_join join = { .caller = caller_for(mirror) };

	join.caller.term = 0;
	mirror->phase = send_join(mirror, &join) ? MIRROR_ON_TRIAL : MIRROR_AWAY;
}

/*
 * Whether changes may go on without it. A relative can be read under this volume's id, so they may
 * not. And a wrong disk on the address shows its data soon, before it has cost a member its place.
 */
static bool may_be_passed_by(const struct mirror *mirror)
{
	return mirror->state.generation.number == 0 && gyre_now() - mirror->trial_began > BLANK_NS;
}

static void assess_trial(struct mirror *mirror)
{
	switch (repair_survey(&mirror->repair)) {
	case SURVEY_RUNNING:
		mirror->phase = MIRROR_ON_TRIAL;
		break;
	case SURVEY_SEEMS_BLANK:
		mirror->phase = may_be_passed_by(mirror) ? MIRROR_SEEMS_BLANK : MIRROR_ON_TRIAL;
		break;
	case SURVEY_EQUAL:
		mirror->relation = RELATION_EQUAL;
		mirror->phase = MIRROR_READY;
		break;
	case SURVEY_BLANK:
		mirror->relation = RELATION_BEHIND;
		mirror->phase = MIRROR_READY;
		break;
	case SURVEY_CONFLICT:
		refuse(mirror,
		       "its data differs from that of %s, and nothing shows which is newer. Make "
		       "the right copy the primary, and start that with --resync",
		       mirror->target->opts.label);
		break;
	case SURVEY_NONE: /* it is over, and its outcome stands, but the join has failed */
		mirror->phase = MIRROR_READY;
	}
}

/* The option is for the copy that the operator had in mind, not for one that comes later. */
static void apply_resync(struct mirror *mirror)
{
	if (!mirror->target->opts.resync || mirror->has_joined ||
	    !block_id_equal(&mirror->first_copy, &mirror->state.copy))
		return;
	if (mirror->relation == RELATION_UNKNOWN)
		mirror->relation = RELATION_BEHIND;
	else if (mirror->relation == RELATION_MEMBER)
		mirror->relation = RELATION_MAY_DIFFER;
}

static void judge(struct mirror *mirror)
{
	struct block_target *target = mirror->target;
	struct standing standing = {
		.disk_size = target->disk_size,
		.blank = copy_is_blank(&target->copy),
		.first = !mirror->has_joined,
		.rebooted = target->copy.rebooted,
	};
	struct block_info info;

	block_remote_info(mirror->remote, &info);
	if (!block_id_is_set(&mirror->first_copy))
		mirror->first_copy = mirror->state.copy;
	mirror->trial = 0;
	if (mirror->failed_a_sync)
		mirror->state.flags |= STATE_LOSSY;
	mirror->relation = lineage_judge(&target->copy.record, &standing, &mirror->state);
	if (mirror->relation != RELATION_TAKEN)
		mirror->taken_since = 0;
	if (mirror->relation < RELATION_UNKNOWN) {
		explain(mirror);
		return;
	}
	if (REGION_BYTES % info.block_size != 0) {
		refuse(mirror, "its blocks have %" PRIu32 " bytes, which is no power of two",
		       info.block_size);
		return;
	}
	apply_resync(mirror);
	mirror->block_size = info.block_size;
	mirror->trim_zeroes = info.features & BLOCK_TRIM_ZEROES;
	if (mirror->relation == RELATION_UNKNOWN)
		begin_trial(mirror);
	else
		mirror->phase = MIRROR_READY;
}

void mirror_ask(struct mirror *mirror)
{
	mirror->caller = caller_for(mirror);
	mirror->question.request = (struct block_request){
		.method = BLOCK_STATE,
		.deadline = gyre_now() + ASK_NS,
		.args = &mirror->caller,
		.args_len = sizeof(mirror->caller),
		.answer = &mirror->state,
		.answer_len = sizeof(mirror->state),
	};
	block_call_begin(mirror->control, &mirror->question);
}

void mirror_assess(struct mirror *mirror)
{
	int error = block_call_end(&mirror->question);

	mirror->answered = !error;
	if (mirror->target->stopping)
		return;
	if (error)
		assess_silence(mirror, error);
	else if (mirror->state.flags & STATE_FOLLOWS)
		mirror->phase = MIRROR_JOINED;
	else if (mirror->state.flags & STATE_ON_TRIAL)
		assess_trial(mirror);
	else
		judge(mirror);
}

void mirror_note_return(struct mirror *mirror)
{
	if (*mirror->trouble)
		block_say(&mirror->target->opts.log, "mirror %s takes writes again",
			  mirror->address);
	*mirror->trouble = '\0';
}

bool mirror_join(struct mirror *mirror, uint64_t joins)
{
	bool was_judged = mirror->phase == MIRROR_READY;
	bool behind = (was_judged && mirror->relation == RELATION_BEHIND) ||
		      ((mirror->state.flags & STATE_BEHIND) && !repair_is_level(&mirror->repair));
	struct block_join join = { .caller = caller_for(mirror),
				   .joins = joins,
				   .flags = behind ? STATE_BEHIND : 0 };

	if (!send_join(mirror, &join))
		return false;
	mirror->phase = MIRROR_JOINED;
	if (was_judged)
		mirror->failed_a_sync = false;
	return true;
}
