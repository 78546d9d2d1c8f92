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
	const char *origin;        /* if the input does not name it: where its output starts */
	bool qualified;            /* it has been seen with a domain */
	bool container;            /* kubectl exec, or its like, led to it */
	bool collected;            /* the input has what gyre-doctor collect prints there */
	bool portless;             /* a tool that lists every RDMA port listed none */
	const char *verbs_failure; /* what libibverbs said when it last found no device */
	bool without_gids;         /* show_gids listed no GID */
	enum answer manager;       /* whether a master subnet manager answered sminfo */
	unsigned manager_lid;
	bool rules_listed[2]; /* all of its routing rules are known: for IPv4, for IPv6 */
	GPtrArray *sources;   /* the addresses and netdevs by which those rules select */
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
	const char *verbs_failure; /* why libibverbs does not take this adapter */
	bool lacks_rc;             /* it has no reliable connections, as EFA and usNIC have none */
	bool without_gids;         /* show_gids, asked about this adapter, listed no GID */
	uint64_t guid;
	struct host *host;
	GPtrArray *ports; /* by rising number */
	bool open;        /* a switch whose cables are not all known */
	struct island *island;
};

/* One state of a port, and when the input shows it. A moment is a line's number in all inputs. */
struct change {
	enum port_state state;
	unsigned moment;
};

struct port {
	struct node *node;
	unsigned number;
	uint64_t guid;
	enum port_state state; /* the last that the input shows */
	unsigned state_moment;
	unsigned change_moment; /* when it last went from one state to another */
	GPtrArray *changes;     /* NULL while all that the input shows agrees */
	const char *physical;
	unsigned physical_run; /* the run of a command that showed `physical` */
	const char *advice;    /* of mlxlink */
	enum layer layer;
	unsigned lid;
	unsigned sm_lid;
	unsigned mtu; /* of verbs */
	unsigned width;
	double gbps;
	struct link *link;
	struct island *island;
	GPtrArray *gids;       /* the IP addresses in its GID table, as text */
	bool gids_listed;      /* the whole table is known, so having none means something */
	bool counted;          /* the input has its error counters */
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
	unsigned listing; /* of its netdev, when that last showed it */
};

struct netdev {
	struct host *host;
	const char *name;
	unsigned mtu;
	uint64_t guid;
	enum answer enabled;
	enum answer running;
	unsigned changes;       /* how often `running` has changed */
	unsigned change_moment; /* when it last did */
	unsigned seen_moment;   /* when the input last showed `running` */
	double gbps;
	enum answer enslaved;
	bool infiniband;
	bool is_bond;
	bool addresses_listed; /* so having none means something */
	unsigned listing;      /* counts the times that ip addr has listed all of them */
	unsigned listing_run;  /* the run of a command that last did */
	struct netdev *parent; /* of a VLAN or a partition */
	struct netdev *master;
	struct port *port; /* under it, however far down */
	GPtrArray *addresses;
	bool addressed; /* it has an address, or something stacked on it has */
	bool checked;   /* RDMA may run over it */
};

/* Whose counters a tool printed, by whatever it said of them. */
struct counted {
	struct host *host; /* where the tool ran */
	const char *device;
	struct netdev *netdev;
	unsigned port;
	unsigned lid;
	bool elsewhere; /* the LID need not be one of that host's */
	uint64_t guid;
	const char *description;
};

struct counter {
	const char *spellings; /* in lower case, without separators, and with a space round each */
	bool wire;             /* it counts damage on the wire, and not packets that were dropped */
	uint64_t ceiling;      /* at which an InfiniBand port stops counting */
};

struct reading {
	const struct counted *counted;
	const struct counter *counter;
	const char *name; /* as the tool spells it */
	const char *tool;
	uint64_t value;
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
	GPtrArray *readings;
	bool queried;     /* ibqueryerrors has read the counters of all InfiniBand ports */
	GPtrArray *tools; /* whose output has been read */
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
/* Returns whether no later moment has given the port a state. */
bool port_set_state(struct fabric *fabric, struct port *port, enum port_state state,
		    unsigned moment);
void netdev_set_running(struct netdev *netdev, bool running, unsigned moment);
/* Whether the physical link is up, whatever the state of the port. */
bool port_has_signal(const struct port *port);
/* The port of a host that has exactly one; otherwise NULL. */
struct port *host_only_port(const struct host *host);

/* A host's IPv4 setting, such as arp_ignore, for a netdev or "all". The cell holds its text. */
void **host_setting(struct fabric *fabric, const struct host *host, const char *scope,
		    const char *name);

/* The tools that the input shows to have been run. No report advises running one of them. */
void tool_set_given(struct fabric *fabric, const char *tool);
bool tool_is_given(struct fabric *fabric, const char *tool);

const char *state_name(enum port_state state);

#endif
