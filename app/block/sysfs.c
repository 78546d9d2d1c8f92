/* SPDX-License-Identifier: BSD-3-Clause */

#include "sysfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

static bool path_of(int fd, const char *name, char *path)
{
	struct stat status;

	if (fstat(fd, &status) != 0)
		return false;
	snprintf(path, PATH_MAX, "/sys/dev/block/%u:%u/%s", major(status.st_rdev),
		 minor(status.st_rdev), name);
	return true;
}

bool sysfs_read(int fd, const char *name, char *text)
{
	char path[PATH_MAX];
	FILE *file = path_of(fd, name, path) ? fopen(path, "re") : NULL;

	if (!file || !fgets(text, SYSFS_TEXT_MAX, file))
		*text = '\0';
	if (file)
		fclose(file);
	text[strcspn(text, "\n")] = '\0';
	return *text != '\0';
}

bool sysfs_read_of_whole(int fd, const char *name, char *text)
{
	char whole[NAME_MAX];

	snprintf(whole, sizeof(whole), "%s%s", sysfs_read(fd, "partition", text) ? "../" : "",
		 name);
	return sysfs_read(fd, whole, text);
}

bool sysfs_place(int fd, char *text)
{
	char path[PATH_MAX];

	return path_of(fd, "", path) && realpath(path, text);
}
