/* SPDX-License-Identifier: BSD-3-Clause */

/* Scans the live fabric, and writes it much as iblinkinfo would, for the readers to take. */
#include <endian.h>
#include <errno.h>
#include <infiniband/ibnetdisc.h>
#include <infiniband/umad.h>
#include <inttypes.h>
#include <string.h>

#include "cabling.h"

#define PHYSICAL_LINK_UP      5
#define CAPABILITY_IS_SM      (1U << 1)
#define SM_STATE_MASTER       3
#define CAPABILITY_EXT_SPEEDS (1U << 14)

/* The fields of PortInfo that hold a width and a speed, each as a mask. */
struct rate_fields {
	enum MAD_FIELDS width, speed, extended_speed;
};

struct rate {
	unsigned width;
	const struct speed *speed;
};

static unsigned field(ibnd_port_t *port, enum MAD_FIELDS which)
{
	return mad_get_field(port->info, 0, which);
}

/* A switch keeps its capabilities, like its LID, in port 0. */
static ibnd_port_t *managing_port(ibnd_port_t *port)
{
	ibnd_node_t *node = port->node;

	return node->type == IB_NODE_SWITCH && node->ports[0] ? node->ports[0] : port;
}

/* A bit for each generation, from SDR up. */
static unsigned speed_mask(ibnd_port_t *port, const struct rate_fields *fields)
{
	bool extended = field(managing_port(port), IB_PORT_CAPMASK_F) & CAPABILITY_EXT_SPEEDS;

	return (field(port, fields->speed) & 7) |
	       (extended ? (field(port, fields->extended_speed) & 15) << 3 : 0);
}

/* The best that the fields of both ports have in common. */
static struct rate common_rate(ibnd_port_t *a, ibnd_port_t *b, const struct rate_fields *fields)
{
	static const unsigned lanes[] = { 1, 4, 8, 12, 2 };
	static const char *const speeds[] = { "SDR", "DDR", "QDR", "FDR", "EDR", "HDR", "NDR" };
	unsigned widths = field(a, fields->width) & field(b, fields->width);
	unsigned generations = speed_mask(a, fields) & speed_mask(b, fields);
	struct rate rate = { 0,
			     speed_find(speeds[generations ? g_bit_storage(generations) - 1 : 0]) };

	for (unsigned i = 0; i < G_N_ELEMENTS(lanes); i++)
		if (widths & 1U << i)
			rate.width = MAX(rate.width, lanes[i]);
	return rate;
}

static bool exceeds(struct rate a, struct rate b)
{
	return a.width > b.width || a.speed->gbps > b.speed->gbps;
}

/* A link that somebody has limited is not known to be faulty, nor to be at its best. */
static void print_remark(ibnd_port_t *port, struct rate active, FILE *out)
{
	static const struct rate_fields enabled = { IB_PORT_LINK_WIDTH_ENABLED_F,
						    IB_PORT_LINK_SPEED_ENABLED_F,
						    IB_PORT_LINK_SPEED_EXT_ENABLED_F };
	static const struct rate_fields supported = { IB_PORT_LINK_WIDTH_SUPPORTED_F,
						      IB_PORT_LINK_SPEED_SUPPORTED_F,
						      IB_PORT_LINK_SPEED_EXT_SUPPORTED_F };
	struct rate allowed = common_rate(port, port->remoteport, &enabled);

	if (exceeds(allowed, active))
		fprintf(out, "(Could be %uX Could be %s)\n", allowed.width, allowed.speed->name);
	else if (exceeds(common_rate(port, port->remoteport, &supported), active))
		fputs("(Limited by configuration)\n", out);
	else
		fputs("( )\n", out);
}

/* A description is whatever its node cares to send. */
static void print_description(const ibnd_node_t *node, FILE *out)
{
	for (const char *c = node->nodedesc; *c; c++)
		fputc(g_ascii_isprint(*c) && *c != '"' ? *c : '?', out);
}

