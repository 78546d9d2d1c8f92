/* SPDX-License-Identifier: BSD-3-Clause */

/* The places where Gyre must start: with few hugepages, few cores, no root, and much company. */
#include "fixture.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* More than all the hugepages that this machine has free, or 0 if that would be too much. */
static size_t more_than_the_hugepages(void)
{
	FILE *file = fopen("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", "re");
	char number[32] = "0";

	if (file) {
		CHECK(fgets(number, sizeof(number), file));
		fclose(file);
	}

	size_t pages = strtoul(number, NULL, 10);

	return pages <= 256 ? (pages + 4) * 2 * MIB : 0;
}

ROLE(start_without_hugepages)
{
	struct gyre_opts opts = runtime_opts(more_than_the_hugepages());

	opts.hugepages = GYRE_HUGEPAGES_NEVER;
	CHECK(!pool_stats(runtime_new(&opts)).hugepages);
	CHECK_EQ(logged("hugepages"), 0);

	opts.hugepages = GYRE_HUGEPAGES_AUTO;
	for (unsigned i = 0; i < 2; i++) {
		struct gyre *gyre = runtime_new(&opts);

		CHECK_EQ(strlen(gyre_last_error()), 0);

		struct server *server = server_start(reactor_in(gyre), NULL, NULL);

		CHECK(!pool_stats(gyre).hugepages);
		CHECK(round_trip(client_open(server->reactor, server->address, NULL), MIB, MIB));
		CHECK_EQ(logged("hugepages"), 1);
	}
}

TEST(with_too_few_hugepages_it_runs_on_ordinary_pages_and_says_so_once)
{
	if (!more_than_the_hugepages())
		SKIP("this machine has many hugepages");
	CHECK_OK(child_await(child_start("start_without_hugepages", NULL)));
}

TEST(with_too_few_of_the_required_hugepages_it_says_how_many_are_needed_and_free)
{
	struct gyre_opts opts = runtime_opts(more_than_the_hugepages());
	struct gyre *gyre;

	if (!opts.pool_bytes)
		SKIP("this machine has many hugepages");
	opts.hugepages = GYRE_HUGEPAGES_REQUIRED;
	CHECK_REFUSED(gyre_start(&opts, &gyre), -ENOMEM, text("%zu", opts.pool_bytes / (2 * MIB)));
	CHECK_SAYS(gyre_last_error(), "free");
}

#define NO_NAMESPACE 77

/* Makes a folder of devices in /sys/bus, with one device, and has `watcher` report who opens it. */
static const char *mock_bus(int watcher, const char *bus, const char *device)
{
	const char *devices = text("/sys/bus/%s/devices", bus);

	CHECK_OK(mkdir(text("/sys/bus/%s", bus), 0755));
	CHECK_OK(mkdir(devices, 0755));
	CHECK_OK(mkdir(text("%s/%s", devices, device), 0755));
	CHECK_GE(inotify_add_watch(watcher, devices, IN_OPEN), 0);
	return devices;
}

/* Covers a folder with an empty one, for this process alone, or else ends the process. */
static void hide_folder(const char *folder)
{
	if (unshare(CLONE_NEWNS | (geteuid() == 0 ? 0 : CLONE_NEWUSER)) != 0 ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
	    mount("mock", folder, "tmpfs", 0, NULL) != 0 ||
	    mkdir(text("%s/probe", folder), 0755) != 0)
		_exit(NO_NAMESPACE);
}

ROLE(start_among_devices)
{
	char events[4 * KIB];

	hide_folder("/sys/bus");

	int watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	const char *auxiliary = mock_bus(watcher, "auxiliary", "mlx5_core.sf.2");
	struct gyre_opts opts = runtime_opts(2 * MIB);

	mock_bus(watcher, "pci", "0000:03:00.0");
	mock_bus(watcher, "vmbus", "f8615163-df3e-46c5-913f-f2d2f965ed0e");
	runtime_new(&opts);
	CHECK_EQ(read(watcher, events, sizeof(events)), -1);
	close(open(auxiliary, O_RDONLY | O_CLOEXEC));
	CHECK_GE(read(watcher, events, sizeof(events)), 1);
	close(watcher);
}

