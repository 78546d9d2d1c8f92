/* SPDX-License-Identifier: BSD-3-Clause */

/* filestore.c: a server that keeps each object in a file, and answers a put once it is durable. */
#include "store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIECES_MAX (OBJECT_MAX / GYRE_BUFFER_MAX)

static int folder;

/* Moves the first `length` bytes of a request's buffer to or from a file. */
static int transfer(ssize_t (*move)(int, const struct iovec *, int), int fd,
		    struct gyre_request *request, size_t length)
{
	struct iovec pieces[PIECES_MAX];
	size_t count = gyre_request_slice(request, 0, length, pieces, PIECES_MAX);
	ssize_t moved = move(fd, pieces, (int)count);

	if (moved < 0)
		return -errno;
	return (size_t)moved == length ? 0 : -EIO;
}

/* The file gets its name only when it is whole, and link() refuses a name that is taken. */
static int save(struct gyre_request *request, const char *name)
{
	char draft[] = ".draft-XXXXXX";
	int fd = mkstemp(draft);
	int error;

	if (fd < 0)
		return -errno;
	error = transfer(writev, fd, request, gyre_request_payload_len(request));
	if (!error && (fsync(fd) || link(draft, name) || fsync(folder)))
		error = -errno;
	unlink(draft);
	close(fd);
	return error;
}

static int load(struct gyre_request *request, const char *name, size_t *length)
{
	int fd = open(name, O_RDONLY);
	struct stat file;
	int error;

	if (fd < 0)
		return -errno;
	if (fstat(fd, &file)) {
		error = -errno;
	} else if ((size_t)file.st_size > gyre_request_reply_max(request)) {
		error = -EMSGSIZE;
	} else {
		*length = (size_t)file.st_size;
		error = transfer(readv, fd, request, *length);
	}
	close(fd);
	return error;
}

static void handle(struct gyre_request *request, void *arg)
{
	struct gyre_reply reply = { 0 }; /* a NULL payload is sent from the request's buffer */
	const char *name = name_of(request);
	int error;

	if (!name)
		return;
	if (gyre_request_method(request) == PUT)
		error = save(request, name);
	else
		error = load(request, name, &reply.payload_len);
	if (error)
		gyre_reply_error(request, error, "%s: %s", name, strerror(-error));
	else
		gyre_reply(request, &reply);
}

int main(int argc, char **argv)
{
	const uint32_t blocking = GYRE_METHOD_BLOCKING;
	const struct gyre_method methods[] = {
		{ .number = PUT, .handler = handle, .flags = blocking },
		{ .number = GET, .handler = handle, .flags = blocking | GYRE_METHOD_IDEMPOTENT },
	};

	if (argc != 3)
		errx(2, "usage: filestore FOLDER ADDRESS");
	credentials(); /* reads the key now, since its path may be relative */
	folder = open(argv[1], O_RDONLY | O_DIRECTORY);
	if (folder < 0 || fchdir(folder))
		err(1, "%s", argv[1]);
	serve(start(), argv[2], methods, 2);
}
