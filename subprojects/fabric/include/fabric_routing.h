/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The rule behind shared-subnet, for a paste and for a live host alike.
 *
 * When two ports of one host are in one IP subnet, Linux by default answers ARP for both addresses
 * on both ports, and routes the whole subnet through one. RDMA then reaches a port that does not
 * have the address. It takes two settings to keep the ports apart: arp_ignore, and source rules.
 */
#ifndef FABRIC_ROUTING_H
#define FABRIC_ROUTING_H

#include <glib.h>

#define FABRIC_NOT_KNOWN (-1)

/* One port's netdev in the subnet. Each number may be FABRIC_NOT_KNOWN. */
struct fabric_sharer {
	const char *netdev;
	const char *address; /* without a prefix length */
	const char *subnet;  /* as "192.0.2.0/24" */
	int arp_ignore;      /* the larger of the netdev's setting and that of "all" */
	int arp_filter;      /* likewise the larger of the two */
	int source_rule;     /* 1 if what comes from the address leaves by this netdev; else 0 */
};

/*
 * Judges two or more netdevs of one host, each on another RDMA port, that share a subnet. Returns
 * NULL if nothing that is known is wrong. Otherwise returns a sentence on the fault, and appends
 * the commands that mend it to `commands`. The caller frees all of these with g_free().
 */
char *fabric_judge_sharing(const struct fabric_sharer *sharers, unsigned count,
			   GPtrArray *commands);

#endif
