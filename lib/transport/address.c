/* SPDX-License-Identifier: BSD-3-Clause */

/* Addresses: "rdma://host:port", "tcp://host:port" and "shm://name". */
#include "transport/address.h"

#include <ctype.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#include "transport/transport.h"

#define NAME_MAX_BYTES 80U

static int malformed(const struct address *address, const char *problem)
{
	return fail(-EINVAL,
		    "address \"%s\" %s; write rdma://HOST:PORT, tcp://HOST:PORT or shm://NAME",
		    address->text, problem);
}

static int parse_name(struct address *address, const char *name)
{
	size_t length = strlen(name);

	if (length == 0)
		return malformed(address, "has no name");
	if (length > NAME_MAX_BYTES)
		return malformed(address, "has a name of more than 80 bytes");
	memcpy(address->host, name, length + 1);
	return 0;
}

static int parse_host_and_port(struct address *address, const char *host)
{
	bool bracketed = host[0] == '[';
	const char *end = bracketed ? strchr(++host, ']') : strrchr(host, ':');
	char *after;

	if (!end || end[bracketed] != ':')
		return malformed(address, "has no port");

	const char *digits = end + bracketed + 1;
	size_t length = (size_t)(end - host);
	unsigned long port = strtoul(digits, &after, 10);

	if (length == 0 || length >= sizeof(address->host))
		return malformed(address, length ? "has too long a host" : "has no host");
	if (!bracketed && memchr(host, ':', length))
		return malformed(address, "needs [brackets] round its IPv6 host");
	if (!isdigit((unsigned char)*digits) || *after || port > UINT16_MAX)
		return malformed(address, "has a port that is not from 0 to 65535");
	memcpy(address->host, host, length);
	address->port = (uint16_t)port;
	return 0;
}

int address_parse(struct address *address, const char *text, size_t length)
{
	*address = (struct address){ 0 };
	if (length >= sizeof(address->text))
		return fail(-EINVAL, "an address has %zu bytes; the most is %u", length,
			    GYRE_ADDRESS_MAX - 1);
	memcpy(address->text, text, length);

	const char *separator = strstr(address->text, "://");

	if (strpbrk(address->text, ", \t\r\n"))
		return malformed(address, "has a space or a comma in it");
	if (separator)
		address->transport =
			transport_find(address->text, (size_t)(separator - address->text));
	if (!separator || !address->transport)
		return malformed(address, "names no transport that Gyre has");
	return address->transport->has_ports ? parse_host_and_port(address, separator + 3)
					     : parse_name(address, separator + 3);
}

void address_format(char *text, const char *scheme, const struct sockaddr *address)
{
	bool v6 = address->sa_family == AF_INET6;
	char host[INET6_ADDRSTRLEN + 16] = "?";
	char port[8] = "0";

	getnameinfo(address, v6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in), host,
		    sizeof(host), port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(text, GYRE_ADDRESS_MAX, "%s%s%s%s%s:%s", scheme ? scheme : "", scheme ? "://" : "",
		 v6 ? "[" : "", host, v6 ? "]" : "", port);
}
