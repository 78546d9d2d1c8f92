/* SPDX-License-Identifier: BSD-3-Clause */

/* Files that hold secrets. */
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "env/log.h"
#include "transport/secure/credentials.h"

/*
 * systemd hands a service its credential as a file of root's, with an ACL that names the service's
 * user. The mode's group bits are then the ACL's mask, and let no group read the file.
 */
static bool others_can_read(int fd)
{
	struct stat status;

	if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
		return false;

	bool is_credential = status.st_uid == 0 && status.st_gid == 0 &&
			     fgetxattr(fd, "system.posix_acl_access", NULL, 0) > 0;

	return status.st_mode & (is_credential ? S_IROTH : S_IRGRP | S_IROTH);
}

int secret_file_open(const char *path, const char *what, FILE **file)
{
	*file = fopen(path, "re");
	if (!*file)
		return fail_errno("cannot read the %s file %s", what, path);
	setvbuf(*file, NULL, _IONBF, 0); /* a buffer would be freed with the secret in it */
	if (others_can_read(fileno(*file)))
		log_line(GYRE_LOG_WARNING, "other users can read the %s file %s; run: chmod 600 %s",
			 what, path, path);
	return 0;
}

/* Any 32 bytes are a key, so nothing can be stripped from them. What an editor added is named. */
static const char *explain_length(const uint8_t *bytes, size_t length)
{
	if (length >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0)
		return ", and starts with a byte order mark";
	if (length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
		return ", and is text in UTF-16";
	return length > 0 && (bytes[length - 1] == '\n' || bytes[length - 1] == '\r')
		       ? ", and ends with a line break"
		       : "";
}

int secret_file_read_key(const char *path, uint8_t key[GYRE_KEY_BYTES])
{
	uint8_t bytes[8 * GYRE_KEY_BYTES];
	FILE *file;
	int error = secret_file_open(path, "key", &file);

	if (error)
		return error;

	size_t length = fread(bytes, 1, sizeof(bytes), file);

	if (ferror(file))
		error = fail_errno("cannot read the key file %s", path);
	else if (length != GYRE_KEY_BYTES)
		error = fail(
			-EINVAL,
			"the key file %s has %s%zu bytes%s; a key has exactly %u bytes, and is "
			"not text. Make one with gyre-keygen",
			path, length == sizeof(bytes) ? "at least " : "", length,
			explain_length(bytes, length), GYRE_KEY_BYTES);
	else
		memcpy(key, bytes, GYRE_KEY_BYTES);
	explicit_bzero(bytes, sizeof(bytes));
	fclose(file);
	return error;
}
