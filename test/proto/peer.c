/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Serves trial.proto and two raw methods, for the tests of Python and gyre-call.
 * Usage: peer ADDRESS [secretive|forbidding] [KEY_OPTION...]. A secretive one has no reflection,
 * and a forbidding one refuses every call.
 */
#include <err.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "keys.h"
#include "service.h"

/* Its status is the first byte of the arguments. */
static void mirror(struct gyre_request *request, void *arg)
{
	struct gyre_reply reply = { .payload_len = gyre_request_payload_len(request) };

	reply.args = gyre_request_args(request, &reply.args_len);
	reply.status = *(const uint8_t *)reply.args;
	gyre_reply(request, &reply);
}

static void fill(struct gyre_request *request, void *arg)
{
	gyre_reply(request, &(struct gyre_reply){ .payload = ordered_bytes(),
						  .payload_len = gyre_request_reply_max(request) });
}

static void forbid(struct gyre_request *request, void *arg)
{
	gyre_reply_error(request, GYRE_CODE_PERMISSION_DENIED, "not for you");
}

/* Its record has a string that is not UTF-8, as proto2 allows. */
static void garble(struct gyre_request *request, const Trial__Sample *unused, void *arg)
{
	Legacy__Record record = LEGACY__RECORD__INIT;
	Trial__Sample sample = TRIAL__SAMPLE__INIT;

	record.label = (char[]){ "\xff\xfe" };
	sample.record = &record;
	trial__trial__echo_high__reply(request, &sample, NULL);
}

static struct keys parse_keys(int argc, char **argv)
{
	static const struct option known[] = { KEYS_OPTIONS, { 0 } };
	struct keys keys = { 0 };

	for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;)
		keys_take(&keys, option, optarg);
	return keys;
}

int main(int argc, char **argv)
{
	struct trial__trial__handlers handlers = trial_handlers;
	const struct gyre_service services[] = { trial__trial__service(&handlers, NULL),
						 trial__second__service(&second_handlers, NULL) };
	const struct gyre_method raw[] = { { .number = 1, .name = "mirror", .handler = mirror },
					   { .number = 2, .handler = fill } };
	const struct keys keys = parse_keys(argc, argv);
	const char *manner = optind + 1 < argc ? argv[optind + 1] : "";
	struct gyre_server_opts server_opts;
	struct gyre_proto_opts proto_opts;
	char bound[GYRE_ADDRESS_MAX];
	struct gyre_server *server;
	struct gyre_opts opts;
	struct gyre *gyre;
	sigset_t stop;

	if (optind == argc)
		errx(2, "give an address");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = GYRE_CORES_UNPINNED;
	gyre_proto_opts_init(&proto_opts, sizeof(proto_opts));
	proto_opts.reflection = strcmp(manner, "secretive") != 0;
	handlers.echo_high = garble;
	gyre_server_opts_init(&server_opts, sizeof(server_opts));
	server_opts.methods = raw;
	server_opts.method_count = 2;
	if (strcmp(manner, "forbidding") == 0)
		server_opts.before_handler = forbid;
	server_opts.credentials = keys_load_or_exit(&keys);
	server_opts.link.unsealed = keys.unsealed;
	if (gyre_start(&opts, &gyre) ||
	    gyre_proto_server_create(gyre, services, 2, &proto_opts, &server_opts, &server) ||
	    gyre_server_listen(server, argv[optind], bound))
		errx(1, "%s", gyre_last_error());
	warnx("listening on %s", bound);
	sigwait(&stop, &(int){ 0 });
	return gyre_stop(gyre, GYRE_SEC) != 0;
}
