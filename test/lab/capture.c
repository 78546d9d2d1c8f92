/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Both ends of calls whose every part is a known word, over and over. The client captures the
 * packets of its own interface meanwhile, and prints the words that they have.
 *
 * Usage: capture serve ADDRESS, or capture sealed|unsealed ADDRESS INTERFACE
 */
#include <arpa/inet.h>
#include <err.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <gyre/gyre.h>

#define WORD_BYTES 8U
#define BULK_BYTES (256U << 10)

enum part {
	HELLO,
	WELCOME,
	ARGUMENTS,
	INLINE,
	EAGER,
	BULK,
	REPLY,
	PARTS
};

static const char words[PARTS][WORD_BYTES + 1] = { "greeting", "welcomed", "argument", "inlined!",
						   "eagerly!", "bulkbulk", "replying" };
static const char key[GYRE_KEY_BYTES] = "the key of the lab's two guests";
static _Alignas(4096) char parts[PARTS][BULK_BYTES], answer[BULK_BYTES];

static void must(int error)
{
	if (error)
		errx(EXIT_FAILURE, "%s", gyre_last_error());
}

static void reply(struct gyre_request *request, void *arg)
{
	size_t count, length = gyre_request_reply_max(request);
	const struct iovec *buffer = gyre_request_buffer(request, &count);

	for (size_t i = 0; i < count; i++)
		memcpy(buffer[i].iov_base, parts[REPLY], buffer[i].iov_len);
	gyre_reply(request, &(struct gyre_reply){ .payload_len = length });
}

/* It would do without sealing, so the client decides. */
static void serve(struct gyre *gyre, const char *address)
{
	struct gyre_server_opts opts;
	struct gyre_server *server;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = &(struct gyre_method){ .handler = reply };
	opts.method_count = 1;
	opts.key = key;
	opts.link.unsealed = true;
	opts.greeting = parts[WELCOME];
	opts.greeting_len = GYRE_GREETING_MAX;
	must(gyre_server_create(gyre, &opts, &server) ?: gyre_server_listen(server, address, NULL));
	puts("listening");
	fflush(stdout);
	pause();
}

static void make_calls(struct gyre *gyre, const char *address, bool unsealed)
{
	static const size_t sizes[PARTS] = { [INLINE] = 256, [EAGER] = 4096, [BULK] = BULK_BYTES };
	struct gyre_channel_opts opts;
	struct gyre_channel *channel;
	struct gyre_result result;

	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.key = key;
	opts.link.unsealed = unsealed;
	opts.greeting = parts[HELLO];
	opts.greeting_len = GYRE_GREETING_MAX;
	opts.timeout_ns = opts.connect_timeout_ns = 60 * GYRE_SEC;
	must(gyre_memory_register(gyre, parts, sizeof(parts)));
	must(gyre_memory_register(gyre, answer, sizeof(answer)));
	must(gyre_channel_open(gyre_reactor_at(gyre, 0), address, &opts, &channel));
	for (enum part part = INLINE; part <= BULK; part++) {
		struct gyre_call call = {
			.args = parts[ARGUMENTS],
			.args_len = GYRE_ARGS_MAX,
			.payload = &(struct iovec){ parts[part], sizes[part] },
			.payload_count = 1,
			.reply = &(struct iovec){ answer, sizes[part] },
			.reply_count = 1,
		};

		must(gyre_call_blocking(channel, &call, &result, sizeof(result), NULL));
		if (memcmp(answer, parts[REPLY], sizes[part]) != 0)
			errx(EXIT_FAILURE, "a reply is wrong");
	}
}

static int start_capture(const char *interface)
{
	struct sockaddr_ll where = { AF_PACKET, htons(ETH_P_ALL),
				     .sll_ifindex = (int)if_nametoindex(interface) };
	int fd = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, 0);

	if (fd < 0 || where.sll_ifindex == 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ 64 << 20 }, sizeof(int)) != 0 ||
	    bind(fd, (struct sockaddr *)&where, sizeof(where)) != 0)
		err(EXIT_FAILURE, "cannot capture on %s", interface);
	return fd;
}

static void print_words_seen(int fd)
{
	static char packet[64 << 10];
	struct tpacket_stats stats;
	bool seen[PARTS] = { 0 };
	size_t total = 0;

	for (ssize_t length; (length = recv(fd, packet, sizeof(packet), 0)) > 0; total += length) {
		for (enum part part = 0; part < PARTS; part++)
			seen[part] |= memmem(packet, length, words[part], WORD_BYTES) != NULL;
	}
	if (getsockopt(fd, SOL_PACKET, PACKET_STATISTICS, &stats, &(socklen_t){ sizeof(stats) }) ||
	    stats.tp_drops > 0 || total < 2UL * BULK_BYTES)
		errx(EXIT_FAILURE, "the capture has missed packets");
	printf("seen:");
	for (enum part part = 0; part < PARTS; part++)
		printf("%s%s", seen[part] ? " " : "", seen[part] ? words[part] : "");
	putchar('\n');
}

int main(int argc, char **argv)
{
	struct gyre_opts opts;
	struct gyre *gyre;

	if (argc < 3 || argc != (strcmp(argv[1], "serve") == 0 ? 3 : 4))
		errx(2, "give serve ADDRESS, or sealed|unsealed ADDRESS INTERFACE");
	for (size_t at = 0; at < sizeof(parts); at += WORD_BYTES)
		memcpy(&parts[at / BULK_BYTES][at % BULK_BYTES], words[at / BULK_BYTES],
		       WORD_BYTES);
	gyre_opts_init(&opts, sizeof(opts));
	opts.reactor.mode = GYRE_MODE_EVENT;
	must(gyre_start(&opts, &gyre));
	if (argc == 3)
		serve(gyre, argv[2]);

	int fd = start_capture(argv[3]);

	make_calls(gyre, argv[2], strcmp(argv[1], "unsealed") == 0);
	gyre_stop(gyre, GYRE_SEC);
	print_words_seen(fd);
	return EXIT_SUCCESS;
}
