/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Times the reading, diagnosis and JSON report of fabrics of rising size. It fails if 10,000 ports
 * take a second, or if a port costs twice as much at 40,000 as at 5,000.
 */
#include <fabric.h>
#include <glib.h>
#include <stdbool.h>

#define RAILS          2
#define HOSTS_PER_LEAF 25
#define CROSSED_EVERY  100 /* hosts */
#define TRIES          3

static void add_host(GString *text, unsigned host)
{
	g_string_append_printf(text, "root@n%u:~# ibdev2netdev; ip addr\n", host);
	for (unsigned rail = 0; rail < RAILS; rail++)
		g_string_append_printf(text, "mlx5_%u port 1 ==> ib%u (Up)\n", rail, rail);
	for (unsigned rail = 0; rail < RAILS; rail++)
		g_string_append_printf(
			text,
			"%u: ib%u: <BROADCAST,MULTICAST,UP,LOWER_UP> mtu 2044 qdisc mq\n"
			"    inet 10.%u.%u.%u/16 scope global ib%u\n"
			"       valid_lft forever preferred_lft forever\n",
			rail + 2, rail, rail, host / 250, host % 250 + 1, rail);
}

static void add_cable(GString *text, unsigned lid, unsigned port, unsigned far_lid,
		      unsigned far_port, const char *far)
{
	g_string_append_printf(text,
			       "%6u %4u[  ] ==( 4X 25.78125 Gbps Active/  LinkUp)==> %6u %4u[  ] "
			       "\"%s\" ( )\n",
			       lid, port, far_lid, far_port, far);
}

/* The leaves of a rail form a chain. Each host's cable is listed from both ends. */
static void add_leaf(GString *text, unsigned rail, unsigned leaf)
{
	g_autoptr(GString) adapters = g_string_new(NULL);
	g_autofree char *name = g_strdup_printf("leaf-%u-%u", rail, leaf);
	g_autofree char *previous = g_strdup_printf("leaf-%u-%u", rail, leaf - 1);

	g_string_append_printf(text, "Switch: 0x%016x %s:\n", (rail + 1) << 16 | leaf, name);
	for (unsigned i = 0; i < HOSTS_PER_LEAF; i++) {
		unsigned host = leaf * HOSTS_PER_LEAF + i;
		unsigned device = host % CROSSED_EVERY ? rail : RAILS - 1 - rail;
		g_autofree char *adapter = g_strdup_printf("n%u mlx5_%u", host, device);

		add_cable(text, leaf + 1, i + 1, 1000 + host, 1, adapter);
		g_string_append_printf(adapters, "CA: %s:\n0x%016x", adapter,
				       (device + 1) << 24 | host);
		add_cable(adapters, 1000 + host, 1, leaf + 1, i + 1, name);
	}
	if (leaf > 0)
		add_cable(text, leaf + 1, 35, leaf, 36, previous);
	g_string_append(text, adapters->str);
}

static double diagnose(const GString *text)
{
	gint64 start = g_get_monotonic_time();
	struct fabric *fabric = fabric_new();
	FILE *sink = fopen("/dev/null", "we");

	if (!sink || fabric_add(fabric, "bench", text->str, text->len) ||
	    fabric_diagnose(fabric) != RAILS)
		g_error("expected one split subnet on each rail: %s", fabric_error(fabric));
	fabric_write_json(fabric, sink);
	fabric_free(fabric);
	fclose(sink);
	return (double)(g_get_monotonic_time() - start) / G_USEC_PER_SEC;
}

static double measure(unsigned ports)
{
	g_autoptr(GString) text = g_string_new(NULL);
	double best = G_MAXDOUBLE;

	for (unsigned host = 0; host < ports / RAILS; host++)
		add_host(text, host);
	for (unsigned rail = 0; rail < RAILS; rail++) {
		g_string_append_printf(text, "root@n1:~# iblinkinfo -C mlx5_%u\n", rail);
		for (unsigned leaf = 0; leaf < ports / RAILS / HOSTS_PER_LEAF; leaf++)
			add_leaf(text, rail, leaf);
	}
	for (int i = 0; i < TRIES; i++) {
		double seconds = diagnose(text);

		best = MIN(best, seconds);
	}
	printf("%6u ports, %5.1f MB: %.3f s, %.1f us a port\n", ports, (double)text->len / 1e6,
	       best, best * 1e6 / ports);
	return best;
}

int main(void)
{
	double small = measure(5000), target = measure(10000), large = measure(40000);

	return target >= 1 || large / 40000 >= 2 * small / 5000;
}
