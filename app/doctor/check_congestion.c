/* SPDX-License-Identifier: BSD-3-Clause */

/* Checks a port's counters of loss and congestion, and on RoCE whether PFC and ECN are on. */
#include <libmnl/libmnl.h>
#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>
#include <string.h>

#include "checkup.h"

#define PRIORITIES 8

struct counter_kind {
	const char *name;
	const char *code; /* NULL if some counts are normal */
	const char *meaning;
	const char *fix;
	const char *counters; /* as the various drivers call them, each between spaces */
};

static const struct counter_kind kinds[] = {
	{ "loss", "packet-loss", "has lost or resent packets",
	  "if the counts still rise: compare MTUs with gyre-doctor fabric, and check PFC and ECN "
	  "on the switches",
	  " out_of_sequence packet_seq_err local_ack_timeout_err roce_adp_retrans "
	  "out_of_seq_request"
	  " rcvd_seq_err duplicate_request completer_retry_err to_retransmits seq_err_naks_rcvd"
	  " oos_drop_count tcpRetransSegs ip4InDiscards port_xmit_discards " },
	{ "link errors", "link-errors", "has seen errors on the wire",
	  "if the counts still rise: reseat or replace the cable",
	  " symbol_error link_error_recovery link_downed port_rcv_errors"
	  " local_link_integrity_errors " },
	{ "no receive", NULL, NULL, NULL,
	  " out_of_buffer rnr_nak_retry_err send_rnr_err rcvd_rnr_err rx_out_of_buffer"
	  " rnr_naks_rcvd " },
	{ "congestion", NULL, NULL, NULL,
	  " np_ecn_marked_roce_packets np_cnp_sent rp_cnp_handled cnpSent cnpHandled"
	  " port_xmit_wait " },
};

/* Appends those that are not zero. Returns whether the folder has any of the kind. */
static bool read_counters(struct survey *survey, const char *folder,
			  const struct counter_kind *kind, GString *counts)
{
	GPtrArray *names = survey_list(survey, "%s", folder);
	const char *name;
	bool found = false;

	list_for_each(name, names) {
		if (!strstr(kind->counters, survey_format(survey, " %s ", name)))
			continue;

		const char *count = survey_read(survey, "%s/%s", folder, name);

		found |= g_ascii_isdigit(*count);
		if (strtoull(count, NULL, 10) > 0)
			g_string_append_printf(counts, "%s%s %s", counts->len ? ", " : "", name,
					       count);
	}
	return found;
}

static void check_counters(struct checkup *checkup, const struct port *port,
			   const struct counter_kind *kind)
{
	struct survey *survey = checkup->survey;
	g_autoptr(GString) counts = g_string_new(NULL);
	bool found = read_counters(survey, survey_format(survey, "%s/counters", port->path), kind,
				   counts);

	found |= read_counters(survey, survey_format(survey, "%s/hw_counters", port->path), kind,
			       counts);
	if (!counts->len) {
		checkup_fact(checkup, kind->name, "%s", found ? "none" : "not counted");
		return;
	}
	checkup_fact(checkup, kind->name, "%s", counts->str);
	if (kind->code)
		checkup_finding(checkup, SLOWS, kind->code, kind->fix,
				"%s %s since its counters were reset: %s.", checkup->subject,
				kind->meaning, counts->str);
}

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
	_Alignas(struct nlmsghdr) char buffer[8192] = { 0 };
	struct mnl_socket *socket = mnl_socket_open(NETLINK_ROUTE);
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	struct dcbmsg *dcb = mnl_nlmsg_put_extra_header(request, sizeof(*dcb));
	int mask = -1;

	if (!socket)
		return mask;
	request->nlmsg_type = RTM_GETDCB;
	request->nlmsg_flags = NLM_F_REQUEST;
	dcb->cmd = DCB_CMD_IEEE_GET;
	mnl_attr_put_strz(request, DCB_ATTR_IFNAME, netdev->name);
	if (mnl_socket_sendto(socket, request, request->nlmsg_len) > 0) {
		ssize_t length = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));

		if (length > 0)
			mnl_cb_run(buffer, (size_t)length, 0, 0, take_reply, &mask);
	}
	mnl_socket_close(socket);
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

		if (!*marks || !*reacts)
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

void check_congestion(struct checkup *checkup, const struct port *port)
{
	if (port->state != IBV_PORT_ACTIVE)
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		check_counters(checkup, port, &kinds[i]);
	if (port->ethernet && !port->iwarp && port->netdevs->len)
		check_flow_control(checkup, port->netdevs->pdata[0]);
}
