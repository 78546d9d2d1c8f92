/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Calls three servers, each a process, through a group, and prints named figures.
 * Usage: team slow|hedged|kill|stop SECONDS
 *
 * With slow and hedged, each server delays 5% of its calls by 10 ms. With kill and stop, one gets
 * that signal after a third of the time. All reactors sleep when idle, so two cores will do.
 */
#include "histogram.h"
#include "rig.h"

#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MEMBERS   3U
#define LANES_MAX 64U
#define DELAY_NS  (10 * GYRE_MSEC)

static bool delays;
static struct gyre *gyre;
static struct gyre_group *group;
static struct gyre_policy policy;
static char addresses[MEMBERS][GYRE_ADDRESS_MAX];
static uint64_t started[LANES_MAX], until, failures, sent;
static unsigned lanes, ups;
static struct histogram times;

struct delay {
	struct gyre_request *request;
	struct gyre_timer *timer;
};

static void answer_late(void *arg)
{
	struct delay *delay = arg;

	gyre_reply(delay->request, NULL);
	gyre_timer_destroy(delay->timer);
	free(delay);
}

static void handle(struct gyre_request *request, void *arg)
{
	struct delay *delay = delays && random() % 20 == 0 ? malloc(sizeof(*delay)) : NULL;

	if (!delay) {
		gyre_reply(request, NULL);
		return;
	}
	delay->request = request;
	must(gyre_timer_create(gyre_request_reactor(request), answer_late, delay, &delay->timer));
	must(gyre_timer_start(delay->timer, DELAY_NS, 0));
}

static void start_runtime(void)
{
	char core[16];

	snprintf(core, sizeof(core), "%d", sched_getcpu());
	gyre = rig_start(core, GYRE_MODE_EVENT, "tcp://", 1);
}

static _Noreturn void serve(int out)
{
	struct gyre_method method = { .flags = GYRE_METHOD_IDEMPOTENT, .handler = handle };
	char bound[GYRE_ADDRESS_MAX] = "";
	struct gyre_server_opts opts;
	struct gyre_server *server;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	srandom((unsigned)getpid());
	start_runtime();
	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = &method;
	opts.method_count = 1;
	must(gyre_server_create(gyre, &opts, &server));
	must(gyre_server_listen(server, "tcp://127.0.0.1:0", bound));
	if (write(out, bound, sizeof(bound)) != sizeof(bound))
		err(EXIT_FAILURE, "cannot give the address");
	for (;;)
		pause();
}

static pid_t start_server(char *address)
{
	int ends[2];
	pid_t child = pipe(ends) == 0 ? fork() : -1;

	if (child == 0)
		serve(ends[1]);
	if (child < 0 || close(ends[1]) || read(ends[0], address, GYRE_ADDRESS_MAX) <= 0)
		errx(EXIT_FAILURE, "cannot start a server");
	return child;
}

static void call(uint64_t *lane);

static void count_sent(void)
{
	for (gyre_member_id id = 1; id <= MEMBERS; id++) {
		struct gyre_channel_stats stats;

		must(gyre_channel_stats(gyre_group_channel(group, id), &stats, sizeof(stats)));
		sent += stats.calls;
	}
}

static void on_result(const struct gyre_result *result, void *arg)
{
	uint64_t *lane = arg;

	histogram_add(&times, gyre_now() - *lane);
	failures += result->error != 0;
	if (gyre_now() < until) {
		call(lane);
	} else if (--lanes == 0) {
		count_sent();
		rig_wake();
	}
}

static void call(uint64_t *lane)
{
	*lane = gyre_now();
	must(gyre_group_call(group, &(struct gyre_call){ 0 }, &policy, on_result, lane, NULL));
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	if (event->state == GYRE_CHANNEL_UP && ++ups == MEMBERS)
		rig_wake();
}

static void open_group(void *arg)
{
	struct gyre_channel_opts channel;
	struct gyre_group_opts opts;

	gyre_channel_opts_init(&channel, sizeof(channel));
	channel.on_state = on_state;
	gyre_group_opts_init(&opts, sizeof(opts));
	opts.channel = &channel;
	must(gyre_group_open(gyre_reactor_at(gyre, 0), &opts, &group));
	for (unsigned i = 0; i < MEMBERS; i++)
		must(gyre_group_add(group, i + 1, addresses[i]));
}

static void start_calls(void *arg)
{
	for (unsigned i = 0; i < lanes; i++)
		call(&started[i]);
}

int main(int argc, char **argv)
{
	const char *kind = argc == 3 ? argv[1] : "";
	double seconds = argc == 3 ? strtod(argv[2], NULL) : 0;
	int blow = strcmp(kind, "kill") == 0 ? SIGKILL : strcmp(kind, "stop") == 0 ? SIGSTOP : 0;
	pid_t servers[MEMBERS];

	policy.hedge_percentile = strcmp(kind, "hedged") == 0 ? 93 : 0;
	delays = policy.hedge_percentile || strcmp(kind, "slow") == 0;
	if (!(seconds > 0 && seconds <= 60) || (!delays && !blow))
		errx(2, "give slow, hedged, kill or stop, and up to 60 seconds");
	for (unsigned i = 0; i < MEMBERS; i++)
		servers[i] = start_server(addresses[i]);
	start_runtime();
	gyre_log_set(NULL, NULL, GYRE_LOG_ERROR);
	must(gyre_reactor_post_wait(gyre_reactor_at(gyre, 0), open_group, NULL));
	rig_await();
	lanes = delays ? 4 : LANES_MAX;
	until = gyre_now() + (uint64_t)(seconds * GYRE_SEC);
	must(gyre_reactor_post_wait(gyre_reactor_at(gyre, 0), start_calls, NULL));
	usleep((useconds_t)(seconds * 1e6 / 3));
	kill(servers[0], blow);
	rig_await();
	printf("p99 %.1f\n", histogram_quantile(&times, 0.99) / GYRE_USEC);
	printf("longest %.1f\n", (double)times.max / GYRE_MSEC);
	printf("extra %.2f\n", 100.0 * ((double)sent / (double)times.count - 1));
	printf("failures %u\n", (unsigned)failures);
	gyre_stop(gyre, 0);
	for (unsigned i = 0; i < MEMBERS; i++) {
		kill(servers[i], SIGKILL);
		waitpid(servers[i], NULL, 0);
	}
	return EXIT_SUCCESS;
}
