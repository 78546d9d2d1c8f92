/* SPDX-License-Identifier: BSD-3-Clause */

/* The netdevs of this process's network namespace, for a survey. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "survey_parts.h"

struct netdev *survey_find_netdev(const struct survey *survey, const char *name)
{
	struct netdev *netdev;

	list_for_each(netdev, survey->netdevs)
		if (!strcmp(netdev->name, name))
			return netdev;
	return NULL;
}

static const char *hardware_address(struct survey *survey, const struct ifaddrs *entry)
{
	const struct sockaddr_ll *link = (const struct sockaddr_ll *)entry->ifa_addr;
	g_autoptr(GString) text = g_string_new(NULL);

	if (!link || link->sll_family != AF_PACKET)
		return "";

	/* getifaddrs() makes room for addresses that are longer than sll_addr. */
	const uint8_t *bytes = (const uint8_t *)link + offsetof(struct sockaddr_ll, sll_addr);

	for (unsigned i = 0; i < link->sll_halen; i++)
		g_string_append_printf(text, "%s%02x", i ? ":" : "", bytes[i]);
	return survey_format(survey, "%s", text->str);
}

static unsigned ask_mtu(const char *name)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };

	if (fd < 0)
		return 0;
	g_strlcpy(request.ifr_name, name, sizeof(request.ifr_name));
	ioctl(fd, SIOCGIFMTU, &request);
	close(fd);
	return (unsigned)request.ifr_mtu;
}

/*
 * sysfs shows the netdevs of the namespace that mounted it. A container that was given the host's
 * /sys finds the host's eth0 there, under the name of its own.
 */
static bool is_another_in_sysfs(struct survey *survey, const struct netdev *netdev,
				const char *hardware)
{
	const char *index = survey_read(survey, SYSFS_NET "/%s/ifindex", netdev->name);

	return *index &&
	       (survey_number(index) != netdev->index || strcmp(hardware, netdev->hardware) != 0);
}

/* An address may come under a label, "eth0:1". A netdev's first entry has its hardware address. */
static struct netdev *get_netdev(struct survey *survey, const struct ifaddrs *entry)
{
	const char *name =
		survey_format(survey, "%.*s", (int)strcspn(entry->ifa_name, ":"), entry->ifa_name);
	struct netdev *netdev = survey_find_netdev(survey, name);

	if (netdev)
		return netdev;
	netdev = survey_new_block(survey, sizeof(*netdev));
	*netdev = (struct netdev){
		.name = name,
		.index = if_nametoindex(name),
		.flags = entry->ifa_flags,
		.mtu = ask_mtu(name),
		.hardware = hardware_address(survey, entry),
		.addresses = survey_new_list(survey),
		.link_local = survey_new_list(survey),
	};

	const char *hardware = survey_read(survey, SYSFS_NET "/%s/address", name);

	netdev->in_sysfs =
		g_file_test(survey_format(survey, SYSFS_NET "/%s", name), G_FILE_TEST_IS_DIR) &&
		!is_another_in_sysfs(survey, netdev, hardware);
	if (netdev->in_sysfs)
		netdev->hardware = hardware;
	g_ptr_array_add(survey->netdevs, netdev);
	return netdev;
}

static const uint8_t *address_bytes(const struct sockaddr *address, int family)
{
	if (family == AF_INET)
		return (const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr;
	return ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr;
}

static void add_address(struct survey *survey, struct netdev *netdev, const struct ifaddrs *entry)
{
	int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
	char text[INET6_ADDRSTRLEN];
	int prefix = 0;

	if (family != AF_INET && family != AF_INET6)
		return;
	inet_ntop(family, address_bytes(entry->ifa_addr, family), text, sizeof(text));
	for (int i = 0; i < (family == AF_INET ? 4 : 16); i++)
		prefix += __builtin_popcount(address_bytes(entry->ifa_netmask, family)[i]);
	g_ptr_array_add(g_str_has_prefix(text, "fe80:") ? netdev->link_local : netdev->addresses,
			(void *)survey_format(survey, "%s/%d", text, prefix));
}

/* Above a netdev is its master, or else something that has it for a parent. */
static void link_uppers(struct survey *survey, struct netdev *netdev)
{
	g_autofree char *master =
		g_file_read_link(survey_format(survey, SYSFS_NET "/%s/master", netdev->name), NULL);
	GPtrArray *entries = survey_list(survey, SYSFS_NET "/%s", netdev->name);
	const char *entry;

	if (master)
		netdev->master = survey_find_netdev(survey, basename(master));
	list_for_each(entry, entries) {
		struct netdev *upper =
			g_str_has_prefix(entry, "upper_")
				? survey_find_netdev(survey, entry + strlen("upper_"))
				: NULL;

		if (upper && upper != netdev->master)
			upper->parent = netdev;
	}
}

void survey_read_netdevs(struct survey *survey)
{
	struct ifaddrs *entries;
	struct netdev *netdev;

	if (getifaddrs(&entries) < 0) {
		g_ptr_array_add(survey->unreadable, (void *)"the kernel's list of netdevs");
		return;
	}
	for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
		add_address(survey, get_netdev(survey, entry), entry);
	freeifaddrs(entries);
	list_for_each(netdev, survey->netdevs)
		if (netdev->in_sysfs)
			link_uppers(survey, netdev);
}

static bool is_among(const char *address, const GPtrArray *addresses)
{
	const char *held;

	list_for_each(held, addresses)
		if (g_str_has_prefix(held, address) && held[strlen(address)] == '/')
			return true;
	return false;
}

bool survey_netdev_has(const struct netdev *netdev, const char *address)
{
	return is_among(address, netdev->addresses) || is_among(address, netdev->link_local);
}

const struct netdev *survey_holder(const struct survey *survey, const char *address)
{
	const struct netdev *netdev;

	list_for_each(netdev, survey->netdevs)
		if (is_among(address, netdev->addresses))
			return netdev;
	return NULL;
}
