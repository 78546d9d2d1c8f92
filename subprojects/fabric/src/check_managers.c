/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds InfiniBand links that are up and not active: no-subnet-manager and not-activated. */
#include "findings.h"

/* sminfo asks through one port, an active one if there is any. Did it ask this port's fabric? */
static bool has_live_manager(struct table *managers, const struct port *port)
{
	const struct host *host = port->node->host;

	if (host && host->manager == NO)
		return false;
	if (port->sm_lid && table_find(managers, "lid %u", port->sm_lid))
		return true;
	if (port->island)
		return table_find(managers, "island %u", port->island->number);
	return host && host->manager == YES && !table_find(managers, "active %p", (void *)host);
}

static void index_manager(struct table *managers, struct host *host)
{
	void *island = NULL;
	const struct node *adapter;
	const struct port *port;

	*table_cell(managers, "any") = host;
	*table_cell(managers, "lid %u", host->manager_lid) = host;
	list_for_each(adapter, host->adapters)
		list_for_each(port, adapter->ports) {
			if (port->island)
				cell_claim(&island, port->island);
			if (port->state == STATE_ACTIVE && port->layer != LAYER_ETHERNET)
				*table_cell(managers, "active %p", (void *)host) = host;
		}
	if (island && island != AMBIGUOUS)
		*table_cell(managers, "island %u", ((struct island *)island)->number) = host;
}

static struct finding *report_passed_by(struct fabric *fabric, GPtrArray *ports)
{
	struct finding *finding = finding_new(fabric, "not-activated",
					      "A subnet manager answers, but has not activated "
					      "these ports, whose links are up: %s.",
					      enumerate(fabric, ports, describe_cabled));

	finding_repair(fabric, finding,
		       "Look for their GUIDs in the manager's log, and make it sweep again: send "
		       "opensm SIGHUP.");
	finding_repair(fabric, finding,
		       "Check the manager's list of allowed GUIDs and its M_Key; for a virtual "
		       "function, that it has virtualisation enabled.");
	return finding;
}

static struct finding *report_unmanaged(struct fabric *fabric, GPtrArray *ports,
					const struct host *managed)
{
	const struct port *port = ports->pdata[0];
	struct finding *finding =
		finding_new(fabric, "no-subnet-manager",
			    "No subnet manager has activated these ports, whose links are up: %s.",
			    enumerate(fabric, ports, describe_cabled));

	if (managed)
		finding_repair(
			fabric, finding,
			"A manager answers %s. If it is on the same fabric, read its log and "
			"start no other.",
			managed->name);
	else if (port->sm_lid && !tool_is_given(fabric, "sminfo"))
		finding_repair(fabric, finding,
			       "A manager at LID %u has been there. If sminfo shows that it still "
			       "answers, read its log and start no other.",
			       port->sm_lid);
	finding_repair(
		fabric, finding,
		"Start opensm on a host of that fabric, or the manager in one of its switches. "
		"One opensm serves one port: opensm -B -g PORT_GUID");
	return finding;
}

void check_managers(struct fabric *fabric)
{
	struct table *managers = arena_table(&fabric->arena);
	struct groups islands = groups_new(&fabric->arena);
	struct host *host;
	struct port *port;
	GPtrArray *ports;

	list_for_each(host, fabric->hosts)
		if (host->manager == YES)
			index_manager(managers, host);
	list_for_each(port, fabric->ports) {
		const struct port *peer = port_peer(port);

		if (port->state != STATE_INIT || port->layer == LAYER_ETHERNET)
			continue;
		/* A cable to a switch is named once, from the adapter's end if it has one. */
		if (peer && port->node->kind == NODE_SWITCH &&
		    (peer->node->kind != NODE_SWITCH || port->link->ends[1] == port))
			continue;
		groups_add(&islands, port, "%p %d", (void *)port->island,
			   has_live_manager(managers, port));
	}
	list_for_each(ports, islands.lists) {
		struct finding *finding =
			has_live_manager(managers, ports->pdata[0])
				? report_passed_by(fabric, ports)
				: report_unmanaged(fabric, ports, table_find(managers, "any"));

		list_for_each(port, ports)
			finding_blame(fabric, finding, port);
	}
}
