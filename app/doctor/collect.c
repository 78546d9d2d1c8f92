/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-doctor collect: this host, in the forms of the usual tools, which it does not need. */
#include <err.h>
#include <fabric.h>
#include <net/if.h>
#include <string.h>

#include "doctor.h"
#include "survey.h"

static void print_port(const struct port *port, FILE *out)
{
	fprintf(out, "\tPort %u:\n\t\tState: %s\n\t\tPhysical state: %s\n\t\tLink layer: %s\n",
		port->number, survey_port_state(port), port->physical,
		port->ethernet ? "Ethernet" : "InfiniBand");
	if (*port->rate)
		fprintf(out, "\t\tRate: %s\n", port->rate);
	if (*port->guid)
		fprintf(out, "\t\tBase lid: %u\n\t\tSM lid: %u\n\t\tPort GUID: %s\n", port->lid,
			port->sm_lid, port->guid);
	if (port->mtu)
		fprintf(out, "\t\tactive_mtu: %u\n", port->mtu);
}

static void print_ports(struct survey *survey, FILE *out)
{
	const char *device = "";
	const struct netdev *netdev;
	const struct port *port;

	list_for_each(port, survey->ports) {
		if (strcmp(device, port->device) != 0) {
			const char *model =
				survey_read(survey, SYSFS_RDMA "/%s/hca_type", port->device);

			device = port->device;
			fprintf(out, "CA '%s'\n", device);
			if (*model)
				fprintf(out, "\tCA type: %s\n", model);
		}
		print_port(port, out);
	}
	list_for_each(port, survey->ports)
		list_for_each(netdev, port->netdevs)
			fprintf(out, "%s port %u ==> %s (%s)\n", port->device, port->number,
				netdev->name, netdev->flags & IFF_RUNNING ? "Up" : "Down");
}

static void print_netdev(const struct netdev *netdev, FILE *out)
{
	const char *address;

	fprintf(out, "%u: %s%s%s: <%s%s> mtu %u%s%s\n", netdev->index, netdev->name,
		netdev->parent ? "@" : "", netdev->parent ? netdev->parent->name : "",
		netdev->flags & IFF_UP ? "UP" : "", netdev->flags & IFF_RUNNING ? ",LOWER_UP" : "",
		netdev->mtu, netdev->master ? " master " : "",
		netdev->master ? netdev->master->name : "");
	list_for_each(address, netdev->addresses)
		fprintf(out, "    %s %s\n", strchr(address, ':') ? "inet6" : "inet", address);
}

/* The output is meant to be shared, so it leaves out netdevs that have nothing to do with RDMA. */
static bool carries_rdma(const struct survey *survey, const struct netdev *netdev)
{
	const struct port *port;

	list_for_each(port, survey->ports)
		if (g_ptr_array_find(port->netdevs, netdev, NULL))
			return true;
	return false;
}

bool collect(FILE *out)
{
	struct survey *survey = survey_take();
	const struct netdev *netdev;
	bool found = survey->ports->len > 0;

	fprintf(out, "# gyre-doctor collect on %s\n", g_get_host_name());
	print_ports(survey, out);
	list_for_each(netdev, survey->netdevs)
		if (carries_rdma(survey, netdev))
			print_netdev(netdev, out);
	survey_free(survey);
	return fabric_scan(out) > 0 || found;
}

enum status collect_command(void)
{
	if (!collect(stdout))
		warnx("this host has no RDMA port");
	return STATUS_HEALTHY;
}
