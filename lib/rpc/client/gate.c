/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Pacing a reactor's attempts on one address. Thousands at once would be refused or run out of
 * time together, and then all start over. Each address has a gate of its own, so that a server
 * which does not answer holds up no other.
 */
#include <stdlib.h>

#include "rpc/client/channel.h"

/* An eighth of the handshakes that a server takes by default. */
#define GATE_WIDTH 128U

/* It exists while an attempt is inside. */
struct gate {
	LIST_ENTRY(gate) entry;
	unsigned inside;
	uint64_t answered_at;
	TAILQ_HEAD(, rail) queue;
	char address[GYRE_ADDRESS_MAX];
};

static struct gate *gate_of(struct gyre_reactor *reactor, const char *address)
{
	struct gate *gate;

	LIST_FOREACH(gate, &reactor->gates, entry) {
		if (strcmp(gate->address, address) == 0)
			return gate;
	}
	gate = calloc(1, sizeof(*gate));
	if (!gate)
		return NULL;
	memcpy(gate->address, address, sizeof(gate->address));
	TAILQ_INIT(&gate->queue);
	LIST_INSERT_HEAD(&reactor->gates, gate, entry);
	return gate;
}

bool gate_enter(struct rail *rail)
{
	struct gate *gate = gate_of(rail->channel->reactor, rail->address.text);

	if (!gate)
		return false;
	rail->gate = gate;
	if (gate->inside < GATE_WIDTH) {
		gate->inside++;
		rail->state = DIAL_CLEARED;
	} else {
		TAILQ_INSERT_TAIL(&gate->queue, rail, queued);
		rail->state = DIAL_QUEUED;
	}
	return true;
}

void gate_leave(struct rail *rail)
{
	struct gate *gate = rail->gate;
	struct rail *next = TAILQ_FIRST(&gate->queue);

	rail->gate = NULL;
	if (rail->state == DIAL_QUEUED) {
		TAILQ_REMOVE(&gate->queue, rail, queued);
	} else if (next) {
		TAILQ_REMOVE(&gate->queue, next, queued);
		next->state = DIAL_CLEARED;
		rails_review(next->channel);
	} else if (--gate->inside == 0) {
		LIST_REMOVE(gate, entry);
		free(gate);
	}
}

void gate_note_answer(const struct rail *rail)
{
	rail->gate->answered_at = rail->channel->reactor->now;
}

uint64_t gate_answered_at(const struct rail *rail)
{
	return rail->gate->answered_at;
}
