/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A survey is one reading of this host's RDMA ports and netdevs, as the kernel shows them to this
 * process. In a container the ports may be all of the host's, while the netdevs are its own.
 */
#ifndef DOCTOR_SURVEY_H
#define DOCTOR_SURVEY_H

#include <glib.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#define SYSFS_RDMA "/sys/class/infiniband"
#define SYSFS_NET  "/sys/class/net"

#define list_for_each(item, list)                                                                  \
	for (guint item##_at = 0;                                                                  \
	     item##_at < (list)->len && ((item) = (list)->pdata[item##_at], true); item##_at++)

struct netdev {
	const char *name;
	unsigned index;
	unsigned flags; /* IFF_* */
	bool in_sysfs;  /* false if /sys is absent, or shows another namespace's netdevs */
	unsigned mtu;
	const char *hardware;
	struct netdev *parent; /* of a VLAN */
	struct netdev *master;
	GPtrArray *addresses;  /* "192.0.2.1/24"; none that is link-local */
	GPtrArray *link_local; /* "fe80::1/64" */
};

/* Its strings are "" where the kernel does not say. */
struct port {
	const char *name; /* "mlx5_0 port 1" */
	const char *device;
	unsigned number;
	const char *path; /* in sysfs */
	enum ibv_port_state state;
	const char *physical;
	const char *rate;
	const char *guid;
	bool ethernet;
	bool iwarp;
	bool lacks_rc; /* it has no reliable connections, as EFA and usNIC have none */
	unsigned lid;
	unsigned sm_lid;
	unsigned mtu;       /* 0 if the device cannot be opened */
	int open_error;     /* why it cannot be opened, as an errno; or 0 */
	int queue_error;    /* why the open device makes no RC queue pair, as an errno; or 0 */
	GPtrArray *netdevs; /* its own, then those stacked on them */
	GPtrArray *gids; /* "3 ::ffff:192.0.2.1 (RoCE v2)"; only those of this network namespace */
	unsigned foreign_gids; /* how many other GIDs its table has */
	bool has_address_gid;  /* on RoCE: one of `gids` is an address that is not link-local */
};

struct survey {
	GPtrArray *ports;
	GPtrArray *netdevs;
	GPtrArray *unreadable; /* the paths that exist and could not be read */
	bool own_network;      /* the process is not in the host's network namespace */
	GPtrArray *blocks;     /* memory to free with the survey */
	GPtrArray *lists;      /* arrays to free with it */
};

struct survey *survey_take(void);
/* A survey without ports, which opens no RDMA device. */
struct survey *survey_take_netdevs(void);
void survey_free(struct survey *survey);

/* What these return lasts as long as the survey. */
void *survey_new_block(struct survey *survey, size_t bytes); /* zeroed */
const char *survey_format(struct survey *survey, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* A file's text without the space round it, or "". */
const char *survey_read(struct survey *survey, const char *path, ...) G_GNUC_PRINTF(2, 3);
/* The names in a folder, with numbers in their order. */
GPtrArray *survey_list(struct survey *survey, const char *path, ...) G_GNUC_PRINTF(2, 3);
/* The value of the line "NAME: value" in /proc/self/status, or "". */
const char *survey_status(struct survey *survey, const char *name);

/* The netdev that has `address`, which is given without a prefix length; or NULL. */
const struct netdev *survey_holder(const struct survey *survey, const char *address);

const char *survey_port_state(const struct port *port);
/* Whether any netdev of the port has an address that is not link-local. */
bool survey_has_address(const struct port *port);

/*
 * A netdev's arp_ignore, arp_filter or the like, as the kernel applies it: the larger of the
 * netdev's own value and that of "all". -1 if they cannot be read.
 */
int survey_ipv4_setting(struct survey *survey, const struct netdev *netdev, const char *name);
/*
 * Whether packets from one of the netdev's `addresses` to the rest of its subnet leave through
 * that netdev, by the kernel's rules and routes: 1 or 0; or -1 if the kernel does not say.
 */
int survey_is_source_routed(const struct netdev *netdev, const char *address);

#endif
