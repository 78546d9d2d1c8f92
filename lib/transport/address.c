/* SPDX-License-Identifier: BSD-3-Clause */

/* Addresses: "rdma://host:port[@source]", "tcp://host:port[@source]" and "shm://name". */
#include "transport/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <net/if.h>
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

static int bad_source(const struct address *address, const char *problem)
{
	return fail(-EINVAL,
		    "address \"%s\" has a source that %s; after the @ write an IP address or a "
		    "device of this host",
		    address->text, problem);
}

/* The family of an IP address, which this writes to `ip`; or 0 if the text is none. */
static sa_family_t parse_ip(const char *text, uint8_t ip[sizeof(struct in6_addr)])
{
	if (inet_pton(AF_INET, text, ip) == 1)
		return AF_INET;
	return inet_pton(AF_INET6, text, ip) == 1 ? AF_INET6 : 0;
}

static int parse_source_device(struct address *address, char *text, bool may_be_rdma)
{
	const char *name = strsep(&text, "/");
	size_t length = strlen(name);

	if (length == 0 || strpbrk(name, ":@%[]"))
		return bad_source(address, "is neither an IP address nor a device's name");
	if (length >= (may_be_rdma ? DEVICE_NAME_BYTES : IF_NAMESIZE))
		return bad_source(address, "is too long for a device's name");
	memcpy(address->source.device, name, length + 1);
	if (!text)
		return 0;
	if (!may_be_rdma)
		return bad_source(address, "has a /PORT, which only an RDMA device can");

	char *after;
	unsigned long port = strtoul(text, &after, 10);

	if (!isdigit((unsigned char)*text) || *after || port == 0 || port > UINT8_MAX)
		return bad_source(address, "has a device's port that is not from 1 to 255");
	address->source.device_port = (uint8_t)port;
	return 0;
}

static int parse_source_ip(struct address *address, char *text)
{
	static const uint8_t wildcard[sizeof(struct in6_addr)];
	struct address_source *source = &address->source;
	uint8_t host[sizeof(struct in6_addr)];
	sa_family_t host_family = parse_ip(address->host, host);
	char *last = text + strlen(text) - 1;

	if (*text == '[' && *last == ']') {
		text++;
		*last = '\0';
	}
	source->family = parse_ip(strsep(&text, "%"), source->ip);
	if (!source->family)
		return bad_source(address, "is no valid IP address, or has a port or a prefix");
	if (memcmp(source->ip, wildcard, sizeof(wildcard)) == 0)
		return bad_source(address, "is the wildcard address");
	if (host_family && host_family != source->family)
		return bad_source(address, "is not of its host's IP version");
	return text ? parse_source_device(address, text, false) : 0;
}

/* A host's name cannot be a source, so whatever does not look like an IP address is a device. */
static int parse_source(struct address *address, char *text)
{
	if (*text == '\0')
		return bad_source(address, "is empty");
	if (strchr(text, ':') || strspn(text, "0123456789.") == strcspn(text, "%/"))
		return parse_source_ip(address, text);
	return parse_source_device(address, text, strcmp(address->transport->scheme, "rdma") == 0);
}

static int parse_ends(struct address *address, const char *text)
{
	char copy[GYRE_ADDRESS_MAX];
	char *source = memcpy(copy, text, strlen(text) + 1);
	int error = parse_host_and_port(address, strsep(&source, "@"));

	return error || !source ? error : parse_source(address, source);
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
	return address->transport->has_ports ? parse_ends(address, separator + 3)
					     : parse_name(address, separator + 3);
}

bool address_is_any(const struct address *address)
{
	return address->transport->has_ports && strcmp(address->host, "*") == 0;
}

/* Returns `address`, or else the IPv4 address that is mapped into it, which this writes to `v4`. */
static const struct sockaddr *unmap(const struct sockaddr *address, struct sockaddr_in *v4)
{
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;

	if (address->sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr))
		return address;
	*v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = v6->sin6_port };
	memcpy(&v4->sin_addr, v6->sin6_addr.s6_addr + 12, sizeof(v4->sin_addr));
	return (const struct sockaddr *)v4;
}

void address_format(char *text, const char *scheme, const struct sockaddr *address)
{
	struct sockaddr_in v4;
	const struct sockaddr *plain = unmap(address, &v4);
	bool v6 = plain->sa_family == AF_INET6;
	char host[INET6_ADDRSTRLEN + 16] = "?";
	char port[8] = "0";

	getnameinfo(plain, address_length(plain), host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(text, GYRE_ADDRESS_MAX, "%s%s%s%s%s:%s", scheme ? scheme : "", scheme ? "://" : "",
		 v6 ? "[" : "", host, v6 ? "]" : "", port);
}

void address_note_bound(struct address *address, const struct sockaddr *bound)
{
	const char *scheme = address->transport->scheme;

	/* IPv4 and IPv6 keep the port at the same offset. */
	address->port = ntohs(((const struct sockaddr_in *)bound)->sin_port);
	if (address_is_any(address))
		snprintf(address->text, sizeof(address->text), "%s://*:%u", scheme, address->port);
	else
		address_format(address->text, scheme, bound);
}
