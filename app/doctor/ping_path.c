/* SPDX-License-Identifier: BSD-3-Clause */

/* The steps of ping that need no runtime: from an address to this host's way there. */
#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "host_port.h"
#include "latch.h"
#include "ping.h"
#include "survey.h"
#include "units.h"

static const char *const schemes[] = {
	[TRANSPORT_RDMA] = "rdma://",
	[TRANSPORT_TCP] = "tcp://",
	[TRANSPORT_SHM] = "shm://",
};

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
	for (enum transport i = 0; i < G_N_ELEMENTS(schemes); i++) {
		if (!g_str_has_prefix(address, schemes[i]) || strlen(address) >= GYRE_ADDRESS_MAX)
			continue;
		*target = (struct target){ .address = address, .transport = i };
		if (i != TRANSPORT_SHM && !split_host(target, address + strlen(schemes[i])))
			break;
		if (strcmp(target->host, "*") != 0)
			return true;
		warnx("only a server can listen on the host *; give its name or IP address");
		return false;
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
static int find_source(const struct target *target, char source[NI_MAXHOST])
{
	const struct addrinfo hints = { .ai_socktype = SOCK_DGRAM, .ai_flags = AI_NUMERICHOST };
	struct sockaddr_storage local;
	socklen_t length = sizeof(local);
	struct addrinfo *peer;

	if (getaddrinfo(target->host, label_printf("%u", target->port).text, &hints, &peer))
		return EINVAL;

	int fd = socket(peer->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), error = 0;

	if (fd < 0 || connect(fd, peer->ai_addr, peer->ai_addrlen) < 0 ||
	    getsockname(fd, (struct sockaddr *)&local, &length) < 0)
		error = errno;
	else
		print_numeric((struct sockaddr *)&local, length, source);
	if (fd >= 0)
		close(fd);
	freeaddrinfo(peer);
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

bool ping_route(struct target *target)
{
	char source[NI_MAXHOST] = "";

	if (target->transport == TRANSPORT_SHM)
		return ping_step_passed("route", "within this host");
	/* The routes have no say, and the next step fails with the cause if the source is unfit. */
	if (target->source)
		return ping_step_passed("route", "from %s, as the address says", target->source);

	int error = find_source(target, source);

	if (error)
		return ping_step_failed(
			"route",
			"the netdev in that subnet is down, or has no address: run gyre-doctor\n"
			"a route is missing: see ip route",
			"%s", strerror(error));

	gint64 began = g_get_monotonic_time();
	struct survey *survey =
		target->transport == TRANSPORT_RDMA ? survey_take() : survey_take_netdevs();
	const struct netdev *netdev = survey_holder(survey, source);
	bool passed;

	target->deadline += g_get_monotonic_time() - began;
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

/* getaddrinfo() cannot be interrupted, so it runs on a thread, which may outlive its caller. */
struct query {
	char host[GYRE_ADDRESS_MAX];
	struct latch answered; /* the thread opens it once it has set the rest */
	int status;
	struct addrinfo *peers;
};

static void *run_query(void *arg)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct query *query = arg;

	query->status = getaddrinfo(query->host, NULL, &hints, &query->peers);
	latch_open(&query->answered);
	return NULL;
}

/* Returns the answered query, for the caller to free; or NULL if no answer has come in time. */
static struct query *look_up(const char *host, uint64_t limit_ns)
{
	static GSList *abandoned; /* queries whose threads may still write to them */
	struct query *query = g_new0(struct query, 1);
	pthread_t thread;

	g_strlcpy(query->host, host, sizeof(query->host));
	latch_init(&query->answered);
	errno = pthread_create(&thread, NULL, run_query, query);
	if (errno)
		err(STATUS_UNUSABLE, "cannot start a thread");
	if (latch_opens_within(&query->answered, limit_ns)) {
		pthread_join(thread, NULL);
		return query;
	}
	pthread_detach(thread);
	abandoned = g_slist_prepend(abandoned, query);
	return NULL;
}

/* A source that is an IP address reaches only peers of its own IP version. */
static bool suits_source(const struct target *target, int family)
{
	const char *source = target->source ?: "";
	size_t digits = strspn(source, "0123456789.");

	if (strchr(source, ':'))
		return family == AF_INET6;
	return family == AF_INET || digits == 0 || digits != strcspn(source, "%");
}

static GStrv list_addresses(const struct target *target, const struct addrinfo *peer)
{
	GPtrArray *addresses = g_ptr_array_new();
	g_autoptr(GString) hosts = g_string_new(NULL);

	for (char host[NI_MAXHOST]; peer; peer = peer->ai_next) {
		bool v6 = peer->ai_family == AF_INET6;

		print_numeric(peer->ai_addr, peer->ai_addrlen, host);

		g_autofree char *address =
			g_strdup_printf("%s%s%s%s:%u%s%s", schemes[target->transport],
					v6 ? "[" : "", host, v6 ? "]" : "", target->port,
					target->source ? "@" : "", target->source ?: "");

		if (g_ptr_array_find_with_equal_func(addresses, address, g_str_equal, NULL) ||
		    !suits_source(target, peer->ai_family))
			continue;
		g_string_append_printf(hosts, "%s%s", hosts->len ? ", " : "", host);
		g_ptr_array_add(addresses, g_steal_pointer(&address));
	}
	if (addresses->len == 0) {
		g_ptr_array_free(addresses, true);
		ping_step_failed(
			"resolve", "the source is of the other IP version: try without the @",
			"%s has no address that %s can reach", target->host, target->source);
		return NULL;
	}
	ping_step_passed("resolve", "%s", hosts->str);
	g_ptr_array_add(addresses, NULL);
	return (GStrv)g_ptr_array_free(addresses, false);
}

GStrv ping_resolve(const struct target *target)
{
	if (target->transport == TRANSPORT_SHM) {
		ping_step_passed("resolve", "shared memory has no host to look up");
		return g_strdupv((char *[]){ (char *)target->address, NULL });
	}

	uint64_t limit = ping_time_left(target);
	g_autofree struct query *query = look_up(target->host, limit);

	if (!query) {
		ping_step_failed(
			"resolve", "the name server is slow, or out of reach: try the IP address",
			"%s: no answer in %.0f ms", target->host, (double)limit / GYRE_MSEC);
		return NULL;
	}
	if (query->status) {
		ping_step_failed("resolve",
				 "the name is misspelt, or in neither DNS nor /etc/hosts\n"
				 "the name server is out of reach: try the IP address",
				 "%s: %s", target->host, gai_strerror(query->status));
		return NULL;
	}

	GStrv addresses = list_addresses(target, query->peers);

	freeaddrinfo(query->peers);
	return addresses;
}
