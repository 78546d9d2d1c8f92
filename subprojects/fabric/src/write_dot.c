/* SPDX-License-Identifier: BSD-3-Clause */

/* The cabling as a Graphviz picture: a box of ports for each host, with the faults in red. */
#include "findings.h"

#define FAULT_STYLE ", color=red, fontcolor=red, penwidth=2"

/* Inside a quoted string. Graphviz also expands backslashes and HTML entities there. */
static void print_escaped(const char *text, FILE *out)
{
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			fputc('\\', out);
		if (*text == '&')
			fputs("&amp;", out);
		else
			fputc(*text, out);
	}
}

/* A host's ports are vertices of their own. Any other node is one vertex. */
static void print_vertex(const struct port *port, FILE *out)
{
	fprintf(out, "n%u", port->node->index);
	if (port->node->host)
		fprintf(out, "p%u", port->number);
}

static void print_port(const struct port *port, const GPtrArray *addresses, FILE *out)
{
	fputs("\t\t", out);
	print_vertex(port, out);
	fputs(" [label=\"", out);
	print_escaped(port->node->name, out);
	fprintf(out, " port %u", port->number);
	if (port->state == STATE_DOWN || port->state == STATE_INIT)
		fprintf(out, " (%s)", state_name(port->state));
	for (guint i = 0; addresses && i < MIN(addresses->len, NAMED_MAX); i++) {
		const struct address *address = addresses->pdata[i];

		fputs("\\n", out);
		print_escaped(address->netdev->name, out);
		fputc(' ', out);
		print_escaped(address->text, out);
	}
	fprintf(out, "\"%s];\n", port->faulty ? FAULT_STYLE : "");
}

static void print_hosts(struct fabric *fabric, FILE *out)
{
	struct groups addresses = groups_new(&fabric->arena);
	struct address *address;
	const struct node *adapter;
	const struct host *host;
	const struct port *port;
	unsigned cluster = 0;

	list_for_each(address, fabric->addresses)
		groups_add(&addresses, address, "%p", (void *)address->netdev->port);
	list_for_each(host, fabric->hosts) {
		fprintf(out, "\tsubgraph cluster%u {\n\t\tlabel=\"", cluster++);
		print_escaped(host->name, out);
		fputs("\";\n", out);
		list_for_each(adapter, host->adapters)
			list_for_each(port, adapter->ports)
				print_port(port, table_find(addresses.by_key, "%p", (void *)port),
					   out);
		fputs("\t}\n", out);
	}
}

static void print_link(struct fabric *fabric, const struct link *link, FILE *out)
{
	bool turn = link->ends[1]->node->host != NULL;
	const struct port *tail = link->ends[turn], *head = link->ends[!turn];

	fputc('\t', out);
	print_vertex(tail, out);
	fputs(" -- ", out);
	print_vertex(head, out);
	fputs(" [label=\"", out);
	if (!tail->node->host)
		fprintf(out, "port %u to ", tail->number);
	fprintf(out, "port %u", head->number);
	if (link->quality.width)
		fprintf(out, ", %s", describe_quality(fabric, link));
	fprintf(out, "\"%s];\n", tail->faulty || head->faulty ? FAULT_STYLE : "");
}

/* One short line for each finding. This comes last, or the hosts' boxes would inherit it. */
static void print_caption(struct fabric *fabric, FILE *out)
{
	fputs("\tfontcolor=red;\n\tlabel=\"", out);
	for (guint i = 0; i < MIN(fabric->findings->len, NAMED_MAX); i++) {
		const struct finding *finding = fabric->findings->pdata[i];

		fprintf(out, "%s:", finding->code);
		for (guint j = 0; j < MIN(finding->hosts->len, NAMED_MAX); j++) {
			const struct host *host = finding->hosts->pdata[j];

			fputc(' ', out);
			print_escaped(host->name, out);
		}
		fputs(finding->hosts->len > NAMED_MAX ? " ...\\l" : "\\l", out);
	}
	fputs(fabric->findings->len > NAMED_MAX ? "...\\l\";\n" : "\";\n", out);
}

void fabric_write_dot(struct fabric *fabric, FILE *out)
{
	const struct node *node;
	const struct link *link;

	fputs("graph fabric {\n\trankdir=LR;\n\tnode [shape=box];\n", out);
	print_hosts(fabric, out);
	list_for_each(node, fabric->nodes) {
		if (node->host)
			continue;
		fprintf(out, "\tn%u [label=\"", node->index);
		print_escaped(node->name, out);
		fprintf(out, "\"%s];\n", node->kind == NODE_SWITCH ? ", shape=box3d" : "");
	}
	list_for_each(link, fabric->links)
		print_link(fabric, link, out);
	print_caption(fabric, out);
	fputs("}\n", out);
}
