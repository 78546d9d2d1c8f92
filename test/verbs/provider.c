/* SPDX-License-Identifier: BSD-3-Clause */

/* What Gyre asks of a provider for speed alone: relaxed ordering and thread domains. */
#include "rig.h"

#define BYTES (64 * KIB)

static void check_relaxed(const char *profile, bool wanted, bool expected)
{
	struct gyre_opts opts = rig_opts();

	opts.relaxed_ordering &= wanted;

	struct rig rig = rig_serve(profile, &opts);

	rig.client = rig_connect(rig, NULL);
	CHECK(call_succeeds(
		ask_with(rig.client, WORK, rig_memory(rig, BYTES), rig_memory(rig, BYTES))));
	CHECK_GE(shim_counts().registrations, 3);
	CHECK_EQ(shim_counts().relaxed_registrations, expected ? shim_counts().registrations : 0);
	CHECK_EQ(reactor_stats(rig.client->reactor).rdma_links, 1);
	CHECK_EQ(reactor_stats(rig.client->reactor).relaxed_links, expected);
	CHECK_EQ(logged("refuses relaxed ordering"), wanted && !expected);
}

TEST(all_memory_has_relaxed_ordering_by_default)
{
	check_relaxed("mlx5", true, true);
}

TEST(relaxed_ordering_can_be_turned_off)
{
	check_relaxed("mlx5", false, false);
}

TEST(a_driver_that_refuses_relaxed_ordering_goes_without)
{
	check_relaxed("refuses-relaxed", true, false);
}

static uint64_t links_in_domain(struct gyre_reactor *reactor)
{
	return reactor_stats(reactor).thread_domain_links;
}

TEST(the_links_of_a_reactor_share_a_thread_domain_that_no_other_reactor_has)
{
	struct rig rig = rig_new("mlx5");
	struct ibv_td *first = shim_thread_domain(shim_queue_pair(CLIENT));
	struct client *second =
		client_up(client_open(rig.client->reactor, rig.server->address, NULL));

	CHECK(first && shim_thread_domain(shim_queue_pair(CLIENT)) == first);
	CHECK(shim_thread_domain(shim_queue_pair(SERVER)) != first);
	CHECK_EQ(shim_counts().thread_domains, 2);
	CHECK_EQ(links_in_domain(rig.client->reactor), 2);
	CHECK_EQ(links_in_domain(rig.server->reactor), 2);

	client_close(rig.client, NEVER);
	AWAIT(shim_counts().queue_pairs == 2);
	CHECK(round_trip(second, KIB, KIB));
	client_close(second, NEVER);
	AWAIT(shim_counts().thread_domains == 0);
}

/* The shim aborts if two threads meet in a domain, or if the control thread posts in one. */
TEST(reactors_on_threads_post_while_the_control_thread_replaces_their_links)
{
	struct gyre_opts opts = rig_opts();
	struct gyre_channel_opts channel = rig_channel_opts();
	struct load *loads[2];

	opts.cores = text("%d,%d", allowed_core(0), allowed_core(1));
	opts.reactor.mode = GYRE_MODE_EVENT;

	struct rig rig = rig_serve("mlx5", &opts);

	for (unsigned i = 0; i < COUNT_OF(loads); i++)
		loads[i] = load_start(
			client_open(gyre_reactor_at(rig.gyre, i), rig.server->address, &channel),
			(struct load_opts){ .depth = 4, .write_bytes = KIB });
	for (unsigned round = 0; round < 3; round++) {
		for (unsigned i = 0; i < COUNT_OF(loads); i++) {
			uint64_t before = loads[i]->succeeded;

			AWAIT(loads[i]->client->ups > round && loads[i]->succeeded > before + 20);
		}
		if (round < 2)
			shim_flush_all();
	}
	CHECK_EQ(shim_counts().thread_domains, 3);
	for (unsigned i = 0; i < COUNT_OF(loads); i++)
		CHECK_EQ(load_stop(loads[i]), 0);
}

static void check_domains(const char *profile, unsigned expected)
{
	struct rig rig = rig_new(profile);

	CHECK(works_after_reconnects(rig.client, 0));
	CHECK_EQ(shim_counts().thread_domains, expected);
	CHECK_EQ(links_in_domain(rig.client->reactor) + links_in_domain(rig.server->reactor),
		 expected);
}

TEST(a_provider_without_thread_domains_uses_the_protection_domain)
{
	check_domains("e810", 0);
}

TEST(a_reactor_for_which_no_doorbell_is_left_goes_without_a_thread_domain)
{
	check_domains("meagre", 1);
}

TEST(a_queue_pair_that_a_thread_domain_refuses_is_created_outside)
{
	check_domains("no-domain-queues", 0);
	CHECK_EQ(shim_counts().latest_inline, 96);
}
