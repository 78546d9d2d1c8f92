/* SPDX-License-Identifier: BSD-3-Clause */

/* The one message of systemd's sd_notify(3) protocol that a unit with Type=notify waits for. */
#include "readiness.h"

#include "console.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* A name that starts with @ is in the abstract namespace. Any other name is a path. */
static int send_datagram(const char *name, const char *text)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strnlen(name, sizeof(address.sun_path));

	if (length == sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, name, length);
	if (*name == '@')
		address.sun_path[0] = '\0';

	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;

	ssize_t sent = sendto(fd, text, strlen(text), 0, (struct sockaddr *)&address,
			      (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
	int error = sent < 0 ? -errno : 0;

	close(fd);
	return error;
}

void readiness_announce(void)
{
	const char *name = getenv("NOTIFY_SOCKET");
	int error = name && *name ? send_datagram(name, "READY=1") : 0;

	if (error)
		console_say("cannot tell the service manager at %s that the target is ready: %s",
			    name, strerror(-error));
}