static void print_port(ibnd_port_t *port, FILE *out)
{
	static const struct rate_fields active = { IB_PORT_LINK_WIDTH_ACTIVE_F,
						   IB_PORT_LINK_SPEED_ACTIVE_F,
						   IB_PORT_LINK_SPEED_EXT_ACTIVE_F };
	static const char *const states[] = { "Down", "Down", "Initialize", "Armed", "Active" };
	static const char *const physical[] = { "Unknown",  "Sleep",  "Polling",  "Disabled",
						"Training", "LinkUp", "Recovery", "Test" };
	ibnd_port_t *peer = port->remoteport;
	struct rate rate = common_rate(port, port, &active);

	if (port->node->type != IB_NODE_SWITCH)
		fprintf(out, "0x%016" PRIx64, port->guid);
	fprintf(out, " %5u %3d[  ] ==( ", managing_port(port)->base_lid, port->portnum);
	if (peer)
		fprintf(out, "%uX %s ", rate.width, rate.speed->name);
	fprintf(out, "%s/ %s)==> ", states[MIN(field(port, IB_PORT_STATE_F), 4)],
		physical[field(port, IB_PORT_PHYS_STATE_F) & 7]);
	if (!peer) {
		fputs("[  ] \"\" ( )\n", out);
		return;
	}
	fprintf(out, "0x%016" PRIx64 " %5u %3d[  ] \"",
		peer->node->type == IB_NODE_SWITCH ? peer->node->guid : peer->guid,
		managing_port(peer)->base_lid, peer->portnum);
	print_description(peer->node, out);
	fputs("\" ", out);
	print_remark(port, rate, out);
}

static void print_node(ibnd_node_t *node, FILE *out)
{
	if (node->type == IB_NODE_SWITCH)
		fprintf(out, "Switch: 0x%016" PRIx64 " ", node->guid);
	else
		fputs(node->type == IB_NODE_ROUTER ? "Router: " : "CA: ", out);
	print_description(node, out);
	fputs(":\n", out);
	for (int i = 1; i <= node->numports; i++)
		if (node->ports[i])
			print_port(node->ports[i], out);
}

/* Asks by a directed route, which works from a port that no manager has activated. */
static void print_manager(const umad_port_t *local, ibnd_fabric_t *scan, FILE *out)
{
	int classes[] = { IB_SMI_CLASS, IB_SMI_DIRECT_CLASS };
	struct ibmad_port *source = mad_rpc_open_port((char *)local->ca_name, local->portnum,
						      classes, G_N_ELEMENTS(classes));

	if (!source)
		return;
	for (ibnd_node_t *node = scan->nodes; node; node = node->next) {
		for (int i = 0; i <= node->numports; i++) {
			ibnd_port_t *port = node->ports[i];
			uint8_t info[IB_SMP_DATA_SIZE] = { 0 };

			if (port && managing_port(port) == port &&
			    field(port, IB_PORT_CAPMASK_F) & CAPABILITY_IS_SM &&
			    smp_query_via(info, &node->path_portid, IB_ATTR_SMINFO, 0, 0, source) &&
			    mad_get_field(info, 0, IB_SMINFO_STATE_F) == SM_STATE_MASTER)
				fprintf(out, "sminfo: sm lid %u sm guid 0x%" PRIx64 ", state %d\n",
					port->base_lid, port->guid, SM_STATE_MASTER);
		}
	}
	mad_rpc_close_port(source);
}

/* `scans` holds what earlier ports reached: one scan of a fabric is enough. */
static bool scan_port(umad_port_t *port, GPtrArray *scans, FILE *out)
{
	struct ibnd_config config = { 0 };
	ibnd_fabric_t *scan;

	if (!strcmp(port->link_layer, "Ethernet") || port->phys_state != PHYSICAL_LINK_UP)
		return false;
	list_for_each(scan, scans)
		if (ibnd_find_port_guid(scan, be64toh(port->port_guid)))
			return true;
	scan = ibnd_discover_fabric(port->ca_name, port->portnum, NULL, &config);
	if (!scan) {
		fprintf(out,
			"# Could not scan from %s port %d (%s). That takes root, and the ib_umad "
			"module.\n",
			port->ca_name, port->portnum, g_strerror(errno));
		return false;
	}
	g_ptr_array_add(scans, scan);
	fprintf(out, "# The fabric behind %s port %d, in the form of iblinkinfo\n", port->ca_name,
		port->portnum);
	for (ibnd_node_t *node = scan->nodes; node; node = node->next)
		print_node(node, out);
	print_manager(port, scan, out);
	return true;
}

unsigned fabric_scan(FILE *out)
{
	g_autoptr(GPtrArray) scans =
		g_ptr_array_new_with_free_func((GDestroyNotify)ibnd_destroy_fabric);
	struct umad_device_node *devices = umad_get_ca_device_list();
	unsigned scanned = 0;

	for (const struct umad_device_node *device = devices; device; device = device->next) {
		umad_ca_t adapter;

		if (umad_get_ca(device->ca_name, &adapter) < 0)
			continue;
		for (int i = 0; i <= adapter.numports && i < UMAD_CA_MAX_PORTS; i++)
			if (adapter.ports[i])
				scanned += scan_port(adapter.ports[i], scans, out);
		umad_release_ca(&adapter);
	}
	umad_free_ca_device_list(devices);
	return scanned;
}
