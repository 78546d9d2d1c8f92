/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes one link of all the sightings of a cable, and finds the host's port at its end. */
#include "cabling.h"

#include <string.h>

#include "findings.h"
#include "text.h"

struct builder {
	struct fabric *fabric;
	struct table *index;
	GPtrArray *numbered;  /* sentences on what "HCA-n" was taken to be */
	GPtrArray *conflicts; /* ports */
	GPtrArray *loose;     /* ports whose far end could be one of several switches */
};

static int by_name(const void *a, const void *b)
{
	return strcmp((*(struct node *const *)a)->name, (*(struct node *const *)b)->name);
}

/* The adapters that a host itself listed, before any were added from descriptions. */
static GPtrArray *own_adapters(struct builder *builder, struct host *host)
{
	void **cell = table_cell(builder->index, "own %p", (void *)host);

	if (!*cell) {
		*cell = arena_list(&builder->fabric->arena);
		g_ptr_array_extend(*cell, host->adapters, NULL, NULL);
		g_ptr_array_sort(*cell, by_name);
	}
	return *cell;
}

/* Start-up scripts number adapters from 1, by name. The input may list only some of them. */
static struct node *numbered_adapter(struct builder *builder, struct host *host, unsigned number)
{
	static struct pattern counted = { .source = "^([a-z]+\\d*_)\\d+$" };
	GPtrArray *own = own_adapters(builder, host);
	struct fields fields;

	if (!own->len || !number)
		return NULL;

	const struct node *first = own->pdata[0], *last = own->pdata[own->len - 1];

	if (text_match(&counted, first->name, &fields) && text_match(&counted, last->name, NULL) &&
	    g_str_has_prefix(last->name, fields.at[0])) {
		g_autofree char *name = g_strdup_printf("%s%u", fields.at[0], number - 1);

		return adapter_find(builder->fabric, host, name);
	}
	return number <= own->len ? own->pdata[number - 1] : NULL;
}

static struct node *described_adapter(struct builder *builder, const char *description)
{
	struct fabric *fabric = builder->fabric;
	void **cell = table_cell(builder->index, "described %s", description);
	struct fields fields;

	if (*cell || !description_split(description, &fields))
		return *cell;

	struct host *host = host_get(fabric, fields.at[0]);
	GPtrArray *own = own_adapters(builder, host);
	const char *device = fields.at[1];
	struct node *adapter = NULL;

	if (!g_ascii_strncasecmp(device, "HCA-", 4))
		adapter = numbered_adapter(builder, host, text_number(device + 4));
	else if (!*device && own->len == 1)
		adapter = own->pdata[0];
	/* A GUID may have shown that this adapter goes by another description. */
	if (adapter && (!adapter->description || !strcmp(adapter->description, description)))
		g_ptr_array_add(builder->numbered, arena_format(&fabric->arena, "%s as %s",
								description, adapter->name));
	else
		adapter = adapter_get(fabric, host, *device ? device : "adapter");
	return *cell = adapter;
}

static struct port *port_with_guid(struct builder *builder, const struct end *end)
{
	struct port *port = port_by_guid(builder->fabric, end->guid);

	if (!port || port->number != end->port)
		return NULL;
	/* A GUID under two descriptions has been overwritten to hide it. */
	if (port->node->description && *port->node->description && *end->description &&
	    strcmp(port->node->description, end->description) != 0)
		return NULL;
	return port;
}

static struct port *adapter_port(struct builder *builder, const struct end *end)
{
	struct fabric *fabric = builder->fabric;
	struct port *port = port_with_guid(builder, end);

	if (port)
		return port;

	struct node *node =
		end->kind == NODE_ADAPTER ? described_adapter(builder, end->description) : NULL;

	port = node ? port_get(fabric, node, end->port) : NULL;
	if (port && port->guid && end->guid && port->guid != end->guid) {
		g_ptr_array_add(builder->conflicts, port);
		port = NULL;
	}
	if (!port) {
		node = node_new(fabric, end->kind,
				*end->description ? end->description : "adapter");
		port = port_get(fabric, node, end->port);
	}
	port_set_guid(fabric, port, end->guid);
	return port;
}

static struct port *port_at(struct builder *builder, const struct end *end)
{
	if (end->kind == NODE_SWITCH)
		return port_get(builder->fabric, end->node, end->port);

	struct port *port = adapter_port(builder, end);

	if (*end->description)
		port->node->description = end->description;
	if (!port->lid)
		port->lid = end->lid;
	return port;
}

