/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Checks the ports' counters of loss, errors and congestion. A count may be months old, from a
 * cable that was pulled once, so only a counter that rises while it is watched is a fault.
 */
#include <string.h>

#include "checkup.h"

#define WATCH_SECONDS 1

struct counter_kind {
	const char *name;
	const char *code; /* NULL if some counts are normal */
	const char *meaning;
	const char *fix;
	const char *counters; /* as the various drivers call them, each between spaces */
};

static const struct counter_kind kinds[] = {
	{ "loss", "packet-loss", "is losing or resending packets",
	  "compare MTUs with gyre-doctor fabric, and check PFC and ECN "
	  "on the switches",
	  " out_of_sequence packet_seq_err local_ack_timeout_err roce_adp_retrans "
	  "out_of_seq_request"
	  " rcvd_seq_err duplicate_request completer_retry_err to_retransmits seq_err_naks_rcvd"
	  " oos_drop_count tcpRetransSegs ip4InDiscards port_xmit_discards " },
	{ "link errors", "link-errors", "sees errors on the wire", "reseat or replace the cable",
	  " symbol_error link_error_recovery link_downed port_rcv_errors"
	  " local_link_integrity_errors " },
	{ "no receive", NULL, NULL, NULL,
	  " out_of_buffer rnr_nak_retry_err send_rnr_err rcvd_rnr_err rx_out_of_buffer"
	  " rnr_naks_rcvd " },
	{ "congestion", NULL, NULL, NULL,
	  " np_ecn_marked_roce_packets np_cnp_sent rp_cnp_handled cnpSent cnpHandled"
	  " port_xmit_wait " },
};

/* InfiniBand's error counters are narrow, and stop at their largest value. */
static const struct {
	const char *name;
	uint64_t largest;
} narrow_counters[] = {
	{ "symbol_error", UINT16_MAX },       { "port_rcv_errors", UINT16_MAX },
	{ "port_xmit_discards", UINT16_MAX }, { "link_error_recovery", UINT8_MAX },
	{ "link_downed", UINT8_MAX },         { "local_link_integrity_errors", 15 },
};

struct counter {
	const struct port *port;
	const struct counter_kind *kind;
	const char *name;
	const char *path;
	uint64_t first; /* its count before the watch */
};

static bool is_full(const struct counter *counter)
{
	for (size_t i = 0; i < G_N_ELEMENTS(narrow_counters); i++)
		if (!strcmp(counter->name, narrow_counters[i].name))
			return counter->first == narrow_counters[i].largest;
	return false;
}

static const struct counter_kind *kind_of(struct survey *survey, const char *name)
{
	const char *word = survey_format(survey, " %s ", name);

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (strstr(kinds[i].counters, word))
			return &kinds[i];
	return NULL;
}

static void find_counters(struct survey *survey, const struct port *port, const char *folder,
			  GArray *counters)
{
	GPtrArray *names = survey_list(survey, "%s/%s", port->path, folder);
	const char *name;

	list_for_each(name, names) {
		const char *path = survey_format(survey, "%s/%s/%s", port->path, folder, name);
		struct counter counter = { port, kind_of(survey, name), name, path, 0 };
		const char *count = counter.kind ? survey_read(survey, "%s", path) : "";

		counter.first = strtoull(count, NULL, 10);
		if (g_ascii_isdigit(*count))
			g_array_append_val(counters, counter);
	}
}

/* Counters that are all zero have never risen, and need no watching. */
static void watch(const GArray *counters)
{
	for (guint i = 0; i < counters->len; i++) {
		const struct counter *counter = &g_array_index(counters, struct counter, i);

		if (counter->kind->code && counter->first > 0) {
			g_usleep((gulong)WATCH_SECONDS * G_USEC_PER_SEC);
			return;
		}
	}
}

static void append_count(GString *list, const char *name, const char *sign, uintmax_t count)
{
	if (count > 0)
		g_string_append_printf(list, "%s%s %s%ju", list->len ? ", " : "", name, sign,
				       count);
}

static void report_kind(struct checkup *checkup, const struct port *port,
			const struct counter_kind *kind, const GArray *counters)
{
	g_autoptr(GString) totals = g_string_new(NULL);
	g_autoptr(GString) rises = g_string_new(NULL);
	bool counted = false;

	for (guint i = 0; i < counters->len; i++) {
		const struct counter *counter = &g_array_index(counters, struct counter, i);

		if (counter->port != port || counter->kind != kind)
			continue;

		uint64_t now =
			strtoull(survey_read(checkup->survey, "%s", counter->path), NULL, 10);

		counted = true;
		append_count(totals, counter->name, "", now);
		append_count(rises, counter->name, "+", now - MIN(now, counter->first));
		if (is_full(counter))
			checkup_unchecked(checkup, "%s, which is full until perfquery -R resets it",
					  counter->name);
	}
	if (kind->code && totals->len && !rises->len)
		g_string_append_printf(totals, "; no rise in %d s", WATCH_SECONDS);
	checkup_fact(checkup, kind->name, "%s",
		     totals->len ? totals->str : (counted ? "none" : "not counted"));
	if (kind->code && !counted)
		checkup_unchecked(checkup, "%s, for which the driver shows no counters here",
				  kind->name);
	if (kind->code && rises->len)
		checkup_finding(checkup, SLOWS, kind->code, kind->fix,
				"%s %s. During this check: %s.", port->name, kind->meaning,
				rises->str);
}

void check_counters(struct checkup *checkup)
{
	g_autoptr(GArray) counters = g_array_new(false, false, sizeof(struct counter));
	const struct port *port;

	list_for_each(port, checkup->ports_in_use) {
		find_counters(checkup->survey, port, "counters", counters);
		find_counters(checkup->survey, port, "hw_counters", counters);
	}
	watch(counters);
	list_for_each(port, checkup->ports_in_use) {
		checkup->subject = port->name;
		for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
			report_kind(checkup, port, &kinds[i], counters);
	}
}
