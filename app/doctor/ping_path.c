/* SPDX-License-Identifier: BSD-3-Clause */

/* The steps of ping that need no runtime: from an address to this host's way there. */
#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "host_port.h"
#include "ping.h"
#include "survey.h"
#include "units.h"

static bool split_host(struct target *target, const char *rest)
{
	size_t length = strcspn(rest, "@");
	g_autofree char *host_and_port = g_strndup(rest, length);

	target->source = rest[length] ? rest + length + 1 : NULL;
	return host_port_split(host_and_port, target->host, sizeof(target->host), &target->port) &&
	       *target->host && target->port != 0;
}

bool ping_path_parse(struct target *target, const char *address)
{
	static const char *const schemes[] = {
		[TRANSPORT_RDMA] = "rdma://",
		[TRANSPORT_TCP] = "tcp://",
		[TRANSPORT_SHM] = "shm://",
	};

	for (enum transport i = 0; i < G_N_ELEMENTS(schemes); i++) {
		if (!g_str_has_prefix(address, schemes[i]) || strlen(address) >= GYRE_ADDRESS_MAX)
			continue;
		*target = (struct target){ .address = address, .transport = i };
		if (i == TRANSPORT_SHM || split_host(target, address + strlen(schemes[i])))
			return true;
	}

	g_autofree char *printable = g_strescape(address, NULL);

	warnx("\"%s\" is none of rdma://HOST:PORT, tcp://HOST:PORT and shm://NAME", printable);
	return false;
}

static void print_numeric(const struct sockaddr *address, socklen_t length, char text[NI_MAXHOST])
{
	if (getnameinfo(address, length, text, NI_MAXHOST, NULL, 0, NI_NUMERICHOST))
		g_strlcpy(text, "?", NI_MAXHOST);
}

/* Connecting a datagram socket only asks the kernel for the route. Returns an errno. */
static int find_source(const struct addrinfo *peer, char source[NI_MAXHOST])
{
	struct sockaddr_storage local;
	socklen_t length = sizeof(local);
	int fd = socket(peer->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), error = 0;

	if (fd < 0)
		return errno;
	if (connect(fd, peer->ai_addr, peer->ai_addrlen) < 0 ||
	    getsockname(fd, (struct sockaddr *)&local, &length) < 0)
		error = errno;
	else
		print_numeric((struct sockaddr *)&local, length, source);
	close(fd);
	return error;
}

static bool route_over_rdma(const struct survey *survey, const struct netdev *netdev,
			    const char *source)
{
	const struct port *port, *carrier = NULL;

	if (!survey->ports->len)
		return ping_step_failed(
			"route", "its driver is not loaded, or there is none: run gyre-doctor",
			"this host has no RDMA device");
	list_for_each(port, survey->ports)
		if (g_ptr_array_find(port->netdevs, netdev, NULL) &&
		    (!carrier || port->state == IBV_PORT_ACTIVE))
			carrier = port;
	if (!carrier)
		return ping_step_failed(
			"route",
			"this is the server's address on another network\n"
			"no RDMA port of this host is in the server's subnet: run gyre-doctor",
			"it leaves from %s on %s, which has no RDMA device", source, netdev->name);
	if (carrier->state != IBV_PORT_ACTIVE)
		return ping_step_failed("route", "the cable, or no subnet manager: run gyre-doctor",
					"%s port %u is %s", carrier->device, carrier->number,
					survey_port_state(carrier));
	return ping_step_passed("route", "from %s on %s, over %s port %u with MTU %u", source,
				netdev->name, carrier->device, carrier->number, carrier->mtu);
}

static bool route(const struct target *target, const struct addrinfo *peers)
{
	char source[NI_MAXHOST] = "";
	int error = ENETUNREACH;

	/* The routes have no say, and the next step fails with the cause if the source is unfit. */
	if (target->source)
		return ping_step_passed("route", "from %s, as the address says", target->source);
	for (; peers && error; peers = peers->ai_next)
		error = find_source(peers, source);
	if (error)
		return ping_step_failed(
			"route",
			"the netdev in that subnet is down, or has no address: run gyre-doctor\n"
			"a route is missing: see ip route",
			"%s", strerror(error));

	struct survey *survey = survey_take();
	const struct netdev *netdev = survey_holder(survey, source);
	bool passed;

	if (!netdev)
		passed = ping_step_passed("route", "from %s", source);
	else if (target->transport == TRANSPORT_RDMA)
		passed = route_over_rdma(survey, netdev, source);
	else
		passed = ping_step_passed("route", "from %s on %s, with MTU %u", source,
					  netdev->name, netdev->mtu);
	survey_free(survey);
	return passed;
}

bool ping_path(const struct target *target)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	struct addrinfo *peers;
	char text[NI_MAXHOST];

	if (target->transport == TRANSPORT_SHM)
		return ping_step_passed("resolve", "shared memory has no host to look up") &&
		       ping_step_passed("route", "within this host");

	int error =
		getaddrinfo(target->host, label_printf("%u", target->port).text, &hints, &peers);

	if (error)
		return ping_step_failed("resolve",
					"the name is misspelt, or in neither DNS nor /etc/hosts\n"
					"the name server is out of reach: try the IP address",
					"%s: %s", target->host, gai_strerror(error));
	print_numeric(peers->ai_addr, peers->ai_addrlen, text);
	ping_step_passed("resolve", "%s%s", text, peers->ai_next ? ", and others" : "");

	bool passed = route(target, peers);

	freeaddrinfo(peers);
	return passed;
}
