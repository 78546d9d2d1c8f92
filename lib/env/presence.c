/* SPDX-License-Identifier: BSD-3-Clause */

/* A run's marker is the abstract Unix socket "gyre-run/INCARNATION". */
#include "env/presence.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "env/log.h"

#define BOOT_ID_CHARS 36U
/* The length of a marker's address: a leading NUL, the prefix, and 16 hexadecimal digits. */
#define NAME_BYTES (offsetof(struct sockaddr_un, sun_path) + sizeof("gyre-run/") + 16)

/*
 * Mixes the boot's random id with the namespace's inode number; 0 if either cannot be read. A
 * number is reused only after its namespace has gone, and a marker keeps its namespace alive.
 */
static uint64_t read_place(void)
{
	char boot_id[BOOT_ID_CHARS];
	struct stat namespace;
	FILE *file = stat("/proc/thread-self/ns/net", &namespace) == 0
			     ? fopen("/proc/sys/kernel/random/boot_id", "re")
			     : NULL;

	if (!file)
		return 0;

	size_t length = fread(boot_id, 1, sizeof(boot_id), file);
	uint64_t place = namespace.st_ino;

	fclose(file);
	for (size_t i = 0; i < length; i++)
		place = (place ^ (uint8_t)boot_id[i]) * UINT64_C(0x100000001b3);
	return length == sizeof(boot_id) ? place : 0;
}

static struct sockaddr_un name_of(uint64_t run)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };

	snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "gyre-run/%016" PRIx64, run);
	return name;
}

static bool open_socket(int *fd)
{
	*fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	return *fd >= 0;
}

void presence_init(struct presence *presence, uint64_t run)
{
	struct sockaddr_un name = name_of(run);

	*presence = (struct presence){ .place = read_place(), .marker = -1, .lookup = -1 };
	if (presence->place != 0 && open_socket(&presence->lookup) &&
	    open_socket(&presence->marker) &&
	    bind(presence->marker, (struct sockaddr *)&name, NAME_BYTES) == 0) {
		shutdown(presence->marker, SHUT_RD); /* so that nobody can queue data at it */
		return;
	}
	log_line(GYRE_LOG_NOTICE,
		 "a server cannot show its successor when it has ended (%s), so after a restart "
		 "fences will need gyre_server_vouch()",
		 strerror(errno));
	if (presence->marker >= 0)
		close(presence->marker);
	if (presence->lookup >= 0)
		close(presence->lookup);
	presence->place = 0;
}

void presence_withdraw(struct presence *presence)
{
	if (presence->place != 0)
		close(presence->marker);
	presence->marker = -1;
}

void presence_fini(struct presence *presence)
{
	if (presence->place != 0)
		close(presence->lookup);
}

/* Connecting a datagram socket sends nothing, and only looks the name up. */
bool presence_has_ended(const struct presence *presence, uint64_t run, uint64_t place)
{
	struct sockaddr_un name = name_of(run);

	return place != 0 && place == presence->place &&
	       connect(presence->lookup, (struct sockaddr *)&name, NAME_BYTES) != 0 &&
	       errno == ECONNREFUSED;
}
