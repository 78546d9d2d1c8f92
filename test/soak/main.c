/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The soak test: random faults under load, then a stopped server. Resident memory, descriptors and
 * free buffers must end where they began, in both processes.
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "soak.h"

/* The heap's arenas and the threads' stacks settle at a page's grain, not at a byte's. */
#define RESIDENT_SLACK_KIB 512

/* A sanitizer holds on to freed memory, so resident size says nothing there. */
extern void __sanitizer_print_stack_trace(void) __attribute__((weak));
#define SANITIZED (__sanitizer_print_stack_trace != NULL)

enum fault {
	FAULT_CUT_CLIENT,
	FAULT_CUT_SERVER,
	FAULT_STARVE_CLIENT,
	FAULT_STARVE_SERVER,
	FAULT_SWITCH_MODES,
	FAULT_PAUSE_SERVER,
	FAULT_RESTART_SERVER,
	FAULT_EVICT_SESSION,
	FAULT_REOPEN_CHANNEL,
	FAULTS,
};

struct usages {
	struct usage client, server;
};

static struct gyre *gyre;
static pid_t server;

static void pause_server(unsigned ms)
{
	kill(server, SIGSTOP);
	sleep_ms(ms);
	kill(server, SIGCONT);
}

static void inflict(enum fault fault)
{
	if (getenv("SOAK_VERBOSE"))
		warnx("fault %d", fault);
	switch (fault) {
	case FAULT_CUT_CLIENT:
		process_act(gyre, ACTION_CUT);
		break;
	case FAULT_CUT_SERVER:
		server_act(ACTION_CUT);
		break;
	case FAULT_STARVE_CLIENT:
		process_act(gyre, ACTION_STARVE);
		break;
	case FAULT_STARVE_SERVER:
		server_act(ACTION_STARVE);
		break;
	case FAULT_SWITCH_MODES:
		process_act(gyre, ACTION_SWITCH_MODE);
		server_act(ACTION_SWITCH_MODE);
		break;
	case FAULT_PAUSE_SERVER:
		pause_server(random_below(1500));
		break;
	case FAULT_RESTART_SERVER:
		server_act(ACTION_RESTART);
		break;
	case FAULT_EVICT_SESSION:
		load_evict_session();
		break;
	default:
		load_reopen_channel();
	}
	load_await_recovery();
	sleep_ms(random_below(200));
}

/* Waits until neither process has a connection, and their control threads have tidied up. */
static struct usages settle(void)
{
	const uint64_t deadline = gyre_now() + PATIENCE;
	struct usages now = { 0 }, before;

	load_stop();
	do {
		if (gyre_now() > deadline)
			FAIL("the client is left with %u links, the server with %u links or "
			     "sessions",
			     now.client.connections, now.server.connections);
		before = now;
		sleep_ms(250);
		now = (struct usages){ process_usage(gyre), server_act(ACTION_NONE) };
	} while (now.client.connections + now.server.connections > 0 ||
		 now.client.descriptors != before.client.descriptors ||
		 now.server.descriptors != before.server.descriptors);
	return now;
}

static bool compare(const char *who, const struct usage *began, const struct usage *ended)
{
	printf("  %s: resident %ld -> %ld KiB, descriptors %u -> %u, free buffers %u -> %u\n", who,
	       began->resident_kib, ended->resident_kib, began->descriptors, ended->descriptors,
	       began->free_buffers, ended->free_buffers);
	return (SANITIZED || ended->resident_kib <= began->resident_kib + RESIDENT_SLACK_KIB) &&
	       ended->descriptors == began->descriptors &&
	       ended->free_buffers == began->free_buffers;
}

static void check_usage(const struct usages *began)
{
	const struct usages ended = settle();
	const bool client_same = compare("client", &began->client, &ended.client);
	const bool server_same = compare("server", &began->server, &ended.server);

	if (!client_same || !server_same)
		FAIL("something has leaked");
}

/* Each fault runs once first, since what is set up on first use is no leak. */
static struct usages warm_up(void)
{
	load_start();
	for (enum fault fault = 0; fault < FAULTS; fault++)
		inflict(fault);
	return settle();
}

static void run_faults(unsigned seconds)
{
	const uint64_t end = gyre_now() + seconds * GYRE_SEC;
	unsigned count;

	load_start();
	for (count = 0; gyre_now() < end; count++)
		inflict(random_below(FAULTS));
	printf("%u faults in %u s\n", count, seconds);
}

static void run_stopped(unsigned seconds)
{
	long before, after;

	load_start();
	load_excuse_failures();
	before = process_usage(gyre).resident_kib;
	kill(server, SIGSTOP);
	sleep_ms(seconds * 1000);
	after = process_usage(gyre).resident_kib;
	kill(server, SIGCONT);
	printf("server stopped for %u s; meanwhile the client went from %ld to %ld KiB\n", seconds,
	       before, after);
	load_await_recovery();
}

static struct ledger *make_ledger(unsigned seconds, char **addresses, unsigned count)
{
	const uint32_t capacity = (seconds + 300) * CALLS_PER_SECOND;
	struct ledger *ledger;
	const size_t size = sizeof(*ledger) + capacity * sizeof(*ledger->calls);

	ledger = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (ledger == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	ledger->capacity = capacity;
	for (size_t i = 0; i < sizeof(ledger->noise); i++)
		ledger->noise[i] = (uint8_t)random();
	for (unsigned i = 0; i < count; i++)
		snprintf(ledger->addresses[i], GYRE_ADDRESS_MAX, "%s", addresses[i]);
	ledger->address_count = count;
	if (count == 0) {
		snprintf(ledger->addresses[0], GYRE_ADDRESS_MAX, "shm://soak-%d", getpid());
		snprintf(ledger->addresses[1], GYRE_ADDRESS_MAX, "tcp://127.0.0.1:0");
		ledger->address_count = 2;
	}
	return ledger;
}

static unsigned parse_seconds(const char *text)
{
	char *end;
	const long seconds = strtol(text, &end, 10);

	if (*end != '\0' || seconds < 1 || seconds > 86400)
		errx(2, "'%s' is not a number of seconds from 1 to 86400", text);
	return (unsigned)seconds;
}

int main(int argc, char **argv)
{
	unsigned fault_seconds, stop_seconds;
	struct ledger *ledger;
	struct usages began;

	if (argc < 3 || argc > 3 + (int)ADDRESSES_MAX)
		errx(2, "usage: soak FAULT_SECONDS STOP_SECONDS [up to 3 addresses to listen on]");
	fault_seconds = parse_seconds(argv[1]);
	stop_seconds = parse_seconds(argv[2]);
	setvbuf(stdout, NULL, _IOLBF, 0);
	srandom((unsigned)getpid());

	ledger = make_ledger(fault_seconds + stop_seconds, argv + 3, (unsigned)argc - 3);
	server = server_spawn(ledger);
	gyre = process_start("client", ledger);
	load_init(gyre, ledger);

	began = warm_up();
	run_faults(fault_seconds);
	check_usage(&began);
	run_stopped(stop_seconds);
	check_usage(&began);
	load_audit();

	server_finish(server);
	MUST(gyre_stop(gyre, PATIENCE));
	return EXIT_SUCCESS;
}
