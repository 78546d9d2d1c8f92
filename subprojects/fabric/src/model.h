/* SPDX-License-Identifier: BSD-3-Clause */

/* The model: hosts with their adapters and netdevs, switches, and the links between their ports. */
#ifndef FABRIC_MODEL_H
#define FABRIC_MODEL_H

#include <fabric.h>
#include <stdint.h>

#include "arena.h"

/* In all of the model, a zero or a NULL means that the input did not say. */

enum answer {
	UNKNOWN,
	NO,
	YES,
};

enum node_kind {
	NODE_UNKNOWN,
	NODE_ADAPTER,
	NODE_SWITCH,
	NODE_ROUTER,
	NODE_AGGREGATOR, /* inside a switch, though it poses as an adapter */
};

enum port_state {
	STATE_UNKNOWN,
	STATE_DOWN,
	STATE_INIT, /* the link is up, but no subnet manager has activated it */
	STATE_ACTIVE,
};

enum layer {
	LAYER_UNKNOWN,
	LAYER_INFINIBAND,
	LAYER_ETHERNET,
};

struct host {
	const char *name;
	const char *origin; /* if the input does not name it: where its output starts */
	bool qualified;     /* it has been seen with a domain */
	GPtrArray *adapters;
	GPtrArray *netdevs;
};

/* Switches that cables join, with all that hangs on them; or two adapters back to back. */
struct island {
	unsigned number; /* from 1 */
	bool open;       /* the input leaves out a part of it */
	GPtrArray *switches;
	const char *name;
};

struct node {
	enum node_kind kind;
	unsigned index;
	const char *name;
	const char *description; /* as the fabric reports it */
	const char *model;
	uint64_t guid;
	struct host *host;
	GPtrArray *ports; /* by rising number */
	bool open;        /* a switch whose cables are not all known */
	struct island *island;
};

struct port {
	struct node *node;
	unsigned number;
	uint64_t guid;
	enum port_state state;
	const char *physical;
	enum layer layer;
	unsigned lid;
	unsigned sm_lid;
	unsigned mtu; /* of verbs */
	unsigned width;
	double gbps;
	struct link *link;
	struct island *island;
	GPtrArray *netdevs;    /* those that a tool ties to it */
	enum answer addressed; /* through any of them, or through what is stacked on them */
	bool faulty;
};

struct speed {
	const char *name;
	double signal_gbps; /* of a lane, as iblinkinfo prints it */
	double gbps;        /* of a lane, as ibstat counts it */
};

struct link_quality {
	unsigned width;
	const struct speed *speed;
	const char *could_be; /* what both ends support, if that is more */
	bool at_best;         /* it is known not to be more */
};

struct link {
	struct port *ends[2];
	struct link_quality quality;
};

struct address {
	struct netdev *netdev;
	const char *text;
	const char *subnet;
	unsigned prefix;
	bool masked;
};

struct netdev {
	struct host *host;
	const char *name;
	unsigned mtu;
	uint64_t guid;
	enum answer enabled;
	enum answer running;
	enum answer enslaved;
	bool infiniband;
	bool is_bond;
	bool addresses_listed; /* so having none means something */
	struct netdev *parent; /* of a VLAN or a partition */
	struct netdev *master;
	struct port *port; /* under it, however far down */
	GPtrArray *addresses;
	bool addressed; /* it has an address, or something stacked on it has */
	bool checked;   /* RDMA may run over it */
};

struct finding {
	const char *code;
	const char *problem;
	GPtrArray *repairs; /* sentences */
	GPtrArray *hosts;
};

struct input {
	const char *name;
	GPtrArray *lines;
};

struct fabric {
	struct arena arena;
	const char *error;
	size_t input_bytes;
	GPtrArray *inputs;
	GPtrArray *hosts;
	GPtrArray *nodes;
	GPtrArray *ports;
	GPtrArray *links;
	GPtrArray *netdevs;
	GPtrArray *addresses;
	GPtrArray *islands;
	GPtrArray *findings;
	GPtrArray *notes;
	struct table *index;
};

/* Each of these finds its object, or makes it. */
struct host *host_get(struct fabric *fabric, const char *name);
struct node *adapter_get(struct fabric *fabric, struct host *host, const char *name);
struct netdev *netdev_get(struct fabric *fabric, struct host *host, const char *name);
struct port *port_get(struct fabric *fabric, struct node *node, unsigned number);

struct host *host_find(struct fabric *fabric, const char *name);
struct node *adapter_find(struct fabric *fabric, const struct host *host, const char *name);
struct netdev *netdev_find(struct fabric *fabric, const struct host *host, const char *name);
struct port *port_find(const struct node *node, unsigned number);
struct port *port_by_guid(struct fabric *fabric, uint64_t guid);

struct host *host_new_unnamed(struct fabric *fabric, const char *origin);
void host_set_name(struct fabric *fabric, struct host *host, const char *name);
struct node *node_new(struct fabric *fabric, enum node_kind kind, const char *name);
void node_set_host(struct node *node, struct host *host);
void port_set_guid(struct fabric *fabric, struct port *port, uint64_t guid);
void port_add_netdev(struct port *port, struct netdev *netdev);
struct port *port_peer(const struct port *port);

const char *state_name(enum port_state state);

#endif
