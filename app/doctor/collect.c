/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-doctor collect: this host, in the forms of the usual tools, which it does not need. */
#include <err.h>
#include <errno.h>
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
			if (port->lacks_rc)
				fputs("\ttransport: unspecified\n", out);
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
		netdev->flags & IFF_UP ? "UP" : "DOWN",
		netdev->flags & IFF_RUNNING ? ",LOWER_UP" : "", netdev->mtu,
		netdev->master ? " master " : "", netdev->master ? netdev->master->name : "");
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

/* libibverbs need not open a container's view of other containers' devices, but it must open one.
 */
static void print_verbs(const struct survey *survey, FILE *out)
{
	const struct port *port = NULL;

	list_for_each(port, survey->ports)
		if (!port->open_error)
			return;
	if (port)
		fputs(port->open_error == ENODEV ? "No IB devices found\n"
						 : "Failed to open device\n",
		      out);
}

/* A container may see the host's RoCE ports, and have no netdev on any of them. */
static void print_lack_of_gids(const struct survey *survey, FILE *out)
{
	const struct port *port = NULL;

	list_for_each(port, survey->ports)
		if (port->netdevs->len || port->gids->len || !port->ethernet)
			return;
	if (port)
		fputs("n_gids_found=0\n", out);
}

static void print_settings(struct survey *survey, const struct netdev *netdev, FILE *out)
{
	static const char *const names[] = { "arp_ignore", "arp_filter" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		int value = survey_ipv4_setting(survey, netdev, names[i]);

		if (value >= 0)
			fprintf(out, "/proc/sys/net/ipv4/conf/%s/%s:%d\n", netdev->name, names[i],
				value);
	}
}

/* Prints a rule for each address that the kernel routes through its own netdev, by any means. */
static void print_routing(struct survey *survey, FILE *out)
{
	g_autoptr(GString) rules = g_string_new(NULL);
	const struct netdev *netdev;
	const char *address;
	bool known = true;

	list_for_each(netdev, survey->netdevs) {
		if (!carries_rdma(survey, netdev) || !netdev->addresses->len ||
		    !(netdev->flags & IFF_RUNNING))
			continue;
		print_settings(survey, netdev, out);
		list_for_each(address, netdev->addresses) {
			int routed = survey_is_source_routed(netdev, address);

			known &= routed >= 0;
			if (routed > 0)
				g_string_append_printf(rules, "1: from %.*s lookup %s\n",
						       (int)strcspn(address, "/"), address,
						       netdev->name);
		}
	}
	if (known && rules->len)
		fputs(rules->str, out);
}

/* Returns whether any of the counters is above zero. */
static bool print_counters(struct survey *survey, FILE *out)
{
	static const char *const folders[] = { "counters", "hw_counters" };
	const struct port *port;
	const char *name;
	bool any = false;

	list_for_each(port, survey->ports) {
		for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
			const char *folder = survey_format(survey, "%s/%s", port->path, folders[i]);
			GPtrArray *names = survey_list(survey, "%s", folder);

			list_for_each(name, names) {
				const char *count =
					fabric_judges_counter(name)
						? survey_read(survey, "%s/%s", folder, name)
						: "";

				if (g_ascii_isdigit(*count))
					fprintf(out, "%s/%s:%s\n", folder, name, count);
				any |= *count >= '1' && *count <= '9';
			}
		}
	}
	return any;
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
	print_verbs(survey, out);
	print_lack_of_gids(survey, out);
	print_routing(survey, out);
	/* A second reading shows whether the counts are old. */
	if (print_counters(survey, out)) {
		g_usleep(G_USEC_PER_SEC);
		print_counters(survey, out);
	}
	survey_free(survey);
	return fabric_scan(out) > 0 || found;
}

enum status collect_command(void)
{
	if (!collect(stdout))
		warnx("this host has no RDMA port");
	return STATUS_HEALTHY;
}
