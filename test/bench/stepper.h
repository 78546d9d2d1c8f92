/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * For the programs whose instructions callgrind counts. One thread steps the client's and the
 * server's reactor in turn, so neither spins while it waits for the other.
 */
#pragma once

#include <gyre/gyre.h>

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

#define CLOCK_SLOWDOWN 1000

static struct gyre_reactor *client, *server;

/*
 * Stands in front of DPDK's. Callgrind, and an emulator under it, slow the calls down, so Gyre's
 * clock is slowed too. Else what a reactor does once a millisecond would count for every call.
 */
uint64_t rte_get_tsc_hz(void);
uint64_t rte_get_tsc_hz(void)
{
	uint64_t (*real)(void) = (uint64_t(*)(void))dlsym(RTLD_NEXT, "rte_get_tsc_hz");

	return real() * CLOCK_SLOWDOWN;
}

static void must(int error)
{
	if (error)
		errx(EXIT_FAILURE, "%s", gyre_last_error());
}

static struct gyre *set_up_reactors(void)
{
	struct gyre_opts opts;
	struct gyre *gyre;

	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = "";
	must(gyre_start(&opts, &gyre));
	must(gyre_reactor_create(gyre, NULL, &client));
	must(gyre_reactor_create(gyre, NULL, &server));
	return gyre;
}

static void step_until_zero(const uint32_t *count)
{
	while (*count) {
		gyre_reactor_poll(server);
		gyre_reactor_poll(client);
	}
}

static void on_drained(int error, void *draining)
{
	--*(uint32_t *)draining;
}

static void tear_down(struct gyre *gyre)
{
	uint32_t draining = 2;

	must(gyre_reactor_drain(client, GYRE_SEC, on_drained, &draining));
	must(gyre_reactor_drain(server, GYRE_SEC, on_drained, &draining));
	step_until_zero(&draining);
	must(gyre_reactor_destroy(client));
	must(gyre_reactor_destroy(server));
	must(gyre_stop(gyre, GYRE_SEC));
}
