/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The two ends of a TLS handshake, and an input that edits one flight on its way. They may then
 * fail. But a stranger never gets in, and two ends that finish have the same keys.
 */
#include "transport/secure/tls.h"
#include "fuzz.h"

#define FLIGHTS 4U

enum holder {
	HAS_KEY,
	HAS_CERTIFICATE,
	HAS_WRONG_KEY,
	HOLDERS
};

enum edit {
	EDIT_FLIP,
	EDIT_OVERWRITE,
	EDIT_INSERT,
	EDIT_REMOVE,
	EDIT_CUT,
	EDITS
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct gyre_credentials *credentials[HOLDERS];

static struct gyre_credentials *make_credentials(enum holder holder)
{
	const uint8_t bytes[GYRE_KEY_BYTES] = { holder };
	const struct gyre_key key = { .name = "alice", .bytes = bytes };
	struct gyre_credentials_opts opts;
	struct gyre_credentials *made;

	gyre_credentials_opts_init(&opts, sizeof(opts));
	if (holder == HAS_CERTIFICATE) {
		opts.certificate_file = opts.authority_file = CERTIFICATE_FILE;
		opts.private_key_file = PRIVATE_KEY_FILE;
	} else {
		opts.keys = &key;
		opts.key_count = 1;
	}
	must(gyre_credentials_create(&opts, &made));
	return made;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	for (enum holder holder = 0; holder < HOLDERS; holder++)
		credentials[holder] = make_credentials(holder);
	return 0;
}

/* Returns the flight's new length. */
static uint32_t edit(struct input *input, uint8_t *flight, uint32_t length)
{
	enum edit kind = input_byte(input) % EDITS;
	uint32_t count = input_byte(input);
	uint16_t at;

	input_read(input, &at, sizeof(at));
	at %= length + 1;

	uint32_t behind = length - at;

	switch (kind) {
	case EDIT_FLIP:
		flight[behind > 0 ? at : 0] ^= (uint8_t)count;
		return length;
	case EDIT_OVERWRITE:
		input_read(input, flight + at, MIN(count, behind));
		return length;
	case EDIT_INSERT:
		count = MIN(count, FLIGHT_BYTES_MAX - length);
		memmove(flight + at + count, flight + at, behind);
		input_read(input, flight + at, count);
		return length + count;
	case EDIT_REMOVE:
		count = MIN(count, behind);
		memmove(flight + at, flight + at + count, behind - count);
		return length - count;
	default:
		return at;
	}
}

static void check_agreement(const struct tls *client, const struct tls *server)
{
	check(strcmp(server->client.name, "alice") == 0, "identity", "the client is \"%s\"",
	      server->client.name);
	check(!client->done ||
		      (memcmp(client->seal->out.iv, server->seal->in.iv, GCM_NONCE_BYTES) == 0 &&
		       memcmp(client->seal->in.iv, server->seal->out.iv, GCM_NONCE_BYTES) == 0),
	      "agreement", "the two ends have different secrets");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static uint8_t flight[FLIGHT_BYTES_MAX];
	struct input input = { data, size };
	enum holder at_client = input_byte(&input) % HOLDERS;
	enum holder at_server = input_byte(&input) % HAS_WRONG_KEY;
	unsigned edited = input_byte(&input) % (FLIGHTS + 1);
	struct tls ends[] = {
		{ .credentials = credentials[at_client], .host = "server", .binding.node = { 1 } },
		{ .credentials = credentials[at_server], .is_server = true },
	};
	struct tls *client = &ends[0], *server = &ends[1];
	uint32_t length = 0;

	client->binding.sealed = server->binding.sealed = true;
	for (unsigned turn = 0; !ends[turn % 2].done; turn++) {
		if (tls_step(&ends[turn % 2], flight, &length) != 0)
			break;
		while (turn == edited && input.left > 0)
			length = edit(&input, flight, length);
	}
	if (at_client != at_server)
		check(!client->done && !server->done, "strangers", "a stranger has got in");
	else if (edited == FLIGHTS)
		check(client->done, "no stray error", "%s", gyre_last_error());
	if (client->done || server->done)
		check_agreement(client, server);
	for (unsigned i = 0; i < RTE_DIM(ends); i++) {
		tls_end(&ends[i]);
		seal_free(ends[i].seal);
	}
	return 0;
}
