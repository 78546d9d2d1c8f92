/* SPDX-License-Identifier: BSD-3-Clause */

/* Derives what no single tool shows. */
#ifndef FABRIC_JOIN_H
#define FABRIC_JOIN_H

#include "model.h"

/* Ties each netdev to the port under it, through bonds, VLANs and partitions. */
void join_netdevs(struct fabric *fabric);

/* Finds the parts of the fabric that no cable joins. */
void join_islands(struct fabric *fabric);

#endif
