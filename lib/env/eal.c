/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The process's one DPDK EAL. Gyre needs only its heap and its clock: it maps the pool itself and
 * runs its own threads. So the EAL that it starts has no hugepages, devices, files or sockets,
 * and any number of processes of any user can have one.
 */
#include "env/eal.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_alarm.h>
#include <rte_bus.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_log.h>

#include "env/clock.h"
#include "env/cores.h"
#include "env/crypto.h"
#include "env/error.h"
#include "env/log.h"
#include "env/thread.h"

/* What DPDK has open at one time while it starts, with a margin for its drivers. */
#define DESCRIPTORS_NEEDED 16U

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static bool started;     /* eal_start() has succeeded */
static atomic_bool ours; /* Gyre has called rte_eal_init(), which a process can do only once */
static int init_failure; /* the rte_errno with which that call failed, or 0 */

static ssize_t forward_log(void *cookie, const char *text, size_t length)
{
	int shown = (int)(length > 0 && text[length - 1] == '\n' ? length - 1 : length);

	log_line(GYRE_LOG_DEBUG, "DPDK: %.*s", shown, text);
	return (ssize_t)length;
}

/* The identity of an open file. A descriptor's number is none, since numbers are reused. */
struct file {
	bool inheritable; /* it is open, and an exec would pass it on */
	dev_t device;
	ino_t inode;
};

static struct file file_of(int fd)
{
	struct stat status;

	if (fcntl(fd, F_GETFD) != 0 || fstat(fd, &status) != 0)
		return (struct file){ .inheritable = false };
	return (struct file){ true, status.st_dev, status.st_ino };
}

/* DPDK opens a few descriptors that an exec would pass on. Those of the host stay as they are. */
static void close_new_descriptors_on_exec(const struct file before[FD_SETSIZE])
{
	for (int fd = 0; fd < FD_SETSIZE; fd++) {
		struct file now = file_of(fd);

		if (now.inheritable &&
		    (!before[fd].inheritable || now.device != before[fd].device ||
		     now.inode != before[fd].inode))
			fcntl(fd, F_SETFD, FD_CLOEXEC);
	}
}

static int is_eal_library(struct dl_phdr_info *object, size_t size, void *unused)
{
	return strstr(object->dlpi_name, "librte_eal.so") != NULL;
}

/* A shared EAL loads every driver in its folder as it starts. This loads the buses sooner. */
static void load_buses(void)
{
	DIR *folder = dl_iterate_phdr(is_eal_library, NULL) ? opendir(RTE_EAL_PMD_PATH) : NULL;
	char path[PATH_MAX];

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		snprintf(path, sizeof(path), "%s/%s", RTE_EAL_PMD_PATH, entry->d_name);
		if (fnmatch("librte_bus_*.so*", entry->d_name, 0) == 0)
			dlopen(path, RTLD_NOW); /* the EAL will report a failure */
	}
	closedir(folder);
}

/* DPDK 22.11 declares this for drivers alone. Weak, in case a later one stops exporting it. */
__attribute__((weak)) void rte_bus_unregister(struct rte_bus *bus);

static int match_any_bus(const struct rte_bus *bus, const void *unused)
{
	return 0;
}

/*
 * The EAL gives every device that it finds to a driver, and only PCI has a switch. The auxiliary
 * bus would take mlx5's sub-functions, and other buses their own devices; so it is left no bus.
 */
static void remove_buses(void)
{
	struct rte_bus *bus;

	load_buses();
	while (rte_bus_unregister && (bus = rte_bus_find(NULL, match_any_bus, NULL)))
		rte_bus_unregister(bus);
}

static void note_alarm(void *latch)
{
	tsan_acquire(latch);
	latch_open(latch);
}

/* DPDK's interrupt thread opens a descriptor as it starts. An alarm shows that it has done so. */
static void await_interrupt_thread(void)
{
	static struct latch rang;

	latch_init(&rang);
	tsan_release(&rang);
	if (rte_eal_alarm_set(1, note_alarm, &rang) == 0)
		latch_wait(&rang);
}

/* On a thread of its own, since rte_eal_init() pins its caller. */
static void *init_eal(void *unused)
{
	/* Static, because DPDK may keep and reorder its arguments. */
	static char arguments[][24] = { "gyre",
					"--lcores",
					"0@0",
					"--no-huge",
					"-m",
					"128",
					"--no-shconf",
					"--no-pci",
					"--no-telemetry",
					"--iova-mode=va",
					"--log-level=*:error" };
	static char *argv[RTE_DIM(arguments) + 1];
	FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = forward_log });
	struct file before[FD_SETSIZE];

	snprintf(arguments[2], sizeof(arguments[2]), "0@%d", MAX(sched_getcpu(), 0));
	for (size_t i = 0; i < RTE_DIM(arguments); i++)
		argv[i] = arguments[i];
	if (stream)
		rte_openlog_stream(stream);

	for (int fd = 0; fd < FD_SETSIZE; fd++)
		before[fd] = file_of(fd);
	ours = true;
	remove_buses();
	if (rte_eal_init(RTE_DIM(arguments), argv) < 0)
		init_failure = rte_errno > 0 ? rte_errno : EIO;
	else
		await_interrupt_thread();
	close_new_descriptors_on_exec(before);
	return NULL;
}

/* Short of descriptors, rte_eal_init() prints, aborts or leaves drivers out, and has no retry. */
static int check_descriptors(void)
{
	int taken[DESCRIPTORS_NEEDED];
	unsigned count = 0;
	int error = 0;

	while (count < DESCRIPTORS_NEEDED && (taken[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
		count++;
	if (count < DESCRIPTORS_NEEDED)
		error = fail_errno("DPDK needs %u free descriptors to start, and there are %u",
				   DESCRIPTORS_NEEDED, count);
	while (count > 0)
		close(taken[--count]);
	return error;
}

/* Without these folders, rte_eal_init() blames its arguments or VFIO, and cannot be tried again. */
static int check_sysfs(void)
{
	static const char *const folders[] = { "/sys/devices/system/cpu", "/sys/module" };

	for (size_t i = 0; i < RTE_DIM(folders); i++) {
		if (access(folders[i], F_OK) != 0)
			return fail(-ENOENT,
				    "DPDK cannot start without %s; mount it in this chroot or "
				    "container, read-only if you like",
				    folders[i]);
	}
	return 0;
}

static int start_own_eal(void)
{
	cpu_set_t cores;
	pthread_t thread;
	int error = check_descriptors() ?: check_sysfs();

	cores_allowed(&cores);
	if (!error)
		error = thread_start(&thread, "gyre-eal", &cores, init_eal, NULL);
	if (!error)
		pthread_join(thread, NULL);
	return error;
}

static int try_to_start(void)
{
	int error = ours || eal_is_the_hosts() ? 0 : start_own_eal();

	if (init_failure)
		return fail(init_failure < RTE_MIN_ERRNO ? -init_failure : -EIO,
			    "the DPDK EAL did not start: %s; the debug log has DPDK's own words",
			    rte_strerror(init_failure));
	if (!error)
		clock_calibrate();
	return error ?: crypto_start();
}

int eal_start(void)
{
	pthread_mutex_lock(&start_lock);

	int error = started ? 0 : try_to_start();

	started = !error;
	pthread_mutex_unlock(&start_lock);
	return error;
}

bool eal_is_the_hosts(void)
{
	return !ours && rte_lcore_count() > 0;
}
