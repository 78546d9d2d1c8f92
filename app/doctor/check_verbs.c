/* SPDX-License-Identifier: BSD-3-Clause */

/* Checks that this process can reach a device through verbs, and make a reliable connection's
 * queues. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "checkup.h"

#define DEV_RDMA     "/dev/infiniband"
#define SYSFS_UVERBS "/sys/class/infiniband_verbs"

#define GIVE_THE_DEVICES                                                                           \
	"give the container " DEV_RDMA "\n"                                                        \
	"# in Docker: --device " DEV_RDMA "; in a pod: a resource of an RDMA device plugin"

/* Reports a device file that cannot be opened, and returns whether it has done so. */
static bool report_device_file(struct checkup *checkup, const char *code, const char *name,
			       const char *purpose)
{
	const char *path = survey_format(checkup->survey, DEV_RDMA "/%s", name);
	int fd = open(path, O_RDWR | O_CLOEXEC), error = errno;

	if (fd >= 0) {
		close(fd);
		return false;
	}
	/* A file's mode gives EACCES, and a cgroup's list of devices gives EPERM. */
	checkup_finding(checkup, STOPS, code,
			error == EACCES ? survey_format(checkup->survey, "chmod a+rw %s", path)
					: GIVE_THE_DEVICES,
			"Gyre needs %s for %s: %s.", path, purpose, strerror(error));
	return true;
}

void check_connection_manager(struct checkup *checkup)
{
	if (access("/sys/class/misc/rdma_cm", F_OK) < 0 && access(DEV_RDMA "/rdma_cm", F_OK) < 0)
		checkup_finding(
			checkup, STOPS, "no-rdma-cm", "modprobe rdma_ucm",
			"The kernel lacks the connection manager, through which Gyre connects.");
	else
		report_device_file(checkup, "no-rdma-cm", "rdma_cm", "its connections");
}

/* The name of the device's file, as "uverbs0"; or NULL if the kernel has none. */
static const char *uverbs_name(struct survey *survey, const char *device)
{
	GPtrArray *names = survey_list(survey, SYSFS_UVERBS);
	const char *name;

	list_for_each(name, names)
		if (!strcmp(survey_read(survey, SYSFS_UVERBS "/%s/ibdev", name), device))
			return name;
	return NULL;
}

static const char *fix_for(int error)
{
	if (error == ENODEV)
		return "apt-get install ibverbs-providers  # where Gyre runs, new enough for the "
		       "kernel's driver";
	if (error == EAGAIN)
		return "raise rdma.max in the process's cgroup";
	return error == ENOMEM ? "ulimit -l unlimited" : "see dmesg";
}

static void report_unopened(struct checkup *checkup, const struct port *port)
{
	const char *name = uverbs_name(checkup->survey, port->device);

	if (!name)
		checkup_finding(checkup, STOPS, "no-verbs", "modprobe ib_uverbs",
				"The kernel has %s, but does not offer it to programs.",
				port->name);
	else if (report_device_file(checkup, "no-verbs", name, port->name))
		return;
	else if (port->open_error == ENODEV)
		checkup_finding(checkup, STOPS, "no-verbs", fix_for(ENODEV),
				"The kernel has %s, but libibverbs does not find it.", port->name);
	else
		checkup_finding(checkup, STOPS, "no-verbs", fix_for(port->open_error),
				"%s cannot be opened: %s.", port->name, strerror(port->open_error));
}

void report_unsupported(struct checkup *checkup, const struct port *port)
{
	checkup_finding(
		checkup, STOPS, "unsupported-device",
		"use tcp:// addresses, or an InfiniBand, RoCE or iWARP adapter",
		"%s has no reliable connections (RC), which Gyre's RDMA needs. AWS's EFA and "
		"Cisco's usNIC are such devices.",
		port->name);
}

void check_verbs(struct checkup *checkup, const struct port *port)
{
	if (port->open_error)
		report_unopened(checkup, port);
	else if (port->queue_error)
		checkup_finding(checkup, STOPS, "no-verbs", fix_for(port->queue_error),
				"%s opens, but refuses a queue pair: %s.", port->name,
				strerror(port->queue_error));
}
