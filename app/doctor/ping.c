/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-doctor ping: shares the time out among the rails and their IP addresses, and tries each. */
#include "ping.h"

#include <err.h>
#include <string.h>

#define DEFAULT_NS_PER_RAIL (3 * GYRE_SEC)

/* Time that several targets share. Each gets an equal part, and passes on what it does not use. */
struct budget {
	gint64 left_us;
	unsigned targets; /* that have yet to get their part */
};

static void budget_lend(struct budget *budget, struct target *target)
{
	gint64 part = budget->left_us / budget->targets--;

	budget->left_us -= part;
	target->deadline = g_get_monotonic_time() + part;
}

static void budget_take_back(struct budget *budget, const struct target *target)
{
	budget->left_us += target->deadline - g_get_monotonic_time();
}

/* A channel passes over an address where nobody answers, but may stay with a faulty server. */
static enum status judge(const unsigned found[REACHES])
{
	if (found[REACH_UNUSABLE])
		return STATUS_UNUSABLE;
	if (found[REACH_FAULTY] || !found[REACH_HEALTHY])
		return STATUS_FAULTY;
	if (found[REACH_NOBODY])
		printf("The server answers at %u of the name's %u addresses; a channel tries each "
		       "in "
		       "turn.\n",
		       found[REACH_HEALTHY], found[REACH_HEALTHY] + found[REACH_NOBODY]);
	return STATUS_HEALTHY;
}

static enum status ping_addresses(struct target *rail, GStrv addresses,
				  const struct ping_opts *opts,
				  const struct gyre_channel_opts *channel)
{
	struct budget budget = { .targets = g_strv_length(addresses) };
	unsigned found[REACHES] = { 0 };

	budget_take_back(&budget, rail);
	for (char **address = addresses; *address; address++) {
		struct target target;

		if (!ping_path_parse(&target, *address))
			return STATUS_UNUSABLE;
		if (addresses[1])
			printf("%s, at %s\n", rail->address, target.host);
		budget_lend(&budget, &target);
		found[ping_route(&target) ? ping_link(&target, opts, channel) : REACH_NOBODY]++;
		budget_take_back(&budget, &target);
	}
	rail->deadline = g_get_monotonic_time() + budget.left_us;
	return judge(found);
}

static enum status ping_rail(struct target *rail, const struct ping_opts *opts,
			     struct gyre_channel_opts channel)
{
	struct keys keys = opts->keys;

	/* The channels get IP addresses, but the server's certificate must have the host as given.
	 */
	if (keys.certificate && !keys.server_name && *rail->host)
		keys.server_name = rail->host;
	channel.credentials = keys_load_or_exit(&keys);
	channel.link.unsealed = keys.unsealed;
	printf("%s\n", rail->address);

	g_auto(GStrv) addresses = ping_resolve(rail);
	enum status status =
		addresses ? ping_addresses(rail, addresses, opts, &channel) : STATUS_FAULTY;

	gyre_credentials_release(channel.credentials);
	return status;
}

/* Returns the greeting's length. `bytes` has one byte to spare, which shows a file to be too long.
 */
static size_t load_greeting_or_exit(const struct ping_opts *opts, char bytes[GYRE_GREETING_MAX + 1])
{
	size_t length = g_strlcpy(bytes, opts->greeting ?: "", GYRE_GREETING_MAX + 1);

	if (opts->greeting && opts->greeting_file)
		errx(STATUS_UNUSABLE, "give --greeting or --greeting-file, not both");
	if (opts->greeting_file) {
		FILE *file = fopen(opts->greeting_file, "re");

		length = file ? fread(bytes, 1, GYRE_GREETING_MAX + 1, file) : 0;
		if (!file || ferror(file))
			err(STATUS_UNUSABLE, "cannot read %s", opts->greeting_file);
		fclose(file);
	}
	if (length > GYRE_GREETING_MAX)
		errx(STATUS_UNUSABLE, "a greeting has at most %u bytes", GYRE_GREETING_MAX);
	return length;
}

/* Starting Gyre is paid from the timeout, but must not take all of a short one from the servers. */
static struct budget budget_after_start(uint64_t timeout_ns, unsigned rails)
{
	gint64 timeout_us = (gint64)(timeout_ns / GYRE_USEC), began = g_get_monotonic_time();

	ping_link_prepare();

	gint64 start_us = g_get_monotonic_time() - began;

	return (struct budget){ timeout_us - MIN(start_us, timeout_us / 2), rails };
}

enum status ping_command(const struct ping_opts *opts)
{
	char greeting[GYRE_GREETING_MAX + 1];
	struct gyre_channel_opts channel;

	gyre_channel_opts_init(&channel, sizeof(channel));
	channel.greeting = greeting;
	channel.greeting_len = load_greeting_or_exit(opts, greeting);

	g_auto(GStrv) rails = g_strsplit(opts->address, ",", -1);
	unsigned count = g_strv_length(rails);
	enum status worst = STATUS_HEALTHY;

	if (count == 0) {
		warnx("the address is empty");
		return STATUS_UNUSABLE;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);

	struct budget budget =
		budget_after_start(opts->timeout_ns ?: count * DEFAULT_NS_PER_RAIL, count);

	for (char **rail = rails; *rail; rail++) {
		enum status status = STATUS_UNUSABLE;
		struct target target;

		if (ping_path_parse(&target, *rail)) {
			budget_lend(&budget, &target);
			status = ping_rail(&target, opts, channel);
			budget_take_back(&budget, &target);
		}
		worst = MAX(worst, status);
	}
	return worst;
}
