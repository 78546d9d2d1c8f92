/* SPDX-License-Identifier: BSD-3-Clause */

/* Checking a reactor's invariants: each derived field is recomputed from what it stands for. */
#undef NDEBUG /* the assertions are all that this file does */
#include "reactor/reactor.h"

static void verify_tasks(const struct task_list *list)
{
	const struct task *task;

	TAILQ_FOREACH(task, list, entry)
		assert(task->queued);
}

static void verify_sources(const struct source_set *set)
{
	const struct source *source;
	unsigned hot = 0, costly = 0;

	TAILQ_FOREACH(source, &set->hot, entry) {
		assert(source->hot);
		hot++;
		costly += source->ops->costly;
	}
	assert(set->hot_count == hot && set->hot_costly == costly);
	assert(set->review_at == 0 || (set->cold_count == 0 && set->review_at == set->sweep_at));
}

static void verify_buffer_waits(const struct gyre_reactor *reactor)
{
	const struct buffer_waits *waits = &reactor->buffer_waits;

	verify_tasks(&waits->tasks);
	assert(TAILQ_EMPTY(&waits->tasks) || waits->classes != 0);
	assert(waits->classes == reactor->cache.awaited);
	assert(waits->count <= BUFFER_WAITS_MAX && (waits->count == 0 || waits->serve.queued));
}

static void verify_components(struct gyre_reactor *reactor)
{
	unsigned listed[DRAIN_STAGES] = { 0 };
	struct component *component;

	LIST_FOREACH(component, &reactor->components, entry) {
		assert(component->stage == component->type->stage ||
		       (component->stage == DRAIN_ABANDON && component->type->abandon));
		listed[component->stage]++;
		if (component->type->verify)
			component->type->verify(component);
	}
	/* The counts also cover components that another thread has reserved, and not yet added. */
	for (enum drain_stage stage = DRAIN_SERVERS; stage < DRAIN_STAGES; stage++)
		assert(listed[stage] <= reactor->shared.drain.components[stage]);
}

void reactor_verify(struct gyre_reactor *reactor)
{
	assert(reactor->timers.due == (reactor->timers.root ? reactor->timers.root->due : NEVER));
	verify_tasks(&reactor->tasks);
	verify_sources(&reactor->sources);
	verify_buffer_waits(reactor);
	verify_components(reactor);
}
