/* SPDX-License-Identifier: BSD-3-Clause */

/* The report for a terminal: the findings, then the cabling as a table, then the notes. */
#include "findings.h"

enum column {
	COLUMN_OWNER,
	COLUMN_PORT,
	COLUMN_STATE,
	COLUMN_RATE,
	COLUMN_NETDEV,
	COLUMN_ADDRESS,
	COLUMN_MTU,
	COLUMN_PEER,
	COLUMNS,
};

struct row {
	bool faulty;
	const char *cell[COLUMNS];
};

struct sheet {
	struct fabric *fabric;
	GPtrArray *rows;
	struct groups addresses; /* by port */
};

static struct row *add_row(struct sheet *sheet)
{
	struct row *row = arena_alloc(&sheet->fabric->arena, sizeof(*row));

	g_ptr_array_add(sheet->rows, row);
	return row;
}

static void fill_netdev(struct arena *arena, struct row *row, const struct netdev *netdev)
{
	row->cell[COLUMN_NETDEV] = netdev->name;
	row->cell[COLUMN_MTU] = netdev->mtu ? arena_format(arena, "%u", netdev->mtu) : NULL;
}

static void fill_address(struct arena *arena, struct row *row, const struct address *address)
{
	fill_netdev(arena, row, address->netdev);
	row->cell[COLUMN_ADDRESS] =
		address->prefix ? arena_format(arena, "%s/%u", address->text, address->prefix)
				: address->text;
}

static void add_port(struct sheet *sheet, const struct port *port)
{
	struct fabric *fabric = sheet->fabric;
	struct arena *arena = &fabric->arena;
	const struct node *node = port->node;
	const GPtrArray *addresses = table_find(sheet->addresses.by_key, "%p", (void *)port);
	struct row *row = add_row(sheet);

	row->faulty = port->faulty || (port->link && port_peer(port)->faulty);
	row->cell[COLUMN_OWNER] = node->host ? node->host->name : node->name;
	row->cell[COLUMN_PORT] = arena_format(arena, "%s%s%u", node->host ? node->name : "",
					      node->host ? "/" : "", port->number);
	row->cell[COLUMN_STATE] = port->state ? state_name(port->state) : NULL;
	if (port->link) {
		row->cell[COLUMN_PEER] = describe_port(fabric, port_peer(port));
		if (port->link->quality.width)
			row->cell[COLUMN_RATE] = describe_quality(fabric, port->link);
	} else if (port->gbps > 0 && port->state != STATE_DOWN) {
		row->cell[COLUMN_RATE] = arena_format(arena, "%g Gb/s", port->gbps);
	}
	if (port->netdevs->len)
		fill_netdev(arena, row, port->netdevs->pdata[0]);
	for (guint i = 0; addresses && i < addresses->len; i++)
		fill_address(arena, i ? add_row(sheet) : row, addresses->pdata[i]);
}

static void add_host(struct sheet *sheet, const struct host *host)
{
	const struct address *address;
	const struct netdev *netdev;
	const struct node *adapter;
	const struct port *port;

	if (host_is_portless(host))
		*add_row(sheet) = (struct row){ .cell = { host->name, "none" } };
	list_for_each(adapter, host->adapters)
		list_for_each(port, adapter->ports)
			add_port(sheet, port);
	list_for_each(netdev, host->netdevs) {
		if (netdev->port || !netdev->checked)
			continue;
		list_for_each(address, netdev->addresses) {
			struct row *row = add_row(sheet);

			row->cell[COLUMN_OWNER] = host->name;
			fill_address(&sheet->fabric->arena, row, address);
		}
	}
}

static const char *shown(const struct row *row, int column)
{
	if (row->cell[column])
		return row->cell[column];
	return row->cell[COLUMN_OWNER] ? "-" : "";
}

static void print_rows(const GPtrArray *rows, FILE *out)
{
	glong widths[COLUMNS] = { 0 };
	const struct row *row;

	list_for_each(row, rows)
		for (int i = 0; i < COLUMNS; i++)
			widths[i] = MAX(widths[i], g_utf8_strlen(shown(row, i), -1));
	list_for_each(row, rows) {
		glong gap = 1;

		fputc(row->faulty ? '!' : ' ', out);
		for (int i = 0; i < COLUMNS; i++) {
			const char *text = shown(row, i);

			if (*text) {
				fprintf(out, "%*s%s", (int)gap, "", text);
				gap = 0;
			}
			gap += widths[i] - g_utf8_strlen(text, -1) + 2;
		}
		fputc('\n', out);
	}
}

static void print_cabling(struct fabric *fabric, FILE *out)
{
	struct sheet sheet = { fabric, arena_list(&fabric->arena), groups_new(&fabric->arena) };
	struct address *address;
	const struct host *host;
	const struct link *link;

	*add_row(&sheet) = (struct row){ .cell = { "HOST", "PORT", "STATE", "RATE", "NETDEV",
						   "ADDRESS", "MTU", "CABLED TO" } };
	list_for_each(address, fabric->addresses)
		groups_add(&sheet.addresses, address, "%p", (void *)address->netdev->port);
	list_for_each(host, fabric->hosts)
		add_host(&sheet, host);
	list_for_each(link, fabric->links)
		if (!link->ends[0]->node->host && !link->ends[1]->node->host)
			add_port(&sheet, link->ends[0]);
	if (sheet.rows->len == 1)
		return;
	print_rows(sheet.rows, out);
	fputc('\n', out);
}

void fabric_write_text(struct fabric *fabric, FILE *out)
{
	const struct finding *finding;
	const char *text;
	guint faults = fabric->findings->len;

	list_for_each(finding, fabric->findings) {
		fprintf(out, "%s: %s\n", finding->code, finding->problem);
		list_for_each(text, finding->repairs)
			fprintf(out, "  fix: %s\n", text);
		fputc('\n', out);
	}
	if (faults)
		fprintf(out, "%u fault%s.\n\n", faults, faults == 1 ? "" : "s");
	else
		fprintf(out, "No fault in what could be checked%s.\n\n",
			fabric->ports->len ? "" : ", but the input shows no RDMA port");
	print_cabling(fabric, out);
	list_for_each(text, fabric->notes)
		fprintf(out, "note: %s\n", text);
}
