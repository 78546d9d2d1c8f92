/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finds link-errors and packet-loss. Counters run from the last boot, so two readings say more than
 * one: a count that has not risen between them is no fault, however large.
 */
#include <inttypes.h>
#include <string.h>

#include "cabling.h"
#include "findings.h"
#include "text.h"

/* A reboot or a replugged cable adds a few errors. A lone reading below this proves nothing. */
#define ERRORS_SUSPECT 10

/* What the counters belong to: a port of the model, or else just a name. */
struct owner {
	struct port *port;
	struct host *host;
	const char *name;
	struct groups counters; /* of readings */
};

struct counter_check {
	struct fabric *fabric;
	struct table *index;
	GPtrArray *owners;
	GPtrArray *harmless; /* sentences on counts that are no fault */
};

static void index_fabric(struct counter_check *check)
{
	struct node *node;
	struct port *port;

	list_for_each(node, check->fabric->nodes)
		if (node->guid)
			cell_claim(table_cell(check->index, "node %" PRIx64, node->guid), node);
	list_for_each(port, check->fabric->ports) {
		if (!port->lid)
			continue;
		cell_claim(table_cell(check->index, "lid %u", port->lid), port);
		cell_claim(
			table_cell(check->index, "lid %u %p", port->lid, (void *)port->node->host),
			port);
	}
}

static void *unique(void *found)
{
	return found == AMBIGUOUS ? NULL : found;
}

/* ibqueryerrors names a port by its GUID, and by the description of its node. */
static struct owner find_described(struct counter_check *check, const struct counted *counted)
{
	struct fabric *fabric = check->fabric;
	const struct node *node = unique(table_find(check->index, "node %" PRIx64, counted->guid));
	struct owner owner = { .port = node ? port_find(node, counted->port)
					    : port_by_guid(fabric, counted->guid) };
	struct fields fields;

	if (!owner.port && counted->description &&
	    description_split(counted->description, &fields) && *fields.at[1]) {
		owner.host = host_get(fabric, fields.at[0]);
		node = adapter_find(fabric, owner.host, fields.at[1]);
		owner.port = node ? port_find(node, counted->port) : NULL;
	}

	const char *name = counted->description
				   ? counted->description
				   : arena_format(&fabric->arena, "GUID 0x%" PRIx64, counted->guid);

	owner.name = counted->port ? arena_format(&fabric->arena, "%s port %u", name, counted->port)
				   : arena_format(&fabric->arena, "%s (all ports)", name);
	return owner;
}

/* perfquery names a port by its LID, which is unique only within one fabric. */
static struct owner find_by_lid(struct counter_check *check, const struct counted *counted)
{
	struct owner owner = {
		.port = unique(
			table_find(check->index, "lid %u %p", counted->lid, (void *)counted->host)),
		.host = counted->elsewhere ? NULL : counted->host,
	};

	if (!owner.port && counted->elsewhere)
		owner.port = unique(table_find(check->index, "lid %u", counted->lid));
	else if (!owner.port && host_only_port(counted->host) &&
		 !host_only_port(counted->host)->lid)
		owner.port = host_only_port(counted->host);
	owner.name = arena_format(&check->fabric->arena, "LID %u port %u, as %s reads it,",
				  counted->lid, counted->port, counted->host->name);
	return owner;
}

static struct owner find_owner(struct counter_check *check, const struct counted *counted)
{
	struct fabric *fabric = check->fabric;
	struct owner owner = { .host = counted->host };

	if (!counted->host)
		return find_described(check, counted);
	if (counted->netdev) {
		owner.port = counted->netdev->port;
		owner.name = describe_netdev(fabric, counted->netdev);
	} else if (counted->device && !counted->elsewhere) {
		const struct node *adapter = adapter_find(fabric, owner.host, counted->device);
		unsigned number = MAX(counted->port, 1);

		owner.port = adapter ? port_find(adapter, number) : NULL;
		owner.name = arena_format(&fabric->arena, "%s %s port %u", owner.host->name,
					  counted->device, number);
	} else if (counted->lid) {
		return find_by_lid(check, counted);
	} else {
		owner.port = host_only_port(owner.host);
		owner.name = arena_format(&fabric->arena, "a port of %s", owner.host->name);
	}
	return owner;
}

static struct owner *owner_of(struct counter_check *check, const struct counted *counted)
{
	struct fabric *fabric = check->fabric;
	struct owner found = find_owner(check, counted);
	void **cell = found.port ? table_cell(check->index, "owner %p", (void *)found.port)
				 : table_cell(check->index, "named %s", found.name);

	if (*cell)
		return *cell;

	struct owner *owner = *cell = arena_alloc(&fabric->arena, sizeof(*owner));

