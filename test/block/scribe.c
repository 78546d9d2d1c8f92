/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writes numbered versions to the slots of a volume, and knows which of them each copy must have.
 * Usage: scribe VOLUME_ID SIZE. It reads a command on each line, and answers with a line.
 *
 *   write ADDRESS   starts to write there, on several threads
 *   halt            stops that; answers with the number of versions that have become durable
 *   check ADDRESS   "right"; "refused" or "silent", if it cannot be read; or what is wrong
 */
#include "support.h"

#include <inttypes.h>
#include <pthread.h>

#define WRITERS     8U
#define SLOT_STRIDE (64U << 10)
#define SLOTS_MAX   1024U
#define WORDS_MAX   4096U
#define BATCH       3U

/* Each word of a slot holds a version. A write that was cut short may leave a mixture. */
struct slot {
	uint64_t sent;    /* the latest version, which is the highest that a copy may have */
	uint64_t durable; /* acknowledged and flushed, and so the lowest */
};

static struct slot slots[SLOTS_MAX];
static unsigned slot_count;
static struct gyre *gyre;
static struct block_id volume;
static struct block_client *writing;
static pthread_t writers[WRITERS];
static _Atomic bool halted;
static _Atomic uint64_t durable_count;

/* Some go round the page cache, and some through it. */
static size_t words_of(unsigned slot)
{
	return (size_t[]){ 512, 625, WORDS_MAX }[slot % 3];
}

static int request(struct block_client *client, enum block_method method, unsigned slot,
		   uint64_t *words, uint32_t flags)
{
	struct iovec data = { words, words ? words_of(slot) * sizeof(*words) : 0 };

	return block_client_call(client, &(struct block_request){
						 .method = method,
						 .flags = flags,
						 .offset = (uint64_t)slot * SLOT_STRIDE,
						 .length = data.iov_len,
						 .data = &data,
						 .data_count = 1,
						 .deadline = gyre_now() + 400 * GYRE_MSEC,
					 });
}

static bool write_version(unsigned slot, uint32_t flags)
{
	uint64_t words[WORDS_MAX];

	slots[slot].sent++;
	for (size_t i = 0; i < WORDS_MAX; i++)
		words[i] = slots[slot].sent;
	return request(writing, BLOCK_WRITE, slot, words, flags) == 0;
}

/* Each has slots of its own. */
static void *keep_writing(void *arg)
{
	unsigned seed = (unsigned)gyre_now();

	while (!halted) {
		unsigned first = (unsigned)rand_r(&seed) % (slot_count / WRITERS - BATCH);
		uint32_t flags = rand_r(&seed) % 4 ? 0 : BLOCK_FUA;
		unsigned batch[BATCH], count = 0;

		for (; count < BATCH; count++) {
			batch[count] = (first + count) * WRITERS + (unsigned)(uintptr_t)arg;
			if (!write_version(batch[count], flags))
				break;
		}
		if (count < BATCH)
			nanosleep(&(struct timespec){ .tv_nsec = 5 * GYRE_MSEC }, NULL);
		if (count == 0 || (!flags && request(writing, BLOCK_FLUSH, 0, NULL, 0) != 0))
			continue;
		durable_count += count;
		while (count-- > 0)
			slots[batch[count]].durable = slots[batch[count]].sent;
	}
	return NULL;
}

static void start_writing(const char *address)
{
	writing = client_open(gyre, address, volume);
	halted = false;
	for (uintptr_t i = 0; i < WRITERS; i++)
		must(-pthread_create(&writers[i], NULL, keep_writing, (void *)i));
	puts("ok");
}

/* The client is kept until its failed writes can no longer land on top of its successor's. */
static void halt(bool for_good)
{
	halted = true;
	for (unsigned i = 0; i < WRITERS; i++)
		pthread_join(writers[i], NULL);
	if (!for_good)
		request(writing, BLOCK_SETTLE, 0, NULL, 0);
	client_close(writing);
	writing = NULL;
}

static void check(struct block_client *client)
{
	uint64_t words[WORDS_MAX];

	for (unsigned slot = 0; slot < slot_count; slot++) {
		const struct slot *model = &slots[slot];
		int error = request(client, BLOCK_READ, slot, words, 0);

		if (error) {
			puts(error == -ESTALE || error == -EMEDIUMTYPE ? "refused"
			     : error == -ETIMEDOUT                     ? "silent"
								       : strerror(-error));
			return;
		}
		for (size_t i = 0; i < words_of(slot); i++) {
			if (words[i] >= model->durable && words[i] <= model->sent)
				continue;
			printf("slot %u has version %" PRIu64 ", not %" PRIu64 " to %" PRIu64 "\n",
			       slot, words[i], model->durable, model->sent);
			return;
		}
	}
	puts("right");
}

int main(int argc, char **argv)
{
	char verb[16], address[GYRE_ADDRESS_MAX];

	if (argc != 3 || !block_id_parse(argv[1], &volume) ||
	    (slot_count = (unsigned)(strtoull(argv[2], NULL, 0) / SLOT_STRIDE)) > SLOTS_MAX)
		errx(2, "give VOLUME_ID and SIZE");
	gyre = runtime_start();
	while (scanf("%15s", verb) == 1) {
		if (strcmp(verb, "halt") == 0) {
			halt(false);
			printf("%" PRIu64 "\n", durable_count);
		} else if (scanf("%287s", address) != 1) {
			break;
		} else if (strcmp(verb, "write") == 0) {
			start_writing(address);
		} else {
			struct block_client *client = client_open(gyre, address, volume);

			check(client);
			client_close(client);
		}
	}
	if (writing)
		halt(true);
	gyre_stop(gyre, 0);
	return EXIT_SUCCESS;
}
