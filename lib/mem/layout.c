/* SPDX-License-Identifier: BSD-3-Clause */

/* How the pool's memory is divided among NUMA nodes. */
#include "mem/layout.h"

#include "env/cores.h"
#include "env/eal.h"
#include "env/util.h"

/* Borders are multiples of this, so that they cut no buffer and no hugepage of 2 MiB. */
#define GRAIN ((size_t)2 << 20)
/* A part of this length has buffers of both classes, whatever the options. */
#define PART_MIN (2 * GRAIN)

struct layout layout_whole(size_t length)
{
	struct part whole = { .length = length, .node = nodes_are_several() ? GYRE_NODE_ANY : 0 };

	return (struct layout){ .length = length, .count = 1, .parts = { whole } };
}

/* Sets the parts' lengths from their offsets, and says whether all are long enough. */
static bool measure_parts(struct layout *layout)
{
	size_t end = layout->length;

	for (unsigned i = layout->count; i-- > 0; end = layout->parts[i].offset) {
		if (layout->count > 1 && layout->parts[i].offset + PART_MIN > end)
			return false;
		layout->parts[i].length = end - layout->parts[i].offset;
	}
	return true;
}

static void list_reactors_cores(const struct core_list *given, struct core_list *list)
{
	if (given->count > 0 && (int)given->core[0] != GYRE_CORE_ANY)
		*list = *given;
	else
		cores_parse(NULL, eal_is_the_hosts(), list);
}

/* Gives the layout a part for each node, and counts each part's cores. */
static bool gather_nodes(struct layout *layout, const struct core_list *cores, unsigned *weights)
{
	for (unsigned i = 0; i < cores->count; i++) {
		int node = node_for_memory(node_of_core((int)cores->core[i]));
		unsigned at = 0;

		while (at < layout->count && layout->parts[at].node != node)
			at++;
		if (node == GYRE_NODE_ANY || at == PARTS_MAX)
			return false;
		layout->parts[at].node = node;
		layout->count = MAX(layout->count, at + 1);
		weights[at]++;
	}
	return layout->count > 0;
}

struct layout layout_for_cores(size_t length, const struct core_list *given)
{
	struct layout layout = { .length = length };
	unsigned weights[PARTS_MAX] = { 0 }, before = 0;
	struct core_list cores;

	list_reactors_cores(given, &cores);
	if (!gather_nodes(&layout, &cores, weights) ||
	    (layout.count > 1 && length < layout.count * PART_MIN))
		return layout_whole(length);
	for (unsigned i = 1; i < layout.count; i++) {
		size_t least = layout.parts[i - 1].offset + PART_MIN;
		size_t most = length - (layout.count - i) * PART_MIN;

		before += weights[i - 1];
		layout.parts[i].offset = RTE_ALIGN_FLOOR(
			MIN(MAX(length * before / cores.count, least), most), GRAIN);
	}
	measure_parts(&layout);
	return layout;
}

struct layout layout_of_memory(const void *base, size_t length)
{
	struct layout layout = { .length = length };

	for (size_t at = 0; at < length; at += GRAIN) {
		int node = node_of_page((const uint8_t *)base + at);

		if (layout.count > 0 && layout.parts[layout.count - 1].node == node)
			continue;
		if (node == GYRE_NODE_ANY || layout.count == PARTS_MAX)
			return layout_whole(length);
		layout.parts[layout.count++] = (struct part){ .offset = at, .node = node };
	}
	return measure_parts(&layout) ? layout : layout_whole(length);
}

bool layout_fit_pages(struct layout *layout, size_t page_bytes, size_t *lead)
{
	/* The first border stays where it is, so two parts of any lengths fit. */
	size_t first = layout->count > 1 ? layout->parts[1].offset : 0;

	*lead = roundup(first, page_bytes) - first;
	for (unsigned i = 2; i < layout->count; i++) {
		size_t border = *lead + layout->parts[i].offset;

		layout->parts[i].offset =
			RTE_ALIGN_FLOOR(border + page_bytes / 2, page_bytes) - *lead;
	}
	return measure_parts(layout);
}

unsigned layout_nearest(const struct layout *layout, int node)
{
	unsigned nearest = 0;

	for (unsigned i = 1; i < layout->count; i++) {
		if (node_distance(node, layout->parts[i].node) <
		    node_distance(node, layout->parts[nearest].node))
			nearest = i;
	}
	return nearest;
}