TEST(starting_looks_at_no_bus_and_so_probes_no_sub_function)
{
	int status = child_await(child_start("start_among_devices", NULL));

	if (status == NO_NAMESPACE)
		SKIP("it needs a mount namespace");
	CHECK_OK(status);
}

ROLE(start_without_sysfs)
{
	struct gyre_opts opts = runtime_opts(2 * MIB);
	struct gyre *gyre;

	hide_folder("/sys");
	CHECK_REFUSED(gyre_start(&opts, &gyre), -ENOENT, "without /sys/devices/system/cpu");
	CHECK_OK(mkdir("/sys/devices", 0755) || mkdir("/sys/devices/system", 0755) ||
		 mkdir("/sys/devices/system/cpu", 0755));
	CHECK_REFUSED(gyre_start(&opts, &gyre), -ENOENT, "without /sys/module");
	CHECK_OK(umount("/sys"));
	runtime_new(&opts);
}

TEST(a_missing_part_of_sysfs_is_named_and_a_later_start_succeeds)
{
	int status = child_await(child_start("start_without_sysfs", NULL));

	if (status == NO_NAMESPACE)
		SKIP("it needs a mount namespace");
	CHECK_OK(status);
}

ROLE(start_on_one_core)
{
	struct gyre_opts opts = runtime_opts(2 * MIB);
	int core = allowed_core(0);
	struct gyre *gyre;

	opts.cores = text("%d", !core);
	CHECK_REFUSED(gyre_start(&opts, &gyre), -EINVAL, text("core %d", !core));

	opts.cores = NULL;
	gyre = runtime_new(&opts);
	CHECK_EQ(gyre_reactor_count(gyre), 1);
	CHECK_EQ(reactor_stats(gyre_reactor_at(gyre, 0)).core, core);
}

TEST(a_confined_process_keeps_to_its_cores)
{
	cpu_set_t all;

	CHECK_OK(sched_getaffinity(0, sizeof(all), &all));
	CHECK_OK(pin_to(allowed_core(1)));

	struct child *child = child_start("start_on_one_core", NULL);

	CHECK_OK(sched_setaffinity(0, sizeof(all), &all));
	CHECK_OK(child_await(child));
}

ROLE(work_as_an_ordinary_user)
{
	CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0, 0 }));
	become_ordinary_user();

	struct server *server = server_start(reactor_thread(0), NULL, NULL);

	CHECK(round_trip(client_new(server->address, NULL), MIB, MIB));
}

TEST(an_ordinary_user_who_may_lock_no_memory_can_serve_and_call)
{
	CHECK_OK(child_await(child_start("work_as_an_ordinary_user", NULL)));
}

TEST(many_processes_run_at_once)
{
	struct gyre_reactor *reactor = reactor_new();
	struct child *children[8];

	for (size_t i = 0; i < COUNT_OF(children); i++)
		children[i] = child_server();
	for (size_t i = 0; i < COUNT_OF(children); i++) {
		const void *mark = clean_up_mark();

		CHECK(round_trip(client_open(reactor, child_line(children[i]), NULL), 64, 64));
		clean_up_to(mark);
	}
	for (size_t i = 0; i < COUNT_OF(children); i++)
		child_signal(children[i], SIGTERM);
	for (size_t i = 0; i < COUNT_OF(children); i++)
		CHECK_OK(child_await(children[i]));
}

static atomic_bool interrupt_thread_is_slow;
static atomic_int interrupt_epoll = -1;

/* Stands in front of libc's. Only DPDK's interrupt thread calls it. */
int epoll_create(int size)
{
	if (interrupt_thread_is_slow)
		usleep(300000);

	int fd = epoll_create1(0);

	interrupt_epoll = fd;
	return fd;
}

