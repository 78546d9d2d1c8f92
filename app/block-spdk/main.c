/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * gyre-block-spdk: an SPDK application with Gyre's two modules. It hands the export and the
 * addresses of its command line to the target module, one after another.
 */
#include <spdk/event.h>
#include <spdk/string.h>

#include "console.h"
#include "keys.h"
#include "standard_fds.h"
#include "target/access.h"
#include "target/exports.h"
#include "target/server.h"

enum {
	OPTION_READ_ONLY = 0x1000,
	OPTION_VOUCH,
	OPTION_STATE,
	OPTION_ID,
	OPTION_WRITE_THROUGH,
	OPTION_NO_KEY,
};

static struct export_opts options = { .is_default = true, .unsaved = true };
static bool has_export_options;
static bool vouch, no_key;
static struct keys keys;
static char **next_address; /* ends in NULL */
static char *announcement;  /* a line for each address that is bound */

/* Returns whether the start cannot go on, and has then stopped the application. */
static bool gives_up(int error, const char *cause)
{
	if (error && error != -ESHUTDOWN)
		spdk_app_stop(console_fail(EXIT_FAILURE, "%s", cause));
	return error != 0;
}

static void listen_next(void);

static void listening(int error, const char *bound, void *unused)
{
	if (gives_up(error, bound))
		return;
	announcement = spdk_sprintf_append_realloc(announcement, "listening on %s\n", bound);
	listen_next();
}

static void listen_next(void)
{
	if (*next_address) {
		exports_listen(&(struct listener_opts){ *next_address++, .unsaved = true },
			       listening, NULL);
		return;
	}
	fputs(announcement ?: "", stdout);
	fflush(stdout);
}

static void export_added(int error, const char *cause, void *unused)
{
	if (!gives_up(error, cause))
		listen_next();
}

static void bdev_removed(void)
{
	spdk_app_stop(console_fail(EXIT_FAILURE, "%s has been removed", options.bdev_name));
}

static void add_export(int error, const char *cause, void *unused)
{
	if (gives_up(error, cause) || !options.bdev_name)
		return;
	options.on_removed = bdev_removed;
	exports_add(&options, export_added, NULL);
}

static void start(void *unused)
{
	if (vouch)
		exports_vouch(add_export, NULL);
	else
		add_export(0, NULL, NULL);
}

static void usage(void)
{
	puts("\nusage: gyre-block-spdk --json FILE [OPTION]... [BDEV ADDRESS...]\n"
	     "Exports the bdev at each address, and whatever FILE or JSON-RPC adds.\n"
	     "Beside SPDK's options above:\n"
	     "     --read-only           refuse every change\n"
	     "     --state PATH          keep the volume's record there, as a mirror must\n"
	     "     --id UUID             serve the bdev as this volume, not as its own UUID\n"
	     "     --write-through       state that nothing beneath the bdev has a volatile cache\n"
	     "     --vouch               tell clients that every earlier run has exited\n"
	     "     --no-key              listen beyond loopback and shm although anybody may "
	     "connect\n"
	     "\n" KEYS_SERVER_USAGE "For keys of SPDK's keyring, see gyre_target_set_keys.");
}

static int parse_option(int option, char *value)
{
	if (keys_take(&keys, option, value))
		return 0;
	has_export_options |= option != OPTION_VOUCH && option != OPTION_NO_KEY;
	no_key |= option == OPTION_NO_KEY;
	vouch |= option == OPTION_VOUCH;
	options.read_only |= option == OPTION_READ_ONLY;
	options.write_through |= option == OPTION_WRITE_THROUGH;
	if (option == OPTION_STATE)
		options.state = value;
	if (option == OPTION_ID &&
	    (spdk_uuid_parse(&options.volume, value) != 0 || spdk_uuid_is_null(&options.volume)))
		return console_fail(-EINVAL, "--id takes a UUID, not \"%s\"", value);
	return 0;
}

static int secure(void)
{
	struct block_security security = { keys_load_or_exit(&keys), keys.unsealed };
	bool contradicts = no_key && security.credentials;

	server_secure(&security);
	gyre_credentials_release(security.credentials);
	if (no_key)
		access_allow_no_key();
	return contradicts ? console_fail(EXIT_USAGE, "--no-key contradicts the key or the "
						      "certificate; leave one out")
			   : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	static const struct option own[] = {
		{ "read-only", no_argument, NULL, OPTION_READ_ONLY },
		{ "vouch", no_argument, NULL, OPTION_VOUCH },
		{ "state", required_argument, NULL, OPTION_STATE },
		{ "id", required_argument, NULL, OPTION_ID },
		{ "write-through", no_argument, NULL, OPTION_WRITE_THROUGH },
		{ "no-key", no_argument, NULL, OPTION_NO_KEY },
		KEYS_SERVER_OPTIONS,
		{ 0 },
	};
	struct spdk_app_opts opts;

	standard_fds_fill();
	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "gyre-block-spdk";

	spdk_app_parse_args_rvals_t parsed =
		spdk_app_parse_args(argc, argv, &opts, "", own, parse_option, usage);

	if (parsed != SPDK_APP_PARSE_ARGS_SUCCESS)
		return parsed == SPDK_APP_PARSE_ARGS_HELP ? EXIT_SUCCESS : EXIT_USAGE;
	if (argc - optind == 1 || (argc == optind && has_export_options))
		return console_fail(EXIT_USAGE, "name a bdev and at least one address; see --help");
	if (secure() != EXIT_SUCCESS)
		return EXIT_USAGE;
	if (argc > optind) {
		options.bdev_name = argv[optind];
		next_address = &argv[optind + 1];
	}

	int failed = spdk_app_start(&opts, start, NULL);

	spdk_app_fini();
	free(announcement);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
