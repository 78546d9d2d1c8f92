/* SPDX-License-Identifier: BSD-3-Clause */

/* upload.c: stores a file as the objects NAME.0, NAME.1 and so on, with many calls in flight. */
#include "store.h"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

static struct gyre_channel *channel;
static const char *prefix;
static struct iovec *pieces; /* one for each call, since a call borrows its iovecs too */
static size_t count, started, stored;
static sem_t finished;

static void on_stored(const struct gyre_result *result, void *arg)
{
	if (result->error || result->status)
		errx(1, "%s", result->error ? result->cause : result->text);
	if (++stored == count)
		sem_post(&finished);
}

/* Starts calls until the channel is full. It runs again, as on_room, when some have completed. */
static void fill(struct gyre_channel *to, void *arg)
{
	for (; started < count; started++) {
		char name[GYRE_ARGS_MAX];
		const struct gyre_call call = {
			.method = PUT,
			.args = name,
			.args_len = (size_t)snprintf(name, sizeof(name), "%s.%zu", prefix, started),
			.payload = &pieces[started],
			.payload_count = 1,
		};
		int error = gyre_call_start(to, &call, on_stored, NULL, NULL);

		if (error == -EAGAIN)
			return;
		must(error);
	}
}

static void begin(void *arg)
{
	fill(channel, NULL);
}

/* Maps a file, registers it for RDMA, and cuts it into pieces. */
static void load(struct gyre *gyre, const char *path)
{
	int fd = open(path, O_RDONLY);
	struct stat file;
	size_t size;
	char *data;

	if (fd < 0 || fstat(fd, &file))
		err(1, "%s", path);
	size = (size_t)file.st_size;
	if (!size)
		errx(1, "%s is empty", path);
	count = howmany(size, OBJECT_MAX);
	pieces = calloc(count, sizeof(*pieces));
	data = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	if (!pieces || data == MAP_FAILED)
		err(1, "%s", path);
	must(gyre_memory_register(gyre, data, size));
	for (size_t i = 0, at = 0; i < count; i++, at += OBJECT_MAX)
		pieces[i] = (struct iovec){ data + at, MIN(size - at, OBJECT_MAX) };
}

int main(int argc, char **argv)
{
	struct gyre_channel_opts opts = channel_opts();
	struct gyre *gyre = start();
	struct gyre_reactor *reactor = gyre_reactor_at(gyre, 0);

	if (argc != 4)
		errx(2, "usage: upload FILE NAME ADDRESS");
	load(gyre, argv[1]);
	prefix = argv[2];
	opts.depth = 8;
	opts.on_room = fill;
	sem_init(&finished, 0, 0);
	must(gyre_channel_open(reactor, argv[3], &opts, &channel));
	must(gyre_reactor_post(NULL, reactor, begin, NULL));
	sem_wait(&finished);
	printf("stored %zu objects\n", stored);
	must(gyre_stop(gyre, GYRE_SEC));
}
