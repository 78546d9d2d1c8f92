/* SPDX-License-Identifier: BSD-3-Clause */

/* The report for programs: findings, notes and the model. What the input did not say is null. */
#include <inttypes.h>
#include <jansson.h>

#include "findings.h"

typedef json_t *convert_fn(const void *item);

/* Leaves out the items that convert to NULL. */
static json_t *array(const GPtrArray *items, convert_fn *convert)
{
	json_t *values = json_array();
	const void *item;

	list_for_each(item, items) {
		json_t *value = convert(item);

		if (value)
			json_array_append_new(values, value);
	}
	return values;
}

static json_t *text(const void *item)
{
	return json_string(item);
}

static json_t *number(unsigned value)
{
	return value ? json_integer(value) : json_null();
}

static json_t *guid(uint64_t value)
{
	return value ? json_sprintf("0x%016" PRIx64, value) : json_null();
}

static json_t *host_name(const void *host)
{
	return json_string(((const struct host *)host)->name);
}

static json_t *finding_json(const void *item)
{
	const struct finding *finding = item;
	g_autoptr(GString) message = g_string_new(finding->problem);

	for (guint i = 0; i < MIN(finding->repairs->len, NAMED_MAX); i++) {
		const char *repair = finding->repairs->pdata[i];

		g_string_append_printf(message, " %s%s", repair,
				       g_str_has_suffix(repair, ".") ? "" : ".");
	}
	return json_pack("{ss ss so so}", "code", finding->code, "message", message->str, "hosts",
			 array(finding->hosts, host_name), "repairs",
			 array(finding->repairs, text));
}

static json_t *end_json(const struct port *port)
{
	static const char *const kinds[] = { "unknown", "adapter", "switch", "router",
					     "aggregator" };
	const struct node *node = port->node;

	return json_pack("{ss ss? ss si}", "kind", kinds[node->kind], "host",
			 node->host ? node->host->name : NULL, "node", node->name, "port",
			 port->number);
}

static json_t *link_json(const void *item)
{
	const struct link *link = item;
	const struct link_quality *quality = &link->quality;

	return json_pack("{s[oo] so ss? ss? si}", "ends", end_json(link->ends[0]),
			 end_json(link->ends[1]), "width", number(quality->width), "speed",
			 quality->speed ? quality->speed->name : NULL, "could_be",
			 quality->could_be, "fabric", link->ends[0]->island->number);
}

static json_t *port_json(const void *item)
{
	static const char *const layers[] = { NULL, "infiniband", "ethernet" };
	const struct port *port = item;
	bool has_rate = port->gbps > 0 && port->state != STATE_DOWN;

	return json_pack("{si ss? ss? so so so so so so sb}", "number", port->number, "state",
			 port->state ? state_name(port->state) : NULL, "layer", layers[port->layer],
			 "guid", guid(port->guid), "lid", number(port->lid), "sm_lid",
			 number(port->sm_lid), "mtu", number(port->mtu), "gbps",
			 has_rate ? json_real(port->gbps) : json_null(), "fabric",
			 number(port->island ? port->island->number : 0), "faulty", port->faulty);
}

static json_t *adapter_json(const void *item)
{
	const struct node *node = item;

	return json_pack("{ss ss? so}", "name", node->name, "description", node->description,
			 "ports", array(node->ports, port_json));
}

static json_t *empty_port_json(const void *item)
{
	const struct port *port = item;

	return !port->link && port->state == STATE_DOWN ? json_integer(port->number) : NULL;
}

static json_t *switch_json(const void *item)
{
	const struct node *node = item;

	if (node->kind != NODE_SWITCH)
		return NULL;
	return json_pack("{ss ss so si so}", "name", node->name, "description", node->description,
			 "guid", guid(node->guid), "fabric", node->island->number, "empty_ports",
			 array(node->ports, empty_port_json));
}

static json_t *address_json(const void *item)
{
	const struct address *address = item;

	return json_pack("{ss ss? sb}", "address", address->text, "subnet", address->subnet,
			 "masked", address->masked);
}

static json_t *netdev_json(const void *item)
{
	const struct netdev *netdev = item;
	const struct port *port = netdev->port;

	return json_pack("{ss so ss? so so}", "name", netdev->name, "mtu", number(netdev->mtu),
			 "adapter", port ? port->node->name : NULL, "port",
			 number(port ? port->number : 0), "addresses",
			 array(netdev->addresses, address_json));
}

static json_t *host_json(const void *item)
{
	const struct host *host = item;

	return json_pack("{ss sb so so}", "name", host->name, "named", !host->origin, "adapters",
			 array(host->adapters, adapter_json), "netdevs",
			 array(host->netdevs, netdev_json));
}

/* One item to a line, so that a large fabric's report is never in memory as a whole. */
static void write_array(FILE *out, const char *key, const GPtrArray *items, convert_fn *convert)
{
	const char *separator = "";
	const void *item;

	fprintf(out, "  \"%s\": [", key);
	list_for_each(item, items) {
		json_t *value = convert(item);
		char *line = value ? json_dumps(value, JSON_ENCODE_ANY) : NULL;

		if (line) {
			fprintf(out, "%s\n    %s", separator, line);
			separator = ",";
		}
		free(line);
		json_decref(value);
	}
	fputs(*separator ? "\n  ]" : "]", out);
}

void fabric_write_json(struct fabric *fabric, FILE *out)
{
	const struct {
		const char *key;
		const GPtrArray *items;
		convert_fn *convert;
	} arrays[] = {
		{ "findings", fabric->findings, finding_json },
		{ "notes", fabric->notes, text },
		{ "hosts", fabric->hosts, host_json },
		{ "switches", fabric->nodes, switch_json },
		{ "links", fabric->links, link_json },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++) {
		fputs(i == 0 ? "{\n" : ",\n", out);
		write_array(out, arrays[i].key, arrays[i].items, arrays[i].convert);
	}
	fputs("\n}\n", out);
}
