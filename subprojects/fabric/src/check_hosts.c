/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds hosts and containers that cannot use RDMA at all: no device, no verbs, or no GID. */
#include <string.h>

#include "findings.h"

bool host_is_portless(const struct host *host)
{
	return host->portless && !host->adapters->len;
}

static void advise_verbs(struct fabric *fabric, struct finding *finding, const char *failure)
{
	if (strstr(failure, "kernel ABI"))
		finding_repair(
			fabric, finding,
			"Install a provider library that matches the kernel's driver: a newer "
			"rdma-core, or the vendor's. A container needs it in its own image.");
	else
		finding_repair(
			fabric, finding,
			"Install ibverbs-providers and load the ib_uverbs module. A container "
			"also needs the device's files in /dev/infiniband.");
}

static void check_verbs(struct fabric *fabric, struct host *host)
{
	GPtrArray *names = arena_list(&fabric->arena), *lost = arena_list(&fabric->arena);
	const char *failure = host->verbs_failure;
	struct node *adapter;
	struct port *port;

	list_for_each(adapter, host->adapters) {
		if (!host->verbs_failure && !adapter->verbs_failure)
			continue;
		g_ptr_array_add(names, (void *)adapter->name);
		g_ptr_array_extend(lost, adapter->ports, NULL, NULL);
		if (adapter->verbs_failure)
			failure = adapter->verbs_failure;
	}
	if (!failure)
		return;

	struct finding *finding =
		names->len
			? finding_new(fabric, "no-verbs",
				      "On %s the kernel has %s, which libibverbs cannot use (%s).",
				      host->name, enumerate(fabric, names, describe_text), failure)
			: finding_new(fabric, "no-verbs", "On %s libibverbs finds no device (%s).",
				      host->name, failure);

	finding_add_host(fabric, finding, host);
	list_for_each(port, lost)
		finding_blame(fabric, finding, port);
	if (!names->len)
		finding_repair(
			fabric, finding,
			"If /sys/class/infiniband is empty there, load the adapter's driver.");
	advise_verbs(fabric, finding, failure);
}

/* Beside an adapter that Gyre can use, one that it cannot is no fault. */
static void check_support(struct fabric *fabric, struct host *host)
{
	const struct node *adapter = NULL;

	list_for_each(adapter, host->adapters)
		if (!adapter->lacks_rc && !g_str_has_prefix(adapter->name, "efa_") &&
		    !g_str_has_prefix(adapter->name, "usnic_"))
			return;
	if (!adapter)
		return;

	struct finding *finding = finding_new(
		fabric, "unsupported-device",
		"The RDMA devices of %s, such as %s, have no reliable connections (RC).",
		host->name, adapter->name);

	finding_add_host(fabric, finding, host);
	finding_repair(fabric, finding, "Use TCP there, or an InfiniBand, RoCE or iWARP adapter.");
}

static void advise_gid(struct fabric *fabric, struct finding *finding, const struct host *host)
{
	finding_repair(
		fabric, finding,
		"On %s, give the port's netdev an IP address. A container sees only the GIDs "
		"of its own netdevs, so it needs a virtual function, a macvlan on that "
		"netdev, or the host's network.",
		host->name);
}

/* show_gids prints a row for each InfiniBand port, so it cannot have been asked about those. */
static void check_gids(struct fabric *fabric, struct host *host)
{
	GPtrArray *ports = arena_list(&fabric->arena);
	bool any_port = false, without_gids = host->without_gids;
	struct finding *finding;
	struct node *adapter;
	struct port *port;

	list_for_each(adapter, host->adapters) {
		without_gids |= adapter->without_gids;
		any_port |= adapter->ports->len > 0;
		list_for_each(port, adapter->ports)
			if ((host->without_gids || adapter->without_gids) &&
			    port->layer != LAYER_INFINIBAND && port->state != STATE_DOWN &&
			    port->addressed == UNKNOWN)
				g_ptr_array_add(ports, port);
	}
	if (ports->len)
		finding = finding_new(fabric, "no-address", "%s %s no GID, and so no IP address.",
				      enumerate(fabric, ports, describe_port),
				      ports->len == 1 ? "has" : "have");
	else if (without_gids && !any_port && !host->verbs_failure)
		finding = finding_new(fabric, "no-address",
				      "%s has no GID, so no RDMA port has an IP address there.",
				      host->name);
	else
		return;
	finding_add_host(fabric, finding, host);
	list_for_each(port, ports) {
		finding_blame(fabric, finding, port);
		port->gids_listed = true;
	}
	advise_gid(fabric, finding, host);
}

void report_no_gid(struct fabric *fabric, struct port *port)
{
	struct finding *finding = finding_new(fabric, "no-address",
					      "%s is up, but none of its GIDs holds an IP address.",
					      describe_port(fabric, port));

	finding_blame(fabric, finding, port);
	advise_gid(fabric, finding, port->node->host);
}

/* Among hosts that have ports, one without may be a login node. Alone, it is the fault. */
static void check_portless(struct fabric *fabric, GPtrArray *hosts)
{
	struct host *host;

	if (!hosts->len || fabric->nodes->len) {
		note_items(fabric, "These hosts reported no RDMA port", hosts, describe_host);
		return;
	}

	struct finding *finding = finding_new(fabric, "no-rdma", "%s reported no RDMA port.",
					      enumerate(fabric, hosts, describe_host));

	list_for_each(host, hosts)
		finding_add_host(fabric, finding, host);
	finding_repair(fabric, finding,
		       "Load the adapter's driver. A container must be given an RDMA device.");
}

void check_hosts(struct fabric *fabric)
{
	GPtrArray *portless = arena_list(&fabric->arena);
	struct host *host;

	list_for_each(host, fabric->hosts) {
		if (host_is_portless(host)) {
			g_ptr_array_add(portless, host);
			continue;
		}
		check_verbs(fabric, host);
		check_support(fabric, host);
		check_gids(fabric, host);
	}
	check_portless(fabric, portless);
}
