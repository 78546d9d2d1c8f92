/* SPDX-License-Identifier: BSD-3-Clause */

/* Who a client is: named keys, certificates, and what is kept to an identity. */
#include "fixture.h"

#define ALICE key_new("alice", 1)
#define BOB   key_new("bob", 2)

static const char *identity_at(const struct server *server)
{
	return gyre_session_identity(server->session) ?: "(none)";
}

static void check_admitted(struct server *server, struct gyre_credentials *credentials,
			   const char *identity)
{
	CHECK(round_trip(client_with(server, credentials), 64, 100 * KIB));
	CHECK_OK(strcmp(identity_at(server), identity));
}

TEST(a_server_knows_each_of_many_keys_by_its_name)
{
	const size_t count = 500;
	struct gyre_key *keys = scratch(count * sizeof(*keys));
	uint8_t *bytes = scratch(count * GYRE_KEY_BYTES);
	char(*names)[16] = scratch(count * sizeof(*names));

	pattern_fill_flat(bytes, count * GYRE_KEY_BYTES, 1);
	for (size_t i = 0; i < count; i++) {
		snprintf(names[i], sizeof(names[i]), "tenant %zu", i);
		keys[i] =
			(struct gyre_key){ .name = names[i], .bytes = bytes + i * GYRE_KEY_BYTES };
	}

	struct server *server = server_with(credentials_of_keys(keys, count));
	struct gyre_session_stats stats;

	check_admitted(server, KEYS(keys[0]), "tenant 0");
	check_admitted(server, KEYS(keys[499]), "tenant 499");
	check_admitted(server, KEYS(keys[77], keys[3]), "tenant 77");
	CHECK_OK(gyre_session_stats(server->session, &stats, sizeof(stats)));
	CHECK_OK(strcmp(stats.identity, "tenant 77"));
	CHECK_EQ(stats.sealed, !testing("shm"));
	CHECK_EQ(logged(text("tenant 77 at %s", gyre_session_peer(server->session))), 1);
}

TEST(a_session_without_a_proof_has_no_identity)
{
	check_admitted(server_with(NULL), NULL, "(none)");
	check_admitted(server_with(KEYS(key_new(NULL, 1))), KEYS(key_new("", 1)), "");
}

TEST(each_refusal_of_a_key_says_which_it_was)
{
	struct server *server = server_with(KEYS(ALICE, BOB));

	check_kept_out(client_with(server, KEYS(key_new("alice", 3))), "key of \"alice\" is wrong");
	check_kept_out(client_with(server, KEYS(key_new("alice", 2))), "key of \"alice\" is wrong");
	check_kept_out(client_with(server, KEYS(key_new("carol", 1))), "no key named \"carol\"");
	check_kept_out(client_with(server, KEYS(key_new(NULL, 1))), "no key without a name");
	check_kept_out(client_with(server, NULL), "the channel has none");
	CHECK_EQ(server->opened + server->runs, 0);
	CHECK_GE(logged("refused"), 1);
}

TEST(credentials_with_nothing_in_them_admit_nobody)
{
	struct gyre_credentials *empty = credentials_new(NULL);
	struct server *server = server_with(empty);
	struct gyre_channel_opts opts = channel_opts_proving(empty);
	struct gyre_channel *channel;

	check_kept_out(client_with(server, NULL), "the channel has none");
	check_kept_out(client_with(server, KEYS(ALICE)), "no key named \"alice\"");
	CHECK_REFUSED(gyre_channel_open(server->reactor, server->address, &opts, &channel), -EINVAL,
		      "need a key or a certificate");
}

/* An authority, and a server whose certificate that has signed for the name "storage1". */
struct realm {
	struct certificate *authority, *certificate;
	struct server *server;
};

static struct realm realm_new(struct certificate_spec spec)
{
	struct realm realm = { .authority = authority_new("root") };

	spec.other_names = spec.other_names ?: "DNS:storage1";
	spec.issuer = realm.authority;
	realm.certificate = certificate_new(spec);
	realm.server =
		server_with(credentials_of_certificate(realm.certificate, realm.authority, NULL));
	return realm;
}

static struct gyre_credentials *member(struct realm realm, struct certificate_spec spec)
{
	spec.issuer = spec.issuer ?: realm.authority;
	return credentials_of_certificate(certificate_new(spec), realm.authority, "storage1");
}

#define SPEC(...) ((struct certificate_spec){ .common_name = __VA_ARGS__ })