ROLE(start_with_a_slow_interrupt_thread)
{
	struct gyre_opts opts = runtime_opts(8 * MIB);

	interrupt_thread_is_slow = true;
	runtime_new(&opts);
	AWAIT(interrupt_epoll >= 0);
	CHECK_EQ(fcntl(interrupt_epoll, F_GETFD), FD_CLOEXEC);
}

TEST(a_descriptor_that_dpdk_opens_late_is_not_passed_on_by_exec)
{
	CHECK_OK(child_await(child_start("start_with_a_slow_interrupt_thread", NULL)));
}

static atomic_int closed_during_start = -1;

/* Stands in front of libc's. DPDK calls it while it starts. */
int pipe(int ends[2])
{
	int fd = atomic_exchange(&closed_during_start, -1);

	if (fd >= 0)
		close(fd);
	return pipe2(ends, 0);
}

ROLE(start_while_a_descriptor_is_closed)
{
	struct gyre_opts opts = runtime_opts(8 * MIB);
	int kept = open("/dev/null", O_RDONLY);
	int reused = open("/dev/null", O_RDONLY);

	closed_during_start = reused;
	runtime_new(&opts);
	CHECK_EQ(closed_during_start, -1);
	CHECK_EQ(fcntl(reused, F_GETFD), FD_CLOEXEC);
	CHECK_EQ(fcntl(kept, F_GETFD), 0);
}

TEST(a_number_that_dpdk_takes_over_from_another_thread_is_not_passed_on_by_exec)
{
	CHECK_OK(child_await(child_start("start_while_a_descriptor_is_closed", NULL)));
}

/* The EAL starts only once, so a failure that reached DPDK would fail every later round too. */
ROLE(start_with_ever_more_descriptors)
{
	struct gyre_opts opts = runtime_opts(2 * MIB);
	int printed = memfd_create("stderr", MFD_CLOEXEC), real = dup(STDERR_FILENO);
	int lowest_free = dup(STDERR_FILENO), error = -EMFILE;
	unsigned unexplained = 0;
	struct rlimit usual;
	struct gyre *gyre = NULL;

	close(lowest_free);
	opts.cores = text("%d", allowed_core(0));
	CHECK_OK(getrlimit(RLIMIT_NOFILE, &usual));
	dup2(printed, STDERR_FILENO);
	for (int limit = lowest_free; limit < lowest_free + 64 && error == -EMFILE; limit++) {
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)limit, usual.rlim_max });
		error = gyre_start(&opts, &gyre);
		unexplained += error && !strstr(gyre_last_error(), text("-n) above %d", limit));
	}
	CHECK_OK(setrlimit(RLIMIT_NOFILE, &usual));
	dup2(real, STDERR_FILENO);
	CHECK_OK(error);
	CHECK_EQ(strlen(gyre_last_error()), 0);
	CHECK_EQ(unexplained, 0);
	CHECK_EQ(lseek(printed, 0, SEEK_END), 0);
	CHECK_OK(gyre_stop(gyre, 0));
	CHECK(round_trip(pair_new(NULL, NULL).client, 64, 64));
}

TEST(a_start_that_lacks_descriptors_prints_nothing_and_can_be_repeated)
{
	CHECK_OK(child_await(child_start("start_with_ever_more_descriptors", NULL)));
}

/* The pool is lent and never touched. Its 3 million buffers would not fit the EAL's own heap. */
ROLE(start_with_a_huge_pool)
{
	struct gyre_opts opts = runtime_opts(24 * KIB * MIB);
	struct gyre *gyre;

	poison_enable(false);
	shared_runtime();
	opts.small_percent = 95;
	opts.pool_memory = mmap(NULL, opts.pool_bytes, PROT_NONE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	CHECK(opts.pool_memory != MAP_FAILED);
	CHECK_OK(gyre_start(&opts, &gyre));
	CHECK_GE(pool_stats(gyre).small.free, opts.pool_bytes / 100 * 95 / (8 * KIB));
	CHECK_OK(gyre_stop(gyre, 0));
}

TEST(a_later_runtime_can_have_a_huge_pool)
{
	CHECK_OK(child_await(child_start("start_with_a_huge_pool", NULL)));
}
