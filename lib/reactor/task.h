/* SPDX-License-Identifier: BSD-3-Clause */

/* Work that a reactor puts off until the end of its turn. */
#pragma once

#include "env/util.h"

struct task {
	void (*run)(struct task *task);
	bool queued;
	TAILQ_ENTRY(task) entry;
};

TAILQ_HEAD(task_list, task);

static inline void task_add(struct task_list *list, struct task *task)
{
	if (task->queued)
		return;
	task->queued = true;
	TAILQ_INSERT_TAIL(list, task, entry);
}

static inline void task_remove(struct task_list *list, struct task *task)
{
	if (!task->queued)
		return;
	task->queued = false;
	TAILQ_REMOVE(list, task, entry);
}

/* Runs up to `budget` tasks. One that is added meanwhile goes to the back. */
static inline void tasks_run(struct task_list *list, unsigned budget)
{
	struct task *task;

	for (; budget > 0 && (task = TAILQ_FIRST(list)); budget--) {
		task->queued = false;
		TAILQ_REMOVE(list, task, entry);
		task->run(task);
	}
}

/*
 * The sending of what has been written to a link, which comes after all tasks. Most calls need one,
 * so it is cheaper than a task: it cannot be withdrawn, and its object must outlast the turn.
 */
struct flush {
	void (*run)(struct flush *flush);
	SLIST_ENTRY(flush) entry;
};

SLIST_HEAD(flush_list, flush);
