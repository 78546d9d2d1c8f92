/* SPDX-License-Identifier: BSD-3-Clause */

/* The likely causes of a channel that does not come up, for gyre-doctor ping. */
#include <errno.h>
#include <string.h>

#include "ping.h"

/*
 * NULL unless one end has turned the other down. A wrong key, the server's `admit` and its on_open
 * can all give -EACCES, so only the words of the cause tell them apart.
 */
static const char *refusal_causes(const struct link_failure *failure)
{
	const char *cause = failure->cause;

	if (strstr(cause, "its application turned the session down"))
		return "the server's on_open wants another greeting: see --greeting\n"
		       "it turns this client down for a reason of its own: see its log";
	if (strstr(cause, "does not admit"))
		return "the server's admit function does not allow this host's address";
	if (strstr(cause, "is for one user"))
		return "the server runs as another user: run ping as that user";
	if (failure->error == -EACCES && strstr(cause, "the server has none"))
		return "the server has no key: give it one, or leave out --key-file and "
		       "--certificate";
	if (failure->error == -EACCES && strstr(cause, "a key") && strstr(cause, "a certificate"))
		return "the server wants other credentials: see --key-file and --certificate";
	if (failure->error == -EACCES && strstr(cause, "certificate"))
		return "a certificate is not the authority's, or not valid now: see openssl "
		       "verify\n"
		       "the server's certificate is for another name: see --server-name";
	if (failure->error == -EACCES && strstr(cause, "key"))
		return "one side has no key, or the keys differ: see --key-file and --identity";
	if (failure->error == -EPROTONOSUPPORT)
		return "the two ends run releases of Gyre that do not fit: upgrade the older";
	if (strstr(cause, "the server refused") && failure->error != -EBADMSG)
		return "the server is at one of its limits, or is stopping: see its log";
	return NULL;
}

static const char *connect_causes(const struct target *target, const struct link_failure *failure)
{
	enum transport transport = target->transport;

	if (transport == TRANSPORT_SHM)
		return "no server has this name\nthe server runs as another user, or in another "
		       "network namespace";
	if (failure->error == -ENOMEM)
		return "the limit on locked memory: run gyre-doctor";
	if (failure->error == -ECONNREFUSED)
		return "the server is not running\n"
		       "it listens on another address, port or transport\n"
		       "a firewall rejects the port";
	if (target->source)
		return "the source is absent or down: run gyre-doctor\n"
		       "the source's port does not lead to the server: try without the @\n"
		       "ports in one subnet answer ARP for each other: see "
		       "net.ipv4.conf.all.arp_ignore";
	if (transport == TRANSPORT_TCP)
		return "the host is down, or the address is wrong\na firewall drops the port";
	return "the host is down, or has no RDMA device on this address\n"
	       "the two ports are on different fabrics: run gyre-doctor fabric\n"
	       "on RoCE, a firewall drops UDP port 4791\n"
	       "the server is stopped";
}

/* The handshake takes a full-size frame each way. */
static const char *handshake_causes(const struct target *target, const struct link_failure *failure)
{
	if (failure->error == -EBADMSG)
		return "a cable, an adapter or a switch damages data: see ethtool -S on both "
		       "hosts\n"
		       "something other than Gyre listens there";
	if (failure->error == -EMFILE || failure->error == -ENFILE)
		return "the limit on descriptors: see ulimit -n";
	if (failure->error != -ETIMEDOUT && target->transport != TRANSPORT_RDMA)
		return "the server refuses this client: see its log\n"
		       "something other than Gyre, or another version of it, listens there";
	/* Over TCP the cause names the MTU only once the server has accepted the connection. */
	if (target->transport == TRANSPORT_TCP && !strstr(failure->cause, "MTU"))
		return "the server is stopped, or a handler holds its reactor: run gyre-top there\n"
		       "something other than Gyre listens there: see ss -ltnp on that host";
	if (target->transport == TRANSPORT_SHM)
		return "the server is stopped, or a handler holds its reactor: run gyre-top there";
	return "the server is stopped, or a handler holds its reactor: run gyre-top there\n"
	       "the hosts, or a switch between them, differ in MTU: run gyre-doctor fabric\n"
	       "the server refuses this client, or is not Gyre: see its log";
}

const char *ping_link_causes(const struct target *target, const struct link_failure *failure)
{
	const char *causes = refusal_causes(failure);

	if (causes)
		return causes;
	return failure->connected ? handshake_causes(target, failure)
				  : connect_causes(target, failure);
}
