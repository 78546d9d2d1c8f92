/* SPDX-License-Identifier: BSD-3-Clause */

/* What the benchmark's programs on Gyre share. */
#include "rig.h"

#include "system.h"

#include <err.h>
#include <semaphore.h>
#include <string.h>

/* An RDMA link keeps five small buffers of 8 KiB. Other links keep none. */
#define RDMA_LINK_BYTES (40U << 10)

const char *rig_key;
static sem_t woken;

/* probes.sh has the same key. */
void rig_seal_if(const char *word)
{
	if (word && strcmp(word, "sealed") == 0)
		rig_key = "the benchmark's key is no secret";
}

void must(int error)
{
	if (error)
		errx(EXIT_FAILURE, "%s", gyre_last_error());
}

static void add_small_buffers(struct gyre_opts *opts, size_t bytes)
{
	size_t small = opts->pool_bytes * opts->small_percent / 100 + bytes;

	opts->pool_bytes += bytes;
	opts->small_percent = (unsigned)(small * 100 / opts->pool_bytes);
}

struct gyre *rig_start(const char *cores, enum gyre_mode mode, const char *address, uint32_t links)
{
	struct gyre_opts opts;
	struct gyre *gyre;

	sem_init(&woken, 0, 0);
	system_raise_file_limit();
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = cores;
	opts.reactor.mode = mode;
	if (strncmp(address, "rdma:", strlen("rdma:")) == 0)
		add_small_buffers(&opts, (size_t)links * RDMA_LINK_BYTES);
	must(gyre_start(&opts, &gyre));
	return gyre;
}

void rig_serve_methods(struct gyre *gyre, const struct gyre_method *methods, size_t count,
		       const char *address, char *bound)
{
	struct gyre_server_opts opts;
	struct gyre_server *server;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = count;
	opts.manual_join = true;
	opts.key = rig_key;
	must(gyre_server_create(gyre, &opts, &server));
	must(gyre_server_join(server, gyre_reactor_at(gyre, 0), NULL));
	must(gyre_server_listen(server, address, bound));
}

void rig_serve(struct gyre *gyre, gyre_handler_fn handler, const char *address, char *bound)
{
	rig_serve_methods(gyre, &(struct gyre_method){ .name = "bench", .handler = handler }, 1,
			  address, bound);
}

void rig_await(void)
{
	while (sem_wait(&woken) != 0)
		continue;
}

void rig_wake(void)
{
	sem_post(&woken);
}
