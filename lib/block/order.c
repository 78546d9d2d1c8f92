/* SPDX-License-Identifier: BSD-3-Clause */

/* Claims, in one list by age. Each counts the older ones that stand in its way. */
#include "block/order.h"

#include <stdlib.h>

void order_init(struct order *order)
{
	*order = (struct order){ .lock = PTHREAD_MUTEX_INITIALIZER };
	TAILQ_INIT(&order->claims);
}

static bool overlap(const struct claim *a, const struct claim *b)
{
	return a->start < b->end && b->start < a->end;
}

bool order_claim(struct order *order, struct claim *claim)
{
	const struct claim *older;
	unsigned blockers = 0;

	pthread_mutex_lock(&order->lock);
	TAILQ_FOREACH(older, &order->claims, entry)
		blockers += overlap(older, claim);
	claim->blockers = blockers;
	TAILQ_INSERT_TAIL(&order->claims, claim, entry);
	pthread_mutex_unlock(&order->lock);
	return blockers == 0;
}

static void remove_and_unlock(struct order *order, struct claim *claim)
{
	SLIST_HEAD(, claim) woken = SLIST_HEAD_INITIALIZER(woken);
	struct claim *younger = claim;

	while ((younger = TAILQ_NEXT(younger, entry))) {
		if (overlap(claim, younger) && --younger->blockers == 0)
			SLIST_INSERT_HEAD(&woken, younger, woken);
	}
	TAILQ_REMOVE(&order->claims, claim, entry);
	pthread_mutex_unlock(&order->lock);

	while ((younger = SLIST_FIRST(&woken))) {
		SLIST_REMOVE_HEAD(&woken, woken);
		if (gyre_reactor_post(claim->reactor, younger->reactor, younger->granted,
				      younger->arg))
			abort(); /* the ring has a place for every request */
	}
}

void order_release(struct order *order, struct claim *claim)
{
	pthread_mutex_lock(&order->lock);
	remove_and_unlock(order, claim);
}

bool order_withdraw(struct order *order, struct claim *claim)
{
	pthread_mutex_lock(&order->lock);
	if (claim->blockers == 0) {
		pthread_mutex_unlock(&order->lock);
		return false;
	}
	remove_and_unlock(order, claim);
	return true;
}
