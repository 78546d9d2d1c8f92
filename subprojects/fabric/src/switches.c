/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Tells which ends of the sighted cables are switches, and which switch each one is. A GUID
 * settles that. Where it is masked or not printed, a description and a LID have to do.
 */
#include <inttypes.h>
#include <string.h>

#include "cabling.h"
#include "findings.h"
#include "text.h"

#define ADAPTER_PORTS_MAX 4
#define NAMESAKES_MAX     16 /* that a listing is compared with, to keep the time linear */

struct census {
	struct fabric *fabric;
	struct table *index;
	GPtrArray *sightings;
	GPtrArray *masked; /* switches that were listed without a GUID */
};

/* The ports of a switch share one GUID and one LID; those of an adapter do not. */
static void **identity(struct census *census, const struct end *end)
{
	if (end->guid)
		return table_cell(census->index, "ports %" PRIx64 " %s", end->guid,
				  end->description);
	return table_cell(census->index, "ports lid %u %s", end->lid, end->description);
}

static void collect_evidence(struct census *census, const struct end *end)
{
	if (end->kind != NODE_UNKNOWN)
		*table_cell(census->index, "kind %u %s", end->lid, end->description) = (void *)end;
	else if (end->port && (end->guid || end->lid))
		cell_claim(identity(census, end), GUINT_TO_POINTER(end->port));
}

static enum node_kind classify(struct census *census, const struct end *end)
{
	static struct pattern switch_name = { .source = "(?i)^MF0;|switch|quantum|infiniscale" };
	struct fields fields;

	if (strstr(end->description, "Aggregation Node"))
		return NODE_AGGREGATOR;
	if (end->kind != NODE_UNKNOWN)
		return end->kind;

	const struct end *stated =
		table_find(census->index, "kind %u %s", end->lid, end->description);

	if (stated)
		return stated->kind;
	if (end->port > ADAPTER_PORTS_MAX)
		return NODE_SWITCH;
	if (description_split(end->description, &fields) && *fields.at[1])
		return NODE_ADAPTER;
	if (strstr(end->description, "ConnectX"))
		return NODE_ADAPTER;
	if (*identity(census, end) == AMBIGUOUS || text_match(&switch_name, end->description, NULL))
		return NODE_SWITCH;
	return NODE_UNKNOWN;
}

static void settle_kinds(struct census *census)
{
	struct sighting *sighting;

	list_for_each(sighting, census->sightings) {
		collect_evidence(census, &sighting->near);
		collect_evidence(census, &sighting->far);
	}
	list_for_each(sighting, census->sightings) {
		enum node_kind near = classify(census, &sighting->near);
		enum node_kind far = classify(census, &sighting->far);

		/* Most cables have a switch at just one end. */
		if (near == NODE_UNKNOWN)
			near = far == NODE_ADAPTER || !sighting->far.port ? NODE_SWITCH
									  : NODE_ADAPTER;
		if (far == NODE_UNKNOWN)
			far = near == NODE_SWITCH ? NODE_ADAPTER : NODE_SWITCH;
		sighting->near.kind = near;
		sighting->far.kind = far;
	}
}

static struct node *switch_new(struct census *census, const struct end *end)
{
	static struct pattern managed = { .source = "^MF0;([^:]+):" };
	struct fields fields;
	const char *name = end->description;

	if (text_match(&managed, name, &fields))
		name = fields.at[0];
	else if (!*name)
		name = arena_format(&census->fabric->arena, "switch with LID %u", end->lid);

	struct node *node = node_new(census->fabric, NODE_SWITCH, name);

	node->description = end->description;
	node->guid = end->guid;
	node->open = true;
	return node;
}

/* The switch with the end's GUID, or else with its description and LID. */
static struct node *switch_get(struct census *census, const struct end *end)
{
	void **cell =
		end->guid ? table_cell(census->index, "switch %" PRIx64, end->guid)
			  : table_cell(census->index, "named %u %s", end->lid, end->description);

	if (!*cell)
		*cell = switch_new(census, end);
	return *cell == AMBIGUOUS ? NULL : *cell;
}

static void **neighbour(struct census *census, struct node *node, const struct sighting *sighting)
{
	return table_cell(census->index, "neighbour %u %u", node->index, sighting->near.port);
}

static bool contradicts(struct census *census, struct node *node, GPtrArray *listing)
{
	const struct sighting *sighting;

	list_for_each(sighting, listing) {
		const struct end *seen = *neighbour(census, node, sighting);

		if (seen && sighting->far.port &&
		    (seen->port != sighting->far.port ||
		     strcmp(seen->description, sighting->far.description) != 0))
			return true;
	}
	return false;
}