	*owner = found;
	owner->counters = groups_new(&fabric->arena);
	if (owner->port) {
		owner->host = owner->port->node->host;
		owner->name = describe_cabled(fabric, owner->port);
	}
	g_ptr_array_add(check->owners, owner);
	return owner;
}

/* The first reading that can be compared with the last: by the same tool, and not since cleared. */
static const struct reading *baseline_of(const GPtrArray *readings)
{
	const struct reading *last = readings->pdata[readings->len - 1], *first = last;

	for (guint i = readings->len - 1; i-- > 0;) {
		const struct reading *reading = readings->pdata[i];

		if (g_strcmp0(reading->tool, last->tool) != 0 ||
		    strcmp(reading->name, last->name) != 0 ||
		    reading->counted->netdev != last->counted->netdev)
			continue;
		if (reading->value > first->value)
			break;
		first = reading;
	}
	return first;
}

/* Words one counter. Returns whether its readings show a fault. */
static bool judge(struct fabric *fabric, const GPtrArray *readings, const char **words)
{
	const struct reading *last = readings->pdata[readings->len - 1];
	const struct reading *first = baseline_of(readings);
	const char *remark = "";
	bool faulty = last->counter->wire;

	if (first->value < last->value) {
		remark = arena_format(&fabric->arena, " (up from %" PRIu64 ")", first->value);
		faulty = true;
	} else if (last->value == last->counter->ceiling) {
		remark = " (where it stops counting)";
	} else if (first != last) {
		remark = " (not rising)";
		faulty = false;
	} else {
		faulty &= last->value >= ERRORS_SUSPECT;
	}
	*words = arena_format(&fabric->arena, "%s %" PRIu64 "%s", last->name, last->value, remark);
	return faulty;
}

static void report(struct fabric *fabric, const struct owner *owner, bool wire, GPtrArray *counts)
{
	if (!counts->len)
		return;

	struct finding *finding =
		finding_new(fabric, wire ? "link-errors" : "packet-loss", "%s %s: %s.", owner->name,
			    wire ? "has seen errors on the wire" : "is losing packets",
			    enumerate(fabric, counts, describe_text));

	finding_add_host(fabric, finding, owner->host);
	finding_blame(fabric, finding, owner->port);
	if (owner->port)
		finding_blame(fabric, finding, port_peer(owner->port));
	if (wire)
		finding_repair(
			fabric, finding,
			"Clear the counters, or note them. If they rise under load, reseat or "
			"replace the cable.");
	else
		finding_repair(
			fabric, finding,
			"Look for congestion on the switches. On RoCE, check that PFC and ECN "
			"are on for RDMA's priority along the whole path.");
}

static void check_owner(struct counter_check *check, const struct owner *owner)
{
	struct fabric *fabric = check->fabric;
	GPtrArray *errors = arena_list(&fabric->arena), *losses = arena_list(&fabric->arena),
		  *harmless = arena_list(&fabric->arena), *readings;

	list_for_each(readings, owner->counters.lists) {
		const struct reading *last = readings->pdata[readings->len - 1];
		GPtrArray *faults = last->counter->wire ? errors : losses;
		const char *words;

		if (last->value) {
			bool faulty = judge(fabric, readings, &words);

			g_ptr_array_add(faulty ? faults : harmless, (void *)words);
		}
	}
	report(fabric, owner, true, errors);
	report(fabric, owner, false, losses);
	if (harmless->len && !errors->len && !losses->len)
		g_ptr_array_add(check->harmless,
				arena_format(&fabric->arena, "%s has %s", owner->name,
					     enumerate(fabric, harmless, describe_text)));
}

void check_readings(struct fabric *fabric)
{
	struct counter_check check = { fabric, arena_table(&fabric->arena),
				       arena_list(&fabric->arena), arena_list(&fabric->arena) };
	struct reading *reading;
	struct owner *owner;
	struct port *port;

	list_for_each(port, fabric->ports)
		port->counted = fabric->queried && port->layer != LAYER_ETHERNET;
	if (!fabric->readings->len)
		return;
	index_fabric(&check);
	list_for_each(reading, fabric->readings) {
		const struct netdev *netdev = reading->counted->netdev;

		/* ifconfig counts for every netdev; ethtool was asked about one on purpose. */
		if (netdev && !netdev->port && !netdev->infiniband &&
		    (!netdev->checked || g_strcmp0(reading->tool, "ethtool -S") != 0))
			continue;
		owner = owner_of(&check, reading->counted);
		groups_add(&owner->counters, reading, "%p", (void *)reading->counter);
		/* IPoIB's own counters do not see what its port does. */
		if (owner->port && !(netdev && netdev->infiniband))
			owner->port->counted = true;
	}
	list_for_each(owner, check.owners)
		check_owner(&check, owner);
	if (check.harmless->len)
		note(fabric, "These counts are no fault unless they rise: %s.",
		     contrast(fabric, check.harmless, describe_text));
}
