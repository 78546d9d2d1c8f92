/* SPDX-License-Identifier: BSD-3-Clause */

/* Checks whether PFC and ECN, which keep congestion from dropping RoCE packets, are on. */
#include <linux/dcbnl.h>

#include "checkup.h"
#include "netlink.h"

#define PRIORITIES 8

static int take_pfc(const struct nlattr *attribute, void *mask)
{
	if (mnl_attr_get_type(attribute) == DCB_ATTR_IEEE_PFC &&
	    mnl_attr_get_payload_len(attribute) >= sizeof(struct ieee_pfc))
		*(int *)mask = ((const uint8_t *)mnl_attr_get_payload(
			attribute))[offsetof(struct ieee_pfc, pfc_en)];
	return MNL_CB_OK;
}

static int take_ieee(const struct nlattr *attribute, void *mask)
{
	if (mnl_attr_get_type(attribute) != DCB_ATTR_IEEE)
		return MNL_CB_OK;
	return mnl_attr_parse_nested(attribute, take_pfc, mask);
}

static int take_reply(const struct nlmsghdr *reply, void *mask)
{
	return mnl_attr_parse(reply, sizeof(struct dcbmsg), take_ieee, mask);
}

/* A bit for each priority that pauses, or -1 if the driver does not say. */
static int pfc_priorities(const struct netdev *netdev)
{
	struct netlink_buffer buffer = { 0 };
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer.bytes);
	struct dcbmsg *dcb = mnl_nlmsg_put_extra_header(request, sizeof(*dcb));
	int mask = -1;

	request->nlmsg_type = RTM_GETDCB;
	dcb->cmd = DCB_CMD_IEEE_GET;
	mnl_attr_put_strz(request, DCB_ATTR_IFNAME, netdev->name);
	netlink_ask(&buffer, take_reply, &mask);
	return mask;
}

/* A bit for each priority that both marks and reacts to ECN; -1 unless the driver is NVIDIA's. */
static int ecn_priorities(struct survey *survey, const struct netdev *netdev)
{
	int mask = 0;

	for (int i = 0; i < PRIORITIES; i++) {
		const char *marks =
			survey_read(survey, SYSFS_NET "/%s/ecn/roce_np/enable/%d", netdev->name, i);
		const char *reacts =
			survey_read(survey, SYSFS_NET "/%s/ecn/roce_rp/enable/%d", netdev->name, i);

		if (!netdev->in_sysfs || !*marks || !*reacts)
			return -1;
		mask |= (*marks == '1' && *reacts == '1') << i;
	}
	return mask;
}

static void describe_priorities(struct checkup *checkup, const char *name, int mask)
{
	g_autoptr(GString) text = g_string_new("on for priority");

	for (int i = 0; i < PRIORITIES; i++)
		if (mask & 1 << i)
			g_string_append_printf(text, " %d", i);
	if (mask <= 0)
		g_string_assign(text, mask ? "cannot be read from this driver" : "off");
	checkup_fact(checkup, name, "%s", text->str);
	if (mask < 0)
		checkup_unchecked(checkup, "%s, which the netdev's driver does not report", name);
}

static void check_flow_control(struct checkup *checkup, const struct netdev *netdev)
{
	int pfc = pfc_priorities(netdev), ecn = ecn_priorities(checkup->survey, netdev);

	describe_priorities(checkup, "PFC", pfc);
	describe_priorities(checkup, "ECN", ecn);
	if (pfc == 0)
		checkup_finding(
			checkup, SLOWS, "no-pfc",
			survey_format(checkup->survey,
				      "dcb pfc set dev %s prio-pfc 3:on  # the switches, and "
				      "Gyre's traffic class, must use the same priority",
				      netdev->name),
			"PFC is off on %s, so congestion drops packets.", netdev->name);
	if (ecn == 0)
		checkup_finding(checkup, SLOWS, "no-ecn",
				survey_format(checkup->survey,
					      "echo 1 | tee " SYSFS_NET
					      "/%s/ecn/roce_[nr]p/enable/*",
					      netdev->name),
				"ECN is off on %s, so senders do not slow down for congestion.",
				netdev->name);
}

void check_congestion(struct checkup *checkup)
{
	const struct port *port;

	list_for_each(port, checkup->ports_in_use) {
		checkup->subject = port->name;
		if (port->ethernet && !port->iwarp)
			check_flow_control(checkup, port->netdevs->pdata[0]);
	}
}
