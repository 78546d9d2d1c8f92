/* SPDX-License-Identifier: BSD-3-Clause */

/* Tells of ports and netdevs that the input shows in more than one state. */
#include "findings.h"

static int by_moment(const void *a, const void *b)
{
	const struct change *first = *(struct change *const *)a,
			    *second = *(struct change *const *)b;

	return (first->moment > second->moment) - (first->moment < second->moment);
}

bool port_was_active(const struct port *port)
{
	const struct change *change;

	if (port->changes)
		list_for_each(change, port->changes)
			if (change->state == STATE_ACTIVE)
				return true;
	return false;
}

/* A port has flapped if it has come back to a state that it had left. */
static const char *describe_history(struct fabric *fabric, const struct port *port)
{
	GPtrArray *names = arena_list(&fabric->arena);
	enum port_state last = STATE_UNKNOWN;
	const struct change *change;
	unsigned seen = 0;
	bool flapped = false;

	g_ptr_array_sort(port->changes, by_moment);
	list_for_each(change, port->changes) {
		if (change->state == last)
			continue;
		last = change->state;
		flapped |= seen & 1U << last;
		seen |= 1U << last;
		g_ptr_array_add(names, (void *)state_name(last));
	}
	return arena_format(&fabric->arena, "%s %s %s", describe_port(fabric, port),
			    flapped ? "flapped:" : "was", sequence(fabric, names, describe_text));
}

void note_changes(struct fabric *fabric)
{
	GPtrArray *histories = arena_list(&fabric->arena);
	const struct netdev *netdev;
	const struct port *port;

	list_for_each(port, fabric->ports) {
		const struct port *peer = port_peer(port);

		if (port->changes && (port->node->host || !peer || !peer->node->host))
			g_ptr_array_add(histories, (void *)describe_history(fabric, port));
	}
	list_for_each(netdev, fabric->netdevs)
		if (netdev->changes && netdev->checked && !(netdev->port && netdev->port->changes))
			g_ptr_array_add(
				histories,
				arena_format(&fabric->arena, "%s %s %s",
					     describe_netdev(fabric, netdev),
					     netdev->changes > 1 ? "flapped, and ended" : "went",
					     netdev->running == YES ? "up" : "down"));
	if (histories->len)
		note(fabric, "Where the state changed, the last one was judged: %s.",
		     contrast(fabric, histories, describe_text));
}
