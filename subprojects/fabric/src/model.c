/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes the model's objects, and finds them again. */
#include "model.h"

#include <inttypes.h>
#include <string.h>

/* The length of a host name without its domain. An IP address has none. */
static int label_length(const char *name)
{
	return (int)(g_hostname_is_ip_address(name) ? strlen(name) : strcspn(name, "."));
}

struct host *host_find(struct fabric *fabric, const char *name)
{
	g_autofree char *key = g_ascii_strdown(name, -1);
	struct host *host = table_find(fabric->index, "host %s", key);
	int length = label_length(key);

	if (host)
		return host;
	/* "a" is "a.example", but "a.example" is not "a.test". */
	host = table_find(fabric->index, "label %.*s", length, key);
	return host == AMBIGUOUS || (host && host->qualified && key[length]) ? NULL : host;
}

static void index_host(struct fabric *fabric, struct host *host, const char *name)
{
	g_autofree char *key = g_ascii_strdown(name, -1);
	int length = label_length(key);

	*table_cell(fabric->index, "host %s", key) = host;
	cell_claim(table_cell(fabric->index, "label %.*s", length, key), host);
	host->qualified |= key[length] != '\0';
}

static struct host *host_new(struct fabric *fabric)
{
	struct host *host = arena_alloc(&fabric->arena, sizeof(*host));

	host->adapters = arena_list(&fabric->arena);
	host->netdevs = arena_list(&fabric->arena);
	host->sources = arena_list(&fabric->arena);
	g_ptr_array_add(fabric->hosts, host);
	return host;
}

struct host *host_new_unnamed(struct fabric *fabric, const char *origin)
{
	struct host *host = host_new(fabric);

	host->name = arena_format(&fabric->arena, "(unnamed host %u)", fabric->hosts->len);
	host->origin = origin;
	return host;
}

void host_set_name(struct fabric *fabric, struct host *host, const char *name)
{
	host->name = arena_copy(&fabric->arena, name);
	host->origin = NULL;
	index_host(fabric, host, name);
}

struct host *host_get(struct fabric *fabric, const char *name)
{
	struct host *host = host_find(fabric, name);

	if (host) {
		index_host(fabric, host, name);
		return host;
	}
	host = host_new(fabric);
	host_set_name(fabric, host, name);
	return host;
}

struct node *node_new(struct fabric *fabric, enum node_kind kind, const char *name)
{
	struct node *node = arena_alloc(&fabric->arena, sizeof(*node));

	node->kind = kind;
	node->index = fabric->nodes->len;
	node->name = arena_copy(&fabric->arena, name);
	node->ports = arena_list(&fabric->arena);
	g_ptr_array_add(fabric->nodes, node);
	return node;
}

void node_set_host(struct node *node, struct host *host)
{
	node->host = host;
	g_ptr_array_add(host->adapters, node);
}

struct node *adapter_find(struct fabric *fabric, const struct host *host, const char *name)
{
	return table_find(fabric->index, "adapter %p %s", (void *)host, name);
}

struct node *adapter_get(struct fabric *fabric, struct host *host, const char *name)
{
	void **cell = table_cell(fabric->index, "adapter %p %s", (void *)host, name);

	if (!*cell) {
		*cell = node_new(fabric, NODE_ADAPTER, name);
		node_set_host(*cell, host);
	}
	return *cell;
}

struct netdev *netdev_find(struct fabric *fabric, const struct host *host, const char *name)
{
	return table_find(fabric->index, "netdev %p %s", (void *)host, name);
}

struct netdev *netdev_get(struct fabric *fabric, struct host *host, const char *name)
{
	void **cell = table_cell(fabric->index, "netdev %p %s", (void *)host, name);

	if (*cell)
		return *cell;

	struct netdev *netdev = arena_alloc(&fabric->arena, sizeof(*netdev));

	netdev->host = host;
	netdev->name = arena_copy(&fabric->arena, name);
	netdev->addresses = arena_list(&fabric->arena);
	g_ptr_array_add(host->netdevs, netdev);
	g_ptr_array_add(fabric->netdevs, netdev);
	return *cell = netdev;
}