static bool fits(const struct port *port, const struct end *end)
{
	const char *description = port->node->description;

	if (port->number != end->port || (port->guid && end->guid && port->guid != end->guid))
		return false;
	if (end->node)
		return port->node == end->node;
	return !description || !*end->description || !strcmp(description, end->description);
}

static void observe(struct builder *builder, struct port *port, const struct sighting *sighting)
{
	bool news = port->state != sighting->state;

	port->layer = LAYER_INFINIBAND;
	if (port_set_state(builder->fabric, port, sighting->state, sighting->moment) && news)
		port->physical = sighting->physical;
}

static struct link *link_new(struct fabric *fabric, struct port *a, struct port *b)
{
	struct link *link = arena_alloc(&fabric->arena, sizeof(*link));

	link->ends[0] = a;
	link->ends[1] = b;
	a->link = b->link = link;
	g_ptr_array_add(fabric->links, link);
	return link;
}

/* Returns NULL if the input has another cable at one of the ends. */
static struct link *link_between(struct builder *builder, const struct end *from,
				 const struct end *to)
{
	struct port *a = port_at(builder, from);

	if (a->link && fits(port_peer(a), to))
		return a->link;

	struct port *b = a->link ? a : port_at(builder, to);

	if (b->link || a == b) {
		g_ptr_array_add(builder->conflicts, b);
		return NULL;
	}
	return link_new(builder->fabric, a, b);
}

static void add_link(struct builder *builder, const struct sighting *sighting)
{
	const struct end *near = &sighting->near, *far = &sighting->far;

	if (far->kind == NODE_SWITCH && !far->node) {
		g_ptr_array_add(builder->loose, port_at(builder, near));
		return;
	}

	/* A switch's port is the surer end to look a cable up by. */
	bool turn = near->kind != NODE_SWITCH && far->kind == NODE_SWITCH;
	struct link *link = link_between(builder, turn ? far : near, turn ? near : far);

	if (!link)
		return;
	observe(builder, link->ends[0], sighting);
	observe(builder, link->ends[1], sighting);
	/* The last view holds, unless it says less than an earlier one. */
	if (sighting->quality.could_be || sighting->quality.at_best ||
	    (!link->quality.could_be && !link->quality.at_best))
		link->quality = sighting->quality;
}

static void add_sighting(struct builder *builder, const struct sighting *sighting)
{
	if (sighting->far.port && sighting->state != STATE_DOWN) {
		add_link(builder, sighting);
		return;
	}

	struct port *port = port_at(builder, &sighting->near);

	observe(builder, port, sighting);
	if (port->link && sighting->state == STATE_DOWN)
		observe(builder, port_peer(port), sighting);
	if (sighting->state != STATE_DOWN)
		g_ptr_array_add(builder->loose, port);
}

/* Where a GUID ties a description to a host's own port, it also names a host that has no name. */
static void match_guid(struct builder *builder, const struct end *end)
{
	struct port *port = end->kind == NODE_ADAPTER ? port_with_guid(builder, end) : NULL;
	struct fields fields;

	if (!port || !*end->description)
		return;
	port->node->description = end->description;
	if (!description_split(end->description, &fields))
		return;
	if (port->node->host->origin && !host_find(builder->fabric, fields.at[0]))
		host_set_name(builder->fabric, port->node->host, fields.at[0]);
	if (*fields.at[1])
		*table_cell(builder->index, "described %s", end->description) = port->node;
}

static void note_doubts(struct builder *builder)
{
	struct fabric *fabric = builder->fabric;
	GPtrArray *loose = arena_list(&fabric->arena);
	struct port *port;

	list_for_each(port, builder->loose) {
		if (port->link)
			continue;
		port->node->open = true;
		g_ptr_array_add(loose, port);
	}
	note_list(fabric, "Matched adapters by their order on the host", builder->numbered);
	note_items(fabric, "Could not tell what is at the far end of", loose, describe_port);
	note_items(fabric, "The views disagree, and the first was kept, for", builder->conflicts,
		   describe_port);
}

void cabling_build(struct fabric *fabric, GPtrArray *sightings)
{
	struct arena *arena = &fabric->arena;
	struct builder builder = { fabric, arena_table(arena), arena_list(arena), arena_list(arena),
				   arena_list(arena) };
	struct sighting *sighting;

	switches_identify(fabric, sightings);
	list_for_each(sighting, sightings) {
		match_guid(&builder, &sighting->near);
		match_guid(&builder, &sighting->far);
	}
	list_for_each(sighting, sightings)
		add_sighting(&builder, sighting);
	note_doubts(&builder);
}
