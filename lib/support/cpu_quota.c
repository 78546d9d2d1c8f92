/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding the process's cgroup, and reading the CPU quotas from there up. */
#include "cpu_quota.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NS_PER_US 1000U

/* The process's group in the hierarchy that has the CPU controller. */
struct group {
	const char *root;
	int version;              /* of cgroups; 0 if the kernel has none */
	char name[PATH_MAX];      /* as in "/system.slice/a.service" */
	char directory[PATH_MAX]; /* empty until a mount that shows the group is found */
	size_t mount_length;      /* the part of `directory` that is the mount point */
};

/* Gives each line of a file, without its newline, to `take`, until that returns true. */
static int read_lines(const char *directory, const char *name, bool (*take)(char *line, void *arg),
		      void *arg)
{
	char path[PATH_MAX], *line = NULL;
	size_t capacity = 0;

	if (snprintf(path, sizeof(path), "%s/%s", directory, name) >= (int)sizeof(path))
		return -ENAMETOOLONG;

	FILE *file = fopen(path, "re");

	if (!file)
		return -errno;
	while (getline(&line, &capacity, file) > 0) {
		line[strcspn(line, "\n")] = '\0';
		if (take(line, arg))
			break;
	}
	free(line);
	fclose(file);
	return 0;
}

static bool lists_cpu(char *words)
{
	while (words) {
		if (strcmp(strsep(&words, ","), "cpu") == 0)
			return true;
	}
	return false;
}

/* Takes "4:cpu,cpuacct:/name" or "0::/name". Where there are both, version 1 has the controller. */
static bool take_membership(char *line, void *arg)
{
	struct group *group = arg;

	strsep(&line, ":");

	char *controllers = strsep(&line, ":");

	if (!line || (*controllers && !lists_cpu(controllers)))
		return false;
	group->version = *controllers ? 1 : 2;
	snprintf(group->name, sizeof(group->name), "%s", line);
	return group->version == 1;
}

/* In mountinfo, a space, a backslash and the like stand as a backslash and three octal digits. */
static char *unescape(char *path)
{
	char *to = path;

	for (const char *at = path; *at; at++) {
		if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
			*to++ = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
			at += 3;
		} else {
			*to++ = *at;
		}
	}
	*to = '\0';
	return path;
}

/*
 * The rest of a group's name after that of the group `top`, or NULL if it is not within `top`. A
 * name that climbs, as in "/../a", belongs to a group outside the process's cgroup namespace.
 */
static const char *name_within(const char *name, const char *top)
{
	size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);

	if (strncmp(name, top, length) != 0)
		return NULL;

	const char *rest = name + length;

	if ((*rest && *rest != '/') || strcmp(rest, "/..") == 0 || strncmp(rest, "/../", 4) == 0)
		return NULL;
	return strcmp(rest, "/") == 0 ? "" : rest;
}

/* Takes "ID PARENT DEVICE TOP POINT ... - TYPE SOURCE OPTIONS", which shows TOP at POINT. */
static bool take_mount(char *line, void *arg)
{
	struct group *group = arg;
	char *tail = strstr(line, " - cgroup"), *fields[5];

	if (!tail)
		return false;
	if (group->version == 2 ? strncmp(tail, " - cgroup2 ", 11) != 0
				: !lists_cpu(strrchr(tail, ' ') + 1))
		return false;
	for (unsigned i = 0; i < 5; i++)
		fields[i] = strsep(&line, " ");
	if (!line)
		return false;

	const char *rest = name_within(group->name, unescape(fields[3]));
	char directory[PATH_MAX];

	if (!rest || snprintf(directory, sizeof(directory), "%s%s%s", group->root,
			      unescape(fields[4]), rest) >= (int)sizeof(directory))
		return false;
	/* A later mount may cover this one, so the last that shows the group is used. */
	memcpy(group->directory, directory, sizeof(directory));
	group->mount_length = strlen(directory) - strlen(rest);
	return false;
}

/* Takes "QUOTA PERIOD", in microseconds. No quota is "max" in version 2, and "-1" in version 1. */
static bool take_quota(char *line, void *arg)
{
	struct cpu_quota *quota = arg;
	long long quota_us = strtoll(line, &line, 10);

	quota->quota_ns = quota_us > 0 ? (uint64_t)quota_us * NS_PER_US : 0;
	quota->period_ns = strtoull(line, NULL, 10) * NS_PER_US;
	return true;
}

static bool take_period(char *line, void *quota)
{
	((struct cpu_quota *)quota)->period_ns = strtoull(line, NULL, 10) * NS_PER_US;
	return true;
}

static bool take_counter(char *line, void *arg)
{
	struct cpu_quota *quota = arg;
	const char *name = strsep(&line, " ");
	uint64_t value = line ? strtoull(line, NULL, 10) : 0;

	if (strcmp(name, "nr_periods") == 0)
		quota->periods = value;
	else if (strcmp(name, "nr_throttled") == 0)
		quota->throttled_periods = value;
	else if (strcmp(name, "throttled_usec") == 0)
		quota->throttled_ns = value * NS_PER_US;
	else if (strcmp(name, "throttled_time") == 0)
		quota->throttled_ns = value;
	return false;
}

/* Adds the quota of the group in `directory`, if it has one, to those of the groups within it. */
static int add_quota(const char *directory, int version, struct cpu_quota *tightest)
{
	struct cpu_quota own = { 0 };
	int error = read_lines(directory, version == 2 ? "cpu.max" : "cpu.cfs_quota_us", take_quota,
			       &own);

	/* A group for which the controller is not enabled has no such file. */
	if (own.quota_ns == 0)
		return error == -ENOENT ? 0 : error;
	if (version == 1)
		error = read_lines(directory, "cpu.cfs_period_us", take_period, &own);
	if (error || own.period_ns == 0)
		return error ?: -EINVAL;
	read_lines(directory, "cpu.stat", take_counter, &own);
	own.throttled_ns += tightest->throttled_ns;
	tightest->throttled_ns = own.throttled_ns;
	if (tightest->quota_ns == 0 || cpu_quota_cpus(&own) < cpu_quota_cpus(tightest)) {
		*tightest = own;
		snprintf(tightest->group, sizeof(tightest->group), "%s", directory);
	}
	return 0;
}

/* mountinfo still lists a mount that a later one covers, such as a container's fresh /sys. */
static bool is_group(const char *directory)
{
	char path[PATH_MAX];

	return snprintf(path, sizeof(path), "%s/cgroup.procs", directory) < (int)sizeof(path) &&
	       access(path, F_OK) == 0;
}

int cpu_quota_read(const char *root, struct cpu_quota *quota)
{
	struct group group = { .root = root };
	struct cpu_quota tightest = { 0 };
	int error = read_lines(root, "proc/self/cgroup", take_membership, &group);

	*quota = tightest;
	if (error || group.version == 0)
		return error;
	error = read_lines(root, "proc/self/mountinfo", take_mount, &group);
	if (error || !*group.directory)
		return error ?: -ENOENT;

	bool is_visible = is_group(group.directory);

	for (;;) {
		char *last_part = strrchr(group.directory + group.mount_length, '/');

		error = add_quota(group.directory, group.version, &tightest);
		if (error)
			return error;
		if (!last_part)
			break;
		*last_part = '\0';
	}
	*quota = tightest;
	return is_visible || tightest.quota_ns ? 0 : -ENOENT;
}
