/* SPDX-License-Identifier: BSD-3-Clause */

/* The checks, and the means by which they word findings and notes. */
#ifndef FABRIC_FINDINGS_H
#define FABRIC_FINDINGS_H

#include "model.h"

/* A sentence names this many things, and counts the rest. */
#define NAMED_MAX 16

void check_hosts(struct fabric *fabric);
void check_ports(struct fabric *fabric);
void check_managers(struct fabric *fabric);
void check_readings(struct fabric *fabric);
void check_sharing(struct fabric *fabric);
void check_speeds(struct fabric *fabric);
void check_splits(struct fabric *fabric);
void check_addresses(struct fabric *fabric);

/* Tells of the ports and netdevs whose state changes in the input. */
void note_changes(struct fabric *fabric);
/* Says what the input held, and includes note_gaps(). */
void note_coverage(struct fabric *fabric);
/* Says which checks the input was too thin for. */
void note_gaps(struct fabric *fabric);

/* Whether the host says that it has no RDMA port, and nothing shows one. */
bool host_is_portless(const struct host *host);
/* Whether it is an adapter's port that is not known to be down. */
bool port_in_service(const struct port *port);
bool port_was_active(const struct port *port);
/* no-address, for a port whose netdev is not known. */
void report_no_gid(struct fabric *fabric, struct port *port);

/* Lists of addresses, one for each subnet, with one address for each netdev that is checked. */
GPtrArray *subnets_of(struct fabric *fabric);

struct finding *finding_new(struct fabric *fabric, const char *code, const char *problem, ...)
	G_GNUC_PRINTF(3, 4);
void finding_repair(struct fabric *fabric, struct finding *finding, const char *repair, ...)
	G_GNUC_PRINTF(3, 4);
void finding_add_host(struct fabric *fabric, struct finding *finding, struct host *host);
/* Adds the port's host, and marks the port as faulty. */
void finding_blame(struct fabric *fabric, struct finding *finding, struct port *port);

typedef const char *describe_fn(struct fabric *fabric, const void *item);

describe_fn describe_text;
describe_fn describe_host;
describe_fn describe_node;    /* store1 mlx5_0 */
describe_fn describe_port;    /* store1 mlx5_0 port 1 (ib0) */
describe_fn describe_cabled;  /* store1 mlx5_0 port 1 (ib0) on leaf1 port 6 */
describe_fn describe_netdev;  /* store1 ib0 (mlx5_0 port 1, on leaf1 port 6) */
describe_fn describe_holder;  /* the netdev of an address */
describe_fn describe_quality; /* of a link: 4X EDR */

/* "a, b and c" */
const char *enumerate(struct fabric *fabric, const GPtrArray *items, describe_fn *describe);
/* "a, then b, then c" */
const char *sequence(struct fabric *fabric, const GPtrArray *items, describe_fn *describe);
/* "a; b; c", for items that are lists themselves */
const char *contrast(struct fabric *fabric, const GPtrArray *items, describe_fn *describe);

void note(struct fabric *fabric, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* "LEAD: a, b and c.", unless there are no items. */
void note_items(struct fabric *fabric, const char *lead, const GPtrArray *items,
		describe_fn *describe);
void note_list(struct fabric *fabric, const char *lead, const GPtrArray *texts);

#endif
