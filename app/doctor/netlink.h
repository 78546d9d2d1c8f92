/* SPDX-License-Identifier: BSD-3-Clause */

/* Putting one question to the kernel's routing netlink. */
#ifndef DOCTOR_NETLINK_H
#define DOCTOR_NETLINK_H

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

/* Room for a request, and then for its reply. It starts as zeros. */
struct netlink_buffer {
	_Alignas(struct nlmsghdr) char bytes[8192];
};

/* Sends the request in `buffer`, and gives the reply to `take`. Returns 0 or a negative errno. */
int netlink_ask(struct netlink_buffer *buffer, mnl_cb_t take, void *arg);

#endif
