/* SPDX-License-Identifier: BSD-3-Clause */

#include "block/lineage.h"

#include "block/record.h"

#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

uint64_t lineage_random(void)
{
	uint64_t number;

	/* gyre_start() has made this call too, so it is not forbidden. */
	if (TEMP_FAILURE_RETRY(getrandom(&number, sizeof(number), 0)) != sizeof(number))
		abort();
	return number | 1;
}

void lineage_begin_generation(struct block_generation *generation)
{
	generation->marks[++generation->number % GENERATION_MEMORY] = lineage_random();
}

/* Whether `later` is `earlier`, or is known to have come from it. */
static bool descends(const struct block_generation *later, const struct block_generation *earlier)
{
	unsigned at = earlier->number % GENERATION_MEMORY;

	return earlier->number > 0 && earlier->number <= later->number &&
	       later->number - earlier->number < GENERATION_MEMORY &&
	       later->marks[at] == earlier->marks[at];
}

bool lineage_is_same(const struct block_generation *a, const struct block_generation *b)
{
	return a->number == b->number && descends(a, b);
}

/* The entry of a copy that has been a mirror ever since it last joined, or NULL. */
static const struct member *membership(const struct record *own, const struct block_state *other)
{
	int index = record_find_member(own, &other->copy);

	return index >= 0 && own->members[index].joins_confirmed ? &own->members[index] : NULL;
}

static bool is_newer(const struct record *own, const struct block_state *other)
{
	const struct member *member = membership(own, other);

	if (!descends(&other->generation, &own->generation))
		return false;
	/* A join that the record knows nothing of means that the record has been rolled back. */
	return other->generation.number > own->generation.number ||
	       (member && other->joins > member->joins_offered);
}

static enum relation judge_relative(const struct record *own, const struct standing *standing,
				    const struct block_state *other)
{
	const struct member *member = membership(own, other);
	bool emptied = (other->flags & STATE_BLANK) && !standing->blank;
	/* After this host's own restart, no flush covers what was acknowledged before. */
	bool is_excused = standing->first && standing->rebooted && !(other->flags & STATE_UNPROVEN);

	if ((other->flags & STATE_LOSSY) && !is_excused)
		return RELATION_BEHIND;
	/* An unproven copy may be a backup, which only a member's count of joins would show. */
	if ((other->flags & STATE_UNPROVEN) && !member)
		return RELATION_BEHIND;
	if (emptied || (member ? other->joins < member->joins_confirmed
			       : !lineage_is_same(&own->generation, &other->generation)))
		return RELATION_BEHIND;
	return member && !(other->flags & (STATE_LOSSY | STATE_CRASHED)) ? RELATION_MEMBER
									 : RELATION_MAY_DIFFER;
}

enum relation lineage_judge(const struct record *own, const struct standing *standing,
			    const struct block_state *other)
{
	bool stranger = other->generation.number == 0;
	bool same_volume = block_id_equal(&own->volume, &other->volume);
	bool unproven = (own->flags & RECORD_UNPROVEN) || own->generation.number == 0;

	if (block_id_equal(&own->copy, &other->copy))
		return RELATION_ITSELF;
	if (same_volume && is_newer(own, other))
		return other->flags & STATE_UNPROVEN ? RELATION_FORKED : RELATION_NEWER;
	if (other->flags & STATE_LEADS)
		return RELATION_LEADS;
	if (!stranger && !same_volume)
		return RELATION_OTHER_VOLUME;
	if (!stranger && !unproven && !descends(&own->generation, &other->generation))
		return RELATION_FORKED;
	if (stranger ? other->size != own->size && other->size != standing->disk_size
		     : other->size < own->size)
		return RELATION_WRONG_SIZE;
	if (other->flags & STATE_TAKEN)
		return RELATION_TAKEN;
	if (!stranger && !unproven)
		return judge_relative(own, standing, other);
	if (other->flags & STATE_BLANK)
		return standing->blank && standing->first ? RELATION_EQUAL : RELATION_BEHIND;
	return RELATION_UNKNOWN;
}
