/* SPDX-License-Identifier: BSD-3-Clause */

/* Timers in a pairing heap, which needs no memory but the timers themselves. */
#include "env/timer.h"

/* Joins two trees. Only the loser's sibling links are set. */
static struct timer *meld(struct timer *a, struct timer *b)
{
	if (!a || !b)
		return a ? a : b;

	struct timer *parent = b->due < a->due ? b : a;
	struct timer *child = parent == a ? b : a;

	child->previous = parent;
	child->next = parent->child;
	if (child->next)
		child->next->previous = child;
	parent->child = child;
	return parent;
}

/* Makes one tree of a row of siblings: in pairs from the left, then from the right. */
static struct timer *meld_siblings(struct timer *first)
{
	struct timer *pairs = NULL;
	struct timer *tree = NULL;

	while (first) {
		struct timer *second = first->next;
		struct timer *rest = second ? second->next : NULL;
		struct timer *pair = meld(first, second);

		pair->next = pairs;
		pairs = pair;
		first = rest;
	}
	while (pairs) {
		struct timer *rest = pairs->next;

		tree = meld(tree, pairs);
		pairs = rest;
	}
	return tree;
}

static void take_out(struct timer_heap *heap, struct timer *timer)
{
	struct timer *children = meld_siblings(timer->child);

	timer->child = NULL;
	if (timer == heap->root) {
		heap->root = children;
		return;
	}
	if (timer->previous->child == timer)
		timer->previous->child = timer->next;
	else
		timer->previous->next = timer->next;
	if (timer->next)
		timer->next->previous = timer->previous;
	heap->root = meld(heap->root, children);
}

void timer_heap_set(struct timer_heap *heap, struct timer *timer, uint64_t due)
{
	if (timer->due != NEVER)
		take_out(heap, timer);
	timer->due = due;
	if (due != NEVER)
		heap->root = meld(heap->root, timer);
	heap->due = heap->root ? heap->root->due : NEVER;
}

bool timer_heap_run(struct timer_heap *heap, uint64_t now, unsigned budget)
{
	unsigned fired = 0;

	for (; fired < budget && heap->root && heap->due <= now; fired++) {
		struct timer *timer = heap->root;

		timer_heap_set(heap, timer, NEVER);
		timer->fire(timer);
	}
	return fired > 0;
}
