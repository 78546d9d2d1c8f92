/* SPDX-License-Identifier: BSD-3-Clause */

/* A host that starts the EAL, makes a call to itself, and finds Gyre's pool in its own DPDK. */
#include <err.h>
#include <rte_eal.h>
#include <rte_mempool.h>
#include <sched.h>

#include <gyre/gyre.h>

/* Gyre has a function of this name too, and must go on calling its own. */
void pool_init(void);
void pool_init(void)
{
	errx(1, "Gyre called a function of the host's");
}

static void answer(struct gyre_request *request, void *arg)
{
	gyre_reply(request, &(struct gyre_reply){ .status = 42 });
}

static void count(struct rte_mempool *mempool, void *mempools)
{
	++*(unsigned *)mempools;
}

int main(int argc, char **argv)
{
	const struct gyre_method method = { .number = 1, .name = "answer", .handler = answer };
	char lcores[32];
	const char *words[] = { argv[0], lcores,     "--no-huge",      "--no-shconf",
				"-m128", "--no-pci", "--no-telemetry", "--iova-mode=va" };
	char address[GYRE_ADDRESS_MAX];
	struct gyre_server_opts server_opts;
	struct gyre_channel *channel;
	struct gyre_server *server;
	struct gyre_result result;
	struct gyre_opts opts;
	struct gyre *gyre;
	unsigned mempools = 0;

	snprintf(lcores, sizeof(lcores), "--lcores=0@%d", sched_getcpu());
	if (rte_eal_init(RTE_DIM(words), (char **)words) < 0)
		errx(1, "the EAL did not start");

	gyre_opts_init(&opts, sizeof(opts));
	opts.reactor.mode = GYRE_MODE_EVENT;
	gyre_server_opts_init(&server_opts, sizeof(server_opts));
	server_opts.methods = &method;
	server_opts.method_count = 1;
	if (gyre_start(&opts, &gyre) || gyre_server_create(gyre, &server_opts, &server) ||
	    gyre_server_listen(server, "tcp://127.0.0.1:0", address) ||
	    gyre_channel_open(gyre_reactor_at(gyre, 0), address, NULL, &channel) ||
	    gyre_call_blocking(channel, &(struct gyre_call){ .method = 1 }, &result, sizeof(result),
			       NULL))
		errx(1, "%s", gyre_last_error());
	if (result.status != 42)
		errx(1, "the answer is %d", result.status);

	rte_mempool_walk(count, &mempools);
	if (mempools == 0)
		errx(1, "Gyre's pool is not in the host's DPDK");
	return gyre_stop(gyre, 60 * GYRE_SEC) || rte_eal_cleanup();
}