TEST(a_certificate_names_its_client)
{
	struct realm realm = realm_new(SPEC(NULL));

	check_admitted(realm.server, member(realm, SPEC("alice", "DNS:other")), "alice");
	check_admitted(realm.server, member(realm, SPEC(NULL, "IP:192.0.2.9,URI:spiffe://a/b")),
		       "spiffe://a/b");
	check_kept_out(client_with(realm.server, member(realm, SPEC(NULL))), "names nobody");
	check_kept_out(client_with(realm.server, member(realm, SPEC("a\nb"))), "names nobody");
}

/* Each side's flight then takes more frames than a new RDMA link has credits. */
TEST(a_chain_of_certificates_may_be_long)
{
	struct realm realm = realm_new(SPEC(NULL, .padding = 20 * KIB));
	struct certificate *middle = certificate_new(SPEC(
		"middle", .issuer = realm.authority, .is_authority = true, .padding = 20 * KIB));
	struct client *client;

	check_admitted(realm.server, member(realm, SPEC("alice", .issuer = middle)), "alice");
	client = client_with(realm.server,
			     member(realm, SPEC("bob", .issuer = middle, .padding = 20 * KIB)));
	CHECK_SAYS(client_down(client)->cause, "the certificates take");
}

TEST(each_refusal_of_a_clients_certificate_says_which_it_was)
{
	struct realm realm = realm_new(SPEC(NULL));
	struct server *server = realm.server;
	struct certificate *leaf = certificate_new(SPEC("leaf", .issuer = realm.authority));

	check_kept_out(client_with(server, member(realm, SPEC("alice", .has_expired = true))),
		       "client's certificate is refused: certificate has expired");
	check_kept_out(
		client_with(server, member(realm, SPEC("alice", .issuer = authority_new("x")))),
		"client's certificate is refused: unable to get local issuer");
	check_kept_out(client_with(server, member(realm, SPEC("alice", .issuer = leaf))),
		       "client's certificate is refused: invalid CA");
	check_kept_out(client_with(server, KEYS(ALICE)), "wants a certificate");
	check_kept_out(client_with(server, NULL), "the channel has none");
	check_kept_out(client_with(server_with(KEYS(ALICE)), member(realm, SPEC("alice"))),
		       "wants a key");
	CHECK_EQ(server->opened + server->runs, 0);
}

TEST(a_client_checks_the_servers_certificate_and_its_name)
{
	struct realm expired = realm_new(SPEC(NULL, .has_expired = true));
	struct realm misnamed = realm_new(SPEC("storage1", "DNS:storage2"));
	struct realm nameless = realm_new(SPEC("storage1", "IP:192.0.2.9"));

	CHECK_EQ(logged("has expired or is not valid yet"), 1);
	check_kept_out(client_with(expired.server, member(expired, SPEC("alice"))),
		       "server's certificate is refused: certificate has expired");
	check_kept_out(client_with(misnamed.server, member(misnamed, SPEC("alice"))),
		       "lacks the name \"storage1\"");
	check_kept_out(client_with(nameless.server, member(nameless, SPEC("alice"))),
		       "lacks the name \"storage1\"");
	check_kept_out(client_with(realm_new(SPEC(NULL)).server, member(expired, SPEC("alice"))),
		       "server's certificate is refused: certificate signature failure");
}

TEST(the_servers_name_is_by_default_the_host_that_is_dialled)
{
	if (testing("shm"))
		SKIP("shm:// has no host");

	const char *host = strstr(test_address, "://") + 3;
	int length = (int)(strrchr(host, ':') - host);
	int brackets = *host == '[';
	struct realm right =
		realm_new(SPEC(NULL, text("IP:%.*s", length - 2 * brackets, host + brackets)));
	struct realm wrong = realm_new(SPEC(NULL));
	struct certificate *alice = certificate_new(SPEC("alice", .issuer = right.authority));

	check_admitted(right.server, credentials_of_certificate(alice, right.authority, NULL),
		       "alice");
	check_kept_out(
		client_with(wrong.server, credentials_of_certificate(alice, wrong.authority, NULL)),
		"lacks the name");
}

