/* SPDX-License-Identifier: BSD-3-Clause */

/* Words findings and notes. */
#include "findings.h"

struct finding *finding_new(struct fabric *fabric, const char *code, const char *problem, ...)
{
	struct finding *finding = arena_alloc(&fabric->arena, sizeof(*finding));
	va_list args;

	va_start(args, problem);
	finding->problem = arena_vformat(&fabric->arena, problem, args);
	va_end(args);
	finding->code = code;
	finding->repairs = arena_list(&fabric->arena);
	finding->hosts = arena_list(&fabric->arena);
	g_ptr_array_add(fabric->findings, finding);
	return finding;
}

void finding_repair(struct fabric *fabric, struct finding *finding, const char *repair, ...)
{
	va_list args;

	va_start(args, repair);
	g_ptr_array_add(finding->repairs, arena_vformat(&fabric->arena, repair, args));
	va_end(args);
}

void finding_add_host(struct fabric *fabric, struct finding *finding, struct host *host)
{
	void **cell = table_cell(fabric->index, "concerns %p %p", (void *)finding, (void *)host);

	if (host && !*cell)
		g_ptr_array_add(finding->hosts, *cell = host);
}

void finding_blame(struct fabric *fabric, struct finding *finding, struct port *port)
{
	if (!port)
		return;
	port->faulty = true;
	finding_add_host(fabric, finding, port->node->host);
}

const char *describe_text(struct fabric *fabric, const void *item)
{
	return item;
}

const char *describe_host(struct fabric *fabric, const void *item)
{
	return ((const struct host *)item)->name;
}

const char *describe_node(struct fabric *fabric, const void *item)
{
	const struct node *node = item;

	if (!node->host)
		return node->name;
	return arena_format(&fabric->arena, "%s %s", node->host->name, node->name);
}

const char *describe_port(struct fabric *fabric, const void *item)
{
	const struct port *port = item;
	const char *node = describe_node(fabric, port->node);

	if (!port->netdevs->len)
		return arena_format(&fabric->arena, "%s port %u", node, port->number);

	const struct netdev *netdev = port->netdevs->pdata[0];

	return arena_format(&fabric->arena, "%s port %u (%s)", node, port->number, netdev->name);
}

const char *describe_cabled(struct fabric *fabric, const void *item)
{
	const struct port *peer = port_peer(item);

	if (!peer)
		return describe_port(fabric, item);
	return arena_format(&fabric->arena, "%s %s %s", describe_port(fabric, item),
			    peer->node->kind == NODE_SWITCH ? "on" : "cabled to",
			    describe_port(fabric, peer));
}

const char *describe_netdev(struct fabric *fabric, const void *item)
{
	const struct netdev *netdev = item;
	const struct port *port = netdev->port;

	if (!port)
		return arena_format(&fabric->arena, "%s %s", netdev->host->name, netdev->name);
	return arena_format(&fabric->arena, "%s %s (%s port %u%s%s)", netdev->host->name,
			    netdev->name, port->node->name, port->number, port->link ? ", on " : "",
			    port->link ? describe_port(fabric, port_peer(port)) : "");
}

const char *describe_holder(struct fabric *fabric, const void *item)
{
	return describe_netdev(fabric, ((const struct address *)item)->netdev);
}

const char *describe_quality(struct fabric *fabric, const void *item)
{
	const struct link_quality *quality = &((const struct link *)item)->quality;

	if (!quality->width)
		return "an unknown rate";
	return arena_format(&fabric->arena, "%uX%s%s", quality->width, quality->speed ? " " : "",
			    quality->speed ? quality->speed->name : "");
}

static const char *concatenate(struct fabric *fabric, const GPtrArray *items, describe_fn *describe,
			       const char *between, const char *before_last)
{
	g_autoptr(GString) text = g_string_new(NULL);
	guint named = MIN(items->len, NAMED_MAX);

	for (guint i = 0; i < named; i++) {
		if (i > 0)
			g_string_append(text, i + 1 == items->len ? before_last : between);
		g_string_append(text, describe(fabric, items->pdata[i]));
	}
	if (named < items->len)
		g_string_append_printf(text, " and %u more", items->len - named);
	return arena_copy(&fabric->arena, text->str);
}

const char *enumerate(struct fabric *fabric, const GPtrArray *items, describe_fn *describe)
{
	return concatenate(fabric, items, describe, ", ", " and ");
}

const char *sequence(struct fabric *fabric, const GPtrArray *items, describe_fn *describe)
{
	return concatenate(fabric, items, describe, ", then ", ", then ");
}

const char *contrast(struct fabric *fabric, const GPtrArray *items, describe_fn *describe)
{
	return concatenate(fabric, items, describe, "; ", "; ");
}

void note(struct fabric *fabric, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_ptr_array_add(fabric->notes, arena_vformat(&fabric->arena, format, args));
	va_end(args);
}

void note_items(struct fabric *fabric, const char *lead, const GPtrArray *items,
		describe_fn *describe)
{
	struct table *seen = arena_table(&fabric->arena);
	GPtrArray *distinct = arena_list(&fabric->arena);
	void *item;

	list_for_each(item, items) {
		void **cell = table_cell(seen, "%p", item);

		if (!*cell)
			g_ptr_array_add(distinct, *cell = item);
	}
	if (distinct->len)
		note(fabric, "%s: %s.", lead, enumerate(fabric, distinct, describe));
}

void note_list(struct fabric *fabric, const char *lead, const GPtrArray *texts)
{
	note_items(fabric, lead, texts, describe_text);
}