/* Listings without a GUID are of one switch if name and LID agree, and no port disagrees. */
static struct node *masked_switch(struct census *census, const struct end *end, GPtrArray *listing)
{
	void **cell = table_cell(census->index, "namesakes %u %s", end->lid, end->description);
	GPtrArray *namesakes = *cell ? *cell : (*cell = arena_list(&census->fabric->arena));

	for (guint i = 0; i < MIN(namesakes->len, NAMESAKES_MAX); i++)
		if (!contradicts(census, namesakes->pdata[i], listing))
			return namesakes->pdata[i];

	struct node *node = switch_new(census, end);

	g_ptr_array_add(namesakes, node);
	g_ptr_array_add(census->masked, node);
	return node;
}

static void identify_listing(struct census *census, GPtrArray *listing)
{
	struct sighting *sighting = listing->pdata[0];
	const struct end *end = &sighting->near;
	struct node *node =
		end->guid ? switch_get(census, end) : masked_switch(census, end, listing);

	node->open &= sighting->headless;
	cell_claim(table_cell(census->index, "named %u %s", end->lid, end->description), node);
	cell_claim(table_cell(census->index, "viewed %u %u %s", sighting->view, end->lid,
			      end->description),
		   node);
	list_for_each(sighting, listing) {
		sighting->near.node = node;
		if (sighting->far.port)
			*neighbour(census, node, sighting) = &sighting->far;
	}
}

static void **cable(struct census *census, unsigned view, const struct end *a, const struct end *b)
{
	return table_cell(census->index, "cable %u %u %u %s\n%u %u %s", view, a->lid, a->port,
			  a->description, b->lid, b->port, b->description);
}

static void index_cable(struct census *census, struct sighting *sighting)
{
	struct end *near = &sighting->near;
	void **cell = cable(census, sighting->view, near, &sighting->far);
	const struct end *seen = *cell;

	if (!seen || seen == AMBIGUOUS || seen->guid != near->guid || seen->node != near->node)
		cell_claim(cell, near);
}

/* The same cable, seen from its other end, tells what a line leaves out about that end. */
static void identify_far_end(struct census *census, struct sighting *sighting)
{
	struct end *far = &sighting->far;
	const struct end *mirror = *cable(census, sighting->view, far, &sighting->near);

	if (!far->guid && mirror && mirror != AMBIGUOUS && mirror->kind == far->kind) {
		far->guid = mirror->guid;
		far->node = mirror->node;
	}
	if (far->kind != NODE_SWITCH || far->node)
		return;
	if (!far->guid)
		far->node = table_find(census->index, "viewed %u %u %s", sighting->view, far->lid,
				       far->description);
	if (!far->guid && !far->node)
		far->node = table_find(census->index, "viewed %u %u ", sighting->view, far->lid);
	if (!far->node || far->node == AMBIGUOUS)
		far->node = switch_get(census, far);
}

/* Many switches keep the description that they left the factory with. */
static void distinguish_names(struct fabric *fabric)
{
	struct groups namesakes = groups_new(&fabric->arena);
	struct node *node;
	GPtrArray *group;

	list_for_each(node, fabric->nodes)
		if (node->kind == NODE_SWITCH)
			groups_add(&namesakes, node, "%s", node->name);
	list_for_each(group, namesakes.lists) {
		for (guint i = 0; group->len > 1 && i < group->len; i++) {
			node = group->pdata[i];
			node->name = node->guid
					     ? arena_format(&fabric->arena, "%s (0x%016" PRIx64 ")",
							    node->name, node->guid)
					     : arena_format(&fabric->arena, "%s (number %u)",
							    node->name, i + 1);
		}
	}
}

void switches_identify(struct fabric *fabric, GPtrArray *sightings)
{
	struct census census = { fabric, arena_table(&fabric->arena), sightings,
				 arena_list(&fabric->arena) };
	struct groups listings = groups_new(&fabric->arena);
	struct sighting *sighting;
	GPtrArray *listing;

	settle_kinds(&census);
	list_for_each(sighting, sightings)
		if (sighting->near.kind == NODE_SWITCH)
			groups_add(&listings, sighting, "%u", sighting->listing);
	list_for_each(listing, listings.lists)
		identify_listing(&census, listing);
	list_for_each(sighting, sightings)
		if (sighting->far.port)
			index_cable(&census, sighting);
	list_for_each(sighting, sightings)
		if (sighting->far.port)
			identify_far_end(&census, sighting);
	distinguish_names(fabric);
	note_items(fabric, "Told these switches apart by name, LID and cables, for want of a GUID",
		   census.masked, describe_node);
}