TEST(a_client_moves_from_a_key_to_a_certificate_and_keeps_its_session)
{
	struct realm realm = realm_new(SPEC(NULL));
	struct gyre_credentials_opts both =
		certificate_opts(realm.certificate, realm.authority, NULL);
	struct gyre_key key = ALICE;

	both.keys = &key;
	both.key_count = 1;
	gyre_server_set_credentials(realm.server->handle, credentials_new(&both));

	struct client *client = client_up(client_with(realm.server, KEYS(key)));
	struct load *load = load_start(client, (struct load_opts){ WORK, 8, 64, 20 * KIB });

	for (unsigned ups = 2; ups <= 3; ups++) {
		CHECK_OK(gyre_channel_set_credentials(client->channel,
						      member(realm, SPEC("alice"))));
		AWAIT(client->ups == ups);
		gyre_server_set_credentials(
			realm.server->handle,
			credentials_of_certificate(realm.certificate, realm.authority, NULL));
		load_advance(load, 50);
	}
	CHECK_EQ(load_stop(load), 0);
	CHECK_EQ(client->sessions + client->downs + realm.server->closed, 1);

	gyre_server_set_credentials(
		realm.server->handle,
		credentials_of_certificate(realm.certificate, authority_new("another"), NULL));
	AWAIT(realm.server->closed);
	CHECK_EQ(realm.server->close_error, -EKEYREVOKED);
}

TEST(a_method_can_be_kept_to_certain_identities)
{
	static const char *const admins[] = { "root", "alice", NULL }, *const nobody[] = { NULL };
	static const char *const only_bob[] = { "bob", NULL };
	const struct gyre_method methods[] = {
		{ .number = WORK, .handler = handle_work },
		{ .number = WORK_IDEMPOTENT, .handler = handle_work, .identities = admins },
		{ .number = HOLD, .handler = handle_work, .identities = nobody },
		{ .number = CUSTOM, .handler = handle_work, .identities = only_bob },
	};
	struct gyre_server_opts opts = server_opts_proving(KEYS(ALICE, BOB, key_new("alic", 3)));

	opts.methods = methods;
	opts.method_count = COUNT_OF(methods);

	struct server *server = server_new(&opts);
	struct client *alice = client_with(server, KEYS(ALICE)),
		      *bob = client_with(server, KEYS(BOB));
	struct client *other = client_with(server, KEYS(key_new("alic", 3)));
	struct call *denied = ask(bob, WORK_IDEMPOTENT, 100 * KIB, 64);

	CHECK_FAILS(denied, -EACCES, GYRE_NOT_RUN);
	CHECK_SAYS(denied->cause, "to other identities");
	CHECK_FAILS(ask(other, WORK_IDEMPOTENT, 64, 64), -EACCES, GYRE_NOT_RUN);
	CHECK_FAILS(ask(alice, CUSTOM, 64, 64), -EACCES, GYRE_NOT_RUN);
	CHECK_FAILS(ask(alice, HOLD, 64, 64), -EACCES, GYRE_NOT_RUN);
	CHECK_FAILS(ask(alice, HOLD_IDEMPOTENT, 64, 64), -ENOSYS, GYRE_NOT_RUN);
	CHECK_EQ(server->runs, 0);
	CHECK(call_succeeds(ask(alice, WORK_IDEMPOTENT, 64, 64)));
	CHECK(call_succeeds(ask(bob, CUSTOM, 64, 64)));
	CHECK(round_trip(alice, 64, 64) && round_trip(other, 64, 64));

	gyre_server_set_credentials(server->handle, NULL);
	CHECK_FAILS(ask(client_with(server, NULL), CUSTOM, 64, 64), -EACCES, GYRE_NOT_RUN);
}

/* A channel whose old identity is refused gives it up, and then shows the token under the new. */
TEST(another_identity_cannot_resume_a_session_even_with_its_token)
{
	struct server *server = server_with(KEYS(ALICE, BOB));
	struct client *client = client_with(server, KEYS(ALICE));
	struct call *held = ask(client, HOLD, 64, 64);

	AWAIT(server->held_count);
	CHECK_OK(gyre_channel_set_credentials(client->channel, KEYS(BOB)));
	server->barred = scheme_of(test_address);
	cut_links(server->address);
	AWAIT(client->error == -EACCES);
	server->barred = NULL;
	CHECK_FAILS(held, -ECONNRESET, GYRE_MAY_HAVE_RUN);
	CHECK_EQ(server->opened, 2);
	CHECK_OK(strcmp(identity_at(server), "bob"));

	/* Alice's handler still runs, and the channel's fence knows that. */
	struct done *fence = fence_start(client, NEVER);

	CHECK(round_trip(client, 64, 64));
	CHECK_EQ(fence->count, 0);
	server_release(server);
	CHECK_OK(done_await(fence));
}
