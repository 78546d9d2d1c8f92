/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds link-degraded: links that run below what both ends support, or below their peers. */
#include "findings.h"

#define SPLIT_LANE_GBPS 50 /* from HDR on, a splitter cable gives two hosts two lanes each */

static double rate_of(const struct port *port)
{
	if (!port->link)
		return port->gbps;

	const struct link_quality *quality = &port->link->quality;

	return quality->speed ? quality->width * quality->speed->gbps : 0;
}

static const char *describe_rate(struct fabric *fabric, const struct port *port)
{
	if (port->link)
		return describe_quality(fabric, port->link);
	return arena_format(&fabric->arena, "%g Gb/s", port->gbps);
}

static void report(struct fabric *fabric, struct port *port, const char *better)
{
	struct finding *finding =
		finding_new(fabric, "link-degraded", "%s runs at %s, but %s.",
			    describe_cabled(fabric, port), describe_rate(fabric, port), better);

	finding_blame(fabric, finding, port);
	finding_blame(fabric, finding, port_peer(port));
	finding_repair(
		fabric, finding,
		"Reseat or replace the cable, and check the speed and width that both ends allow.");
}

/* A slow port with company, or one that can do no better, may well be meant that way. */
static bool is_degraded(const struct port *port, guint alike, guint usual)
{
	const struct link_quality *quality = port->link ? &port->link->quality : NULL;

	if ((quality ? quality->width : port->width) == 1 && port->layer == LAYER_INFINIBAND)
		return true;
	if (quality && quality->at_best)
		return false;
	if (quality && quality->width == 2 && quality->speed->gbps >= SPLIT_LANE_GBPS)
		return false;
	return alike < usual;
}

static void compare(struct fabric *fabric, GPtrArray *peers, GPtrArray *slower)
{
	struct groups rates = groups_new(&fabric->arena);
	GPtrArray *alike, *usual;
	struct port *port;

	list_for_each(port, peers)
		groups_add(&rates, port, "%g", rate_of(port));
	usual = rates.lists->pdata[0];
	list_for_each(alike, rates.lists)
		if (alike->len > usual->len ||
		    (alike->len == usual->len &&
		     rate_of(alike->pdata[0]) > rate_of(usual->pdata[0])))
			usual = alike;

	const struct port *model = usual->pdata[0];
	const char *better =
		arena_format(&fabric->arena, "%u of its peers %s at %s", usual->len,
			     usual->len == 1 ? "runs" : "run", describe_rate(fabric, model));

	list_for_each(alike, rates.lists) {
		list_for_each(port, alike) {
			if (rate_of(port) >= rate_of(model))
				continue;
			if (is_degraded(port, alike->len, usual->len))
				report(fabric, port, better);
			else
				g_ptr_array_add(slower, port);
		}
	}
}

/* Without the cabling, a port's peers are those of its model, or in its place on other hosts. */
static void add_uncabled(struct groups *peers, struct port *port)
{
	if (port->layer == LAYER_INFINIBAND && port->node->model)
		groups_add(peers, port, "model %s", port->node->model);
	else
		groups_add(peers, port, "place %d %u %s", port->layer, port->number,
			   port->node->name);
}

void check_speeds(struct fabric *fabric)
{
	struct groups peers = groups_new(&fabric->arena);
	GPtrArray *slower = arena_list(&fabric->arena), *group;
	const struct link *link;
	struct port *port;

	list_for_each(link, fabric->links) {
		port = link->ends[link->ends[1]->node->kind != NODE_SWITCH];
		if (link->quality.could_be)
			report(fabric, port,
			       arena_format(&fabric->arena, "could be %s", link->quality.could_be));
		else if (rate_of(port) > 0)
			groups_add(&peers, port, "island %u %d", port->island->number,
				   port->node->kind);
	}
	/* The rate of a port that is down is a leftover. */
	list_for_each(port, fabric->ports)
		if (!port->link && port->gbps > 0 && port->state >= STATE_INIT)
			add_uncabled(&peers, port);
	list_for_each(group, peers.lists)
		compare(fabric, group, slower);
	note_items(fabric, "These are slower than their peers, which may be by design", slower,
		   describe_cabled);
}
