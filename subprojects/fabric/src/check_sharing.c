/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds shared-subnet: two RDMA ports of one host in one subnet, which nothing keeps apart. */
#include <fabric_routing.h>
#include <string.h>

#include "findings.h"
#include "text.h"

static int setting_of(struct fabric *fabric, const struct netdev *netdev, const char *name)
{
	const char *all = *host_setting(fabric, netdev->host, "all", name);
	const char *own = *host_setting(fabric, netdev->host, netdev->name, name);

	if (!all && !own)
		return FABRIC_NOT_KNOWN;
	return (int)MAX(all ? text_number(all) : 0, own ? text_number(own) : 0);
}

static int source_rule_of(const struct address *address)
{
	const struct host *host = address->netdev->host;
	const char *source;

	list_for_each(source, host->sources)
		if (!strcmp(source, address->text) || !strcmp(source, address->netdev->name))
			return 1;
	if (!host->rules_listed[strchr(address->subnet, ':') != NULL] ||
	    (address->masked && host->sources->len))
		return FABRIC_NOT_KNOWN;
	return 0;
}

/* The main table can serve one address. Only collect, which asks the kernel, shows if it does. */
static void allow_main_table(const struct host *host, struct fabric_sharer *sharers, guint count)
{
	void *without_rule = NULL;

	for (guint i = 0; i < count; i++)
		if (sharers[i].source_rule == 0)
			cell_claim(&without_rule, &sharers[i]);
	if (without_rule && without_rule != AMBIGUOUS && !host->collected)
		((struct fabric_sharer *)without_rule)->source_rule = 1;
}

/* Returns whether the input has enough to judge by. */
static bool check_sharers(struct fabric *fabric, GPtrArray *addresses)
{
	struct fabric_sharer *sharers =
		arena_alloc(&fabric->arena, addresses->len * sizeof(*sharers));
	g_autoptr(GPtrArray) commands = g_ptr_array_new_with_free_func(g_free);
	const struct address *address = addresses->pdata[0];
	struct host *host = address->netdev->host;
	const char *command;
	bool known = true;

	for (guint i = 0; i < addresses->len; i++) {
		address = addresses->pdata[i];
		sharers[i] = (struct fabric_sharer){
			.netdev = address->netdev->name,
			.address = address->text,
			.subnet = address->subnet,
			.arp_ignore = setting_of(fabric, address->netdev, "arp_ignore"),
			.arp_filter = setting_of(fabric, address->netdev, "arp_filter"),
			.source_rule = source_rule_of(address),
		};
		known &=
			sharers[i].source_rule != FABRIC_NOT_KNOWN &&
			(sharers[i].arp_ignore != FABRIC_NOT_KNOWN || strchr(address->subnet, ':'));
	}
	allow_main_table(host, sharers, addresses->len);

	g_autofree char *problem = fabric_judge_sharing(sharers, addresses->len, commands);

	if (!problem)
		return known;

	struct finding *finding =
		finding_new(fabric, "shared-subnet", "On %s, %s", host->name, problem);

	finding_add_host(fabric, finding, host);
	list_for_each(address, addresses)
		finding_blame(fabric, finding, address->netdev->port);
	list_for_each(command, commands)
		finding_repair(fabric, finding, "On %s, run: %s", host->name, command);
	return true;
}

/* A netdev in a VRF has a master, and routes of its own. */
static bool can_share(const struct netdev *netdev)
{
	return (netdev->port || netdev->infiniband) && netdev->running != NO && !netdev->master;
}

void check_sharing(struct fabric *fabric)
{
	GPtrArray *subnets = subnets_of(fabric), *unsure = arena_list(&fabric->arena), *group;
	struct groups sharers = groups_new(&fabric->arena);
	struct table *seen = arena_table(&fabric->arena);
	struct address *address;

	list_for_each(group, subnets) {
		list_for_each(address, group) {
			struct netdev *netdev = address->netdev;
			void *port = netdev->port ? (void *)netdev->port : netdev;
			void **cell = table_cell(seen, "%p %s", port, address->subnet);

			if (!*cell && can_share(netdev))
				groups_add(&sharers, *cell = address, "%p %s", (void *)netdev->host,
					   address->subnet);
		}
	}
	list_for_each(group, sharers.lists) {
		address = group->pdata[0];
		if (group->len > 1 && !check_sharers(fabric, group))
			g_ptr_array_add(unsure, address->netdev->host);
	}

	bool has_sysctl = tool_is_given(fabric, "sysctl"),
	     has_rules = tool_is_given(fabric, "ip rule");

	note_items(fabric,
		   arena_format(
			   &fabric->arena,
			   "These hosts have two RDMA ports in one subnet, which takes arp_ignore "
			   "and source rules, and the input does not show both%s%s%s%s%s",
			   has_sysctl && has_rules ? "" : " (add ",
			   has_sysctl ? "" : "sysctl -ar arp_ignore",
			   has_sysctl || has_rules ? "" : " and ", has_rules ? "" : "ip rule",
			   has_sysctl && has_rules ? "" : ")"),
		   unsure, describe_host);
}
