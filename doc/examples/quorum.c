/* SPDX-License-Identifier: BSD-3-Clause */

/* A front server answers a write at two of three copies. The third is sent from its held buffer. */
#include "example.h"

static struct gyre_group *replicas;
static sem_t released;

struct write {
	struct gyre_request *request;
	struct gyre_hold *hold;
	struct iovec payload[MAX_PIECES];
};

static void on_quorum(const struct gyre_result *result, void *arg)
{
	struct write *write = arg;

	puts(result->error || result->status ? "no quorum" : "two copies have it");
	gyre_reply(write->request,
		   &(struct gyre_reply){ .status = result->error ?: result->status });
}

static void on_all_answered(int error, void *arg)
{
	struct write *write = arg;

	puts(error ? "a copy needs repair" : "all three have it");
	gyre_hold_release(write->hold);
	free(write);
	sem_post(&released);
}

static void replicate(struct gyre_request *request, void *arg)
{
	const struct gyre_policy two_of_three = {
		.key = "k", .key_len = 1, .copies = 3, .need = 2, .released = on_all_answered
	};
	struct write *write = allocate(sizeof(*write));
	struct gyre_call child = { .method = 1, .payload = write->payload };

	write->request = request;
	must(gyre_request_hold(request, &write->hold));
	child.payload_count = gyre_request_slice(request, 0, gyre_request_payload_len(request),
						 write->payload, MAX_PIECES);
	gyre_call_set_parent(&child, request);

	int error = gyre_group_call(replicas, &child, &two_of_three, on_quorum, write, NULL);

	if (error) {
		on_quorum(&(struct gyre_result){ .error = error }, write);
		on_all_answered(error, write);
	}
}

static void store(struct gyre_request *request, void *arg)
{
	gyre_reply(request, NULL);
}

static void find_replicas(void *addresses)
{
	char(*address)[GYRE_ADDRESS_MAX] = addresses;

	must(gyre_group_open(gyre_reactor_current(NULL), NULL, &replicas));
	for (gyre_member_id id = 1; id <= 3; id++)
		must(gyre_group_add(replicas, id, address[id - 1]));
}

int main(void)
{
	static char data[300000];
	const struct gyre_method front = { .number = 1, .handler = replicate };
	/* A handler waits for this method, so it has a higher class. */
	const struct gyre_method replica = { .number = 1, .handler = store, .class_id = 1 };
	const struct iovec payload = { data, sizeof(data) };
	const struct gyre_call call = { .method = 1, .payload = &payload, .payload_count = 1 };
	char addresses[3][GYRE_ADDRESS_MAX];
	struct gyre *gyre = start();

	sem_init(&released, 0, 0);
	for (int i = 0; i < 3; i++)
		snprintf(addresses[i], GYRE_ADDRESS_MAX, "%s",
			 listen_with(gyre, server_opts(&replica, 1)));
	must(gyre_reactor_post_wait(gyre_reactor_at(gyre, 0), find_replicas, addresses));

	struct gyre_result result = ask(serve(gyre, server_opts(&front, 1)), &call);

	sem_wait(&released);
	printf("status %d\n", result.status);
	must(gyre_stop(gyre, 10 * GYRE_SEC));
}
