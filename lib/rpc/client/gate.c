/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Pacing a reactor's attempts on one address. Thousands at once would be refused or run out of
 * time together, and then all start over. Each address has a gate of its own, so that a server
 * which does not answer holds up no other.
 */
#include <stdlib.h>

#include "rpc/client/channel.h"

#define WIDTH_MIN 16U
#define WIDTH_MAX 128U /* an eighth of the handshakes that a server takes by default */

/* It exists while an attempt is inside. */
struct gate {
	LIST_ENTRY(gate) entry;
	unsigned inside;
	unsigned width; /* narrow for a slow server, so that those inside finish in time */
	unsigned left;  /* since that was adjusted */
	uint64_t adjusted_at;
	uint64_t answered_at;
	TAILQ_HEAD(, rail) queue;
	char address[GYRE_ADDRESS_MAX];
};

LIST_HEAD(gate_list, gate);

static struct gate *gate_of(struct gyre_reactor *reactor, const char *address)
{
	static const struct attachment_key key = { sizeof(struct gate_list) };
	struct gate_list *gates = attachment_get(&reactor->attachments, &key);
	struct gate *gate;

	if (!gates)
		return NULL;
	LIST_FOREACH(gate, gates, entry) {
		if (strcmp(gate->address, address) == 0)
			return gate;
	}
	gate = calloc(1, sizeof(*gate));
	if (!gate)
		return NULL;
	memcpy(gate->address, address, sizeof(gate->address));
	gate->width = WIDTH_MIN;
	gate->adjusted_at = reactor->now;
	TAILQ_INIT(&gate->queue);
	LIST_INSERT_HEAD(gates, gate, entry);
	return gate;
}

bool gate_enter(struct rail *rail)
{
	struct gate *gate = gate_of(rail->channel->reactor, rail->address.text);

	if (!gate)
		return false;
	rail->gate = gate;
	if (gate->inside < gate->width) {
		gate->inside++;
		rail->state = DIAL_CLEARED;
	} else {
		TAILQ_INSERT_TAIL(&gate->queue, rail, queued);
		rail->state = DIAL_QUEUED;
	}
	return true;
}

/* The time in which a gateful leaves is about what each attempt spends inside. */
static void adjust_width(struct gate *gate, const struct gyre_channel *channel)
{
	uint64_t now = channel->reactor->now;

	if (++gate->left < gate->width)
		return;
	if (now - gate->adjusted_at < channel->opts.connect_timeout_ns / 4)
		gate->width = MIN(gate->width * 2, WIDTH_MAX);
	else
		gate->width = MAX(gate->width / 2, WIDTH_MIN);
	gate->adjusted_at = now;
	gate->left = 0;
}

void gate_leave(struct rail *rail)
{
	struct gate *gate = rail->gate;
	struct rail *next;

	rail->gate = NULL;
	if (rail->state == DIAL_QUEUED) {
		TAILQ_REMOVE(&gate->queue, rail, queued);
		return;
	}
	gate->inside--;
	adjust_width(gate, rail->channel);
	while (gate->inside < gate->width && (next = TAILQ_FIRST(&gate->queue))) {
		TAILQ_REMOVE(&gate->queue, next, queued);
		gate->inside++;
		next->state = DIAL_CLEARED;
		rails_review(next->channel);
	}
	if (gate->inside == 0) {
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