/* Readers take port numbers of three digits at most, which bounds this search. */
static guint port_position(const struct node *node, unsigned number)
{
	guint at = node->ports->len;

	while (at > 0 && ((struct port *)node->ports->pdata[at - 1])->number > number)
		at--;
	return at;
}

struct port *port_find(const struct node *node, unsigned number)
{
	guint after = port_position(node, number);
	struct port *port = after ? node->ports->pdata[after - 1] : NULL;

	return port && port->number == number ? port : NULL;
}

struct port *port_get(struct fabric *fabric, struct node *node, unsigned number)
{
	struct port *port = port_find(node, number);

	if (port)
		return port;
	port = arena_alloc(&fabric->arena, sizeof(*port));
	port->node = node;
	port->number = number;
	port->netdevs = arena_list(&fabric->arena);
	g_ptr_array_insert(node->ports, (gint)port_position(node, number), port);
	g_ptr_array_add(fabric->ports, port);
	return port;
}

void port_set_guid(struct fabric *fabric, struct port *port, uint64_t guid)
{
	if (!guid)
		return;
	port->guid = guid;
	cell_claim(table_cell(fabric->index, "port %" PRIx64, guid), port);
}

struct port *port_by_guid(struct fabric *fabric, uint64_t guid)
{
	struct port *port = table_find(fabric->index, "port %" PRIx64, guid);

	return port == AMBIGUOUS ? NULL : port;
}

void port_add_netdev(struct port *port, struct netdev *netdev)
{
	if (netdev->port == port)
		return;
	netdev->port = port;
	g_ptr_array_add(port->netdevs, netdev);
}

struct port *port_peer(const struct port *port)
{
	return port->link ? port->link->ends[port->link->ends[0] == port] : NULL;
}

static void add_change(struct fabric *fabric, struct port *port, struct change change)
{
	struct change *copy = arena_alloc(&fabric->arena, sizeof(*copy));

	*copy = change;
	g_ptr_array_add(port->changes, copy);
}

bool port_set_state(struct fabric *fabric, struct port *port, enum port_state state,
		    unsigned moment)
{
	if (state == STATE_UNKNOWN)
		return false;
	if (port->state != STATE_UNKNOWN && port->state != state && !port->changes) {
		port->changes = arena_list(&fabric->arena);
		add_change(fabric, port, (struct change){ port->state, port->state_moment });
	}
	if (port->changes)
		add_change(fabric, port, (struct change){ state, moment });
	if (moment < port->state_moment)
		return false;
	if (port->state != STATE_UNKNOWN && port->state != state)
		port->change_moment = moment;
	port->state = state;
	port->state_moment = moment;
	return true;
}

void netdev_set_running(struct netdev *netdev, bool running, unsigned moment)
{
	if (netdev->running == (running ? NO : YES)) {
		netdev->changes++;
		netdev->change_moment = moment;
	}
	netdev->running = running ? YES : NO;
	netdev->seen_moment = moment;
	if (running)
		netdev->enabled = YES;
}

bool port_has_signal(const struct port *port)
{
	return port->physical &&
	       (strcasestr(port->physical, "LinkUp") || strcasestr(port->physical, "LINK_UP"));
}

struct port *host_only_port(const struct host *host)
{
	const struct node *adapter = host->adapters->len == 1 ? host->adapters->pdata[0] : NULL;

	return adapter && adapter->ports->len == 1 ? adapter->ports->pdata[0] : NULL;
}

void **host_setting(struct fabric *fabric, const struct host *host, const char *scope,
		    const char *name)
{
	return table_cell(fabric->index, "setting %p %s %s", (void *)host, scope, name);
}

void tool_set_given(struct fabric *fabric, const char *tool)
{
	*table_cell(fabric->index, "given %s", tool) = fabric;
}

bool tool_is_given(struct fabric *fabric, const char *tool)
{
	return table_find(fabric->index, "given %s", tool);
}

const char *state_name(enum port_state state)
{
	static const char *const names[] = { "unknown", "down", "init", "active" };

	return names[state];
}
