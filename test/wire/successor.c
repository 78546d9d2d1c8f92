/* SPDX-License-Identifier: BSD-3-Clause */

/* What a server of a later release needs in order to see that a run of this one has ended. */
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "message.h"
#include "scenes.h"
#include "tape.h"

#define BOOT_ID_CHARS 36U

/* A field of 8 bytes in the WELCOME of a new server, whose incarnation no other test has. */
static uint64_t field_of_new_run(unsigned tag)
{
	struct setting setting = setting_new();

	truly_random = true;

	struct stage *stage = stage_new("named", REAL_SERVER, &setting);

	truly_random = false;
	connects(stage);
	passes(stage, TO_SERVER, "HELLO");
	stage_receive(stage, TO_CLIENT);
	tape_read(stage->tape, TO_CLIENT, "CHALLENGE");
	passes(stage, TO_SERVER, "PROOF");

	struct bytes field = field_of(stage_receive(stage, TO_CLIENT).head, tag);

	CHECK_EQ(field.length, 8);
	return get(field.data, 8);
}

TEST(a_place_is_the_hash_of_the_boot_and_the_network_namespace)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	struct stat namespace;

	CHECK(file);
	CHECK_OK(stat("/proc/self/ns/net", &namespace));

	uint64_t hash = namespace.st_ino;

	for (unsigned i = 0; i < BOOT_ID_CHARS; i++)
		hash = (hash ^ (uint8_t)getc(file)) * UINT64_C(0x100000001b3);
	fclose(file);
	CHECK_EQ(field_of_new_run(TAG_PLACE), hash);
}

TEST(a_run_holds_the_socket_that_its_incarnation_names)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	int length = snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "gyre-run/%016" PRIx64,
			      field_of_new_run(TAG_INCARNATION));
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	CHECK_GE(fd, 0);
	CHECK_OK(connect(fd, (struct sockaddr *)&name,
			 (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)));
	close(fd);
}
