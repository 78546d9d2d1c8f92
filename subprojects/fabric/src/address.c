/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads IP addresses, whole or with parts blanked out, and works out their subnets. */
#include <arpa/inet.h>
#include <string.h>

#include "reader.h"

struct parsed {
	int family;
	uint8_t bytes[16];
	unsigned hidden; /* a bit for each masked byte of an IPv4 address */
	bool opaque;     /* masked past any use */
};

static bool parse_masked(const char *text, struct parsed *address)
{
#define OCTET "([\\w*#?]+|<\\w+>)"
	static struct pattern dotted = { .source = "^" OCTET "\\." OCTET "\\." OCTET "\\." OCTET
						   "$" };
	static struct pattern blanked = { .source = "(?i)xx|\\*|^<.+>$|^\\[.+\\]$|redacted" };
	static struct pattern two_in_one = { .source = "^(?:<\\w+>|[xX*]{3,})(?:\\.\\d+){2}$" };
	g_autofree char *whole =
		g_strconcat(text_match(&two_in_one, text, NULL) ? "xx." : "", text, NULL);
	struct fields fields;

	if (!text_match(&dotted, whole, &fields)) {
		address->opaque = true;
		return text_match(&blanked, text, NULL);
	}
	address->family = AF_INET;
	for (unsigned i = 0; i < 4; i++) {
		const char *octet = fields.at[i];

		if (octet[strspn(octet, G_CSET_DIGITS)])
			address->hidden |= 1U << i;
		else if (strlen(octet) > 3 || text_number(octet) > UINT8_MAX)
			return false;
		else
			address->bytes[i] = (uint8_t)text_number(octet);
	}
	return true;
}

static bool parse(const char *text, struct parsed *address)
{
	address->family = strchr(text, ':') ? AF_INET6 : AF_INET;
	return inet_pton(address->family, text, address->bytes) == 1 || parse_masked(text, address);
}

/* Whoever blanks out addresses may hit netmasks too. All bits before a set one are set. */
static unsigned mask_length(const struct parsed *mask)
{
	for (unsigned i = 4; i-- > 0 && !(mask->hidden & 1U << i);)
		if (mask->bytes[i])
			return 8 * i + (unsigned)__builtin_popcount(mask->bytes[i]);
	return 0;
}

static unsigned prefix_length(const char *text, int family)
{
	struct parsed mask = { 0 };

	if (strchr(text, '.'))
		return parse(text, &mask) ? mask_length(&mask) : 0;
	if (g_str_has_prefix(text, "0x"))
		return (unsigned)__builtin_popcount(text_number(text));
	return text_number(text) <= (family == AF_INET ? 32 : 128) ? text_number(text) : 0;
}

static const char *format(struct fabric *fabric, const struct parsed *address)
{
	char text[INET6_ADDRSTRLEN];

	return arena_copy(&fabric->arena,
			  inet_ntop(address->family, address->bytes, text, sizeof(text)));
}

/* Masked bytes are taken to be alike everywhere, but the subnet's last byte has to be legible. */
static const char *subnet_of(struct fabric *fabric, struct parsed network, unsigned prefix)
{
	if (network.opaque || !prefix || network.hidden & 1U << (prefix - 1) / 8)
		return NULL;
	for (unsigned bit = prefix; bit < 8 * sizeof(network.bytes); bit++)
		network.bytes[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
	if (network.family == AF_INET6)
		return arena_format(&fabric->arena, "%s/%u", format(fabric, &network), prefix);

	char octets[4][4];

	for (unsigned i = 0; i < 4; i++) {
		if (network.hidden & 1U << i && 8 * i < prefix)
			g_strlcpy(octets[i], "xx", sizeof(octets[i]));
		else
			snprintf(octets[i], sizeof(octets[i]), "%u", network.bytes[i]);
	}
	return arena_format(&fabric->arena, "%s.%s.%s.%s/%u", octets[0], octets[1], octets[2],
			    octets[3], prefix);
}

/* Whoever masks a link-local address often leaves its start, or its shape: one group and "::". */
static bool is_local(const char *text)
{
	static struct pattern link_local = {
		.source = "(?i)^(?:fe[89abx*][\\w*]:|fe80|[fx*#?][x*#?]+(?:::|(?::0000){3}:))"
	};

	return text_match(&link_local, text, NULL) || g_str_has_prefix(text, "127.") ||
	       !strcmp(text, "::1");
}

const char *address_of_gid(struct fabric *fabric, const char *gid)
{
	struct parsed parsed = { .family = AF_INET6 };
	struct in6_addr bytes;

	if (is_local(gid) || inet_pton(AF_INET6, gid, &bytes) != 1 ||
	    !(bytes.s6_addr32[2] | bytes.s6_addr32[3]))
		return NULL;
	if (IN6_IS_ADDR_V4MAPPED(&bytes)) {
		parsed.family = AF_INET;
		memcpy(parsed.bytes, &bytes.s6_addr32[3], sizeof(bytes.s6_addr32[3]));
	} else {
		memcpy(parsed.bytes, &bytes, sizeof(bytes));
	}
	return format(fabric, &parsed);
}

static void keep_current(GPtrArray *addresses)
{
	struct address *address;
	guint kept = 0;

	list_for_each(address, addresses)
		if (address->listing == address->netdev->listing)
			addresses->pdata[kept++] = address;
	g_ptr_array_set_size(addresses, (gint)kept);
}

void addresses_drop_stale(struct fabric *fabric)
{
	struct netdev *netdev;

	keep_current(fabric->addresses);
	list_for_each(netdev, fabric->netdevs)
		keep_current(netdev->addresses);
}

bool address_add(struct fabric *fabric, struct netdev *netdev, const char *text, const char *prefix)
{
	struct parsed parsed = { 0 };

	if (is_local(text))
		return true;
	if (!parse(text, &parsed))
		return false;

	bool masked = parsed.hidden || parsed.opaque;
	const char *name = masked ? arena_copy(&fabric->arena, text) : format(fabric, &parsed);
	void **cell = table_cell(fabric->index, "address %p %s", (void *)netdev, name);
	struct address *address = *cell;

	if (!address) {
		address = *cell = arena_alloc(&fabric->arena, sizeof(*address));
		*address = (struct address){ .netdev = netdev, .text = name, .masked = masked };
		g_ptr_array_add(netdev->addresses, address);
		g_ptr_array_add(fabric->addresses, address);
	}
	address->listing = netdev->listing;
	if (*prefix) {
		address->prefix = prefix_length(prefix, parsed.family);
		address->subnet = subnet_of(fabric, parsed, address->prefix);
	}
	return true;
}
