/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Pacing a reactor's attempts on one address. Thousands at once would be refused or run out of
 * time together, and then all start over. Each address has a throttle of its own, so that a server
 * which does not answer holds up no other.
 */
#include <stdlib.h>

#include "rpc/client/channel.h"

#define WIDTH_MIN 16U
#define WIDTH_MAX 128U /* an eighth of the handshakes that a server takes by default */

LIST_HEAD(throttle_list, throttle);

static struct throttle *find_throttle(struct gyre_reactor *reactor, const char *address)
{
	static const struct attachment_key key = { sizeof(struct throttle_list) };
	struct throttle_list *throttles = attachment_get(&reactor->attachments, &key);
	struct throttle *throttle;

	if (!throttles)
		return NULL;
	LIST_FOREACH(throttle, throttles, entry) {
		if (strcmp(throttle->address, address) == 0)
			return throttle;
	}
	throttle = calloc(1, sizeof(*throttle));
	if (!throttle)
		return NULL;
	memcpy(throttle->address, address, sizeof(throttle->address));
	throttle->width = WIDTH_MIN;
	throttle->adjusted_at = reactor->now;
	TAILQ_INIT(&throttle->queue);
	TAILQ_INIT(&throttle->cleared);
	LIST_INSERT_HEAD(throttles, throttle, entry);
	return throttle;
}

static void let_through(struct throttle *throttle, struct rail *rail)
{
	TAILQ_INSERT_TAIL(&throttle->cleared, rail, throttled);
	throttle->inside++;
	rail->state = RAIL_CLEARED;
}

bool throttle_enter(struct rail *rail)
{
	struct throttle *throttle =
		find_throttle(rail->channel->config.reactor, rail->address.text);

	if (!throttle)
		return false;
	rail->throttle = throttle;
	if (throttle->inside < throttle->width) {
		let_through(throttle, rail);
	} else {
		TAILQ_INSERT_TAIL(&throttle->queue, rail, throttled);
		rail->state = RAIL_THROTTLED;
	}
	return true;
}

/* The time in which a full throttle leaves is about what each attempt spends inside. */
static void adjust_width(struct throttle *throttle, const struct gyre_channel *channel)
{
	uint64_t now = channel->config.reactor->now;

	if (++throttle->left < throttle->width)
		return;
	if (now - throttle->adjusted_at < channel->config.opts.connect_timeout_ns / 4)
		throttle->width = MIN(throttle->width * 2, WIDTH_MAX);
	else
		throttle->width = MAX(throttle->width / 2, WIDTH_MIN);
	throttle->adjusted_at = now;
	throttle->left = 0;
}

void throttle_leave(struct rail *rail)
{
	struct throttle *throttle = rail->throttle;
	struct rail *next;

	rail->throttle = NULL;
	if (rail->state == RAIL_THROTTLED) {
		TAILQ_REMOVE(&throttle->queue, rail, throttled);
		return;
	}
	TAILQ_REMOVE(&throttle->cleared, rail, throttled);
	throttle->inside--;
	adjust_width(throttle, rail->channel);
	while (throttle->inside < throttle->width && (next = TAILQ_FIRST(&throttle->queue))) {
		TAILQ_REMOVE(&throttle->queue, next, throttled);
		let_through(throttle, next);
		dialer_review(&next->channel->dialer);
	}
	if (throttle->inside == 0) {
		LIST_REMOVE(throttle, entry);
		free(throttle);
	}
}
