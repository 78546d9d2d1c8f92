/* SPDX-License-Identifier: BSD-3-Clause */

/* Putting one question to the kernel's routing netlink. */
#include "netlink.h"

#include <errno.h>

int netlink_ask(struct netlink_buffer *buffer, mnl_cb_t take, void *arg)
{
	struct mnl_socket *socket = mnl_socket_open(NETLINK_ROUTE);
	struct nlmsghdr *request = (struct nlmsghdr *)buffer->bytes;

	if (!socket)
		return -errno;
	request->nlmsg_flags = NLM_F_REQUEST;

	ssize_t result = mnl_socket_sendto(socket, request, request->nlmsg_len);

	if (result >= 0)
		result = mnl_socket_recvfrom(socket, buffer->bytes, sizeof(buffer->bytes));
	if (result >= 0)
		result = mnl_cb_run(buffer->bytes, (size_t)result, 0, 0, take, arg);

	int error = result < 0 ? -errno : 0;

	mnl_socket_close(socket);
	return error;
}
