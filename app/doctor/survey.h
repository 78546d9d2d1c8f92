/* SPDX-License-Identifier: BSD-3-Clause */

/* A survey is one reading of this host's RDMA ports and netdevs, as the kernel shows them. */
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
	unsigned mtu;
	const char *hardware;
	struct netdev *parent; /* of a VLAN */
	struct netdev *master;
	GPtrArray *addresses; /* "192.0.2.1/24"; none that is link-local */
};

/* Its strings are "" where the kernel does not say. */
struct port {
	const char *device;
	unsigned number;
	const char *path; /* in sysfs */
	enum ibv_port_state state;
	const char *physical;
	const char *rate;
	const char *guid;
	bool ethernet;
	bool iwarp;
	unsigned lid;
	unsigned sm_lid;
	unsigned mtu;       /* 0 if the device cannot be opened */
	int open_error;     /* why it cannot be opened, as an errno; or 0 */
	GPtrArray *netdevs; /* its own, then those stacked on them */
	GPtrArray *gids;    /* "3 ::ffff:192.0.2.1 (RoCE v2)" */
};

struct survey {
	GPtrArray *ports;
	GPtrArray *netdevs;
	GPtrArray *blocks; /* memory to free with the survey */
	GPtrArray *lists;  /* arrays to free with it */
};

struct survey *survey_take(void);
void survey_free(struct survey *survey);

/* What these return lasts as long as the survey. */
const char *survey_format(struct survey *survey, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* A file's text without the space round it, or "". */
const char *survey_read(struct survey *survey, const char *path, ...) G_GNUC_PRINTF(2, 3);
/* The names in a folder, with numbers in their order. */
GPtrArray *survey_list(struct survey *survey, const char *path, ...) G_GNUC_PRINTF(2, 3);

/* The netdev that has `address`, which is given without a prefix length; or NULL. */
const struct netdev *survey_holder(const struct survey *survey, const char *address);

const char *survey_port_state(const struct port *port);

#endif
