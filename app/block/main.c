/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-block's command line. */
#include "console.h"
#include "serve.h"
#include "standard_fds.h"
#include "units.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define refuse(...) exit(console_fail(EXIT_USAGE, __VA_ARGS__))

static const char usage[] =
	"usage: gyre-block serve FILE ADDRESS... [OPTION...]\n"
	"\n"
	"Exports a file or a block device until SIGTERM or SIGINT.\n"
	"An ADDRESS is rdma://HOST:PORT, tcp://HOST:PORT or shm://NAME.\n"
	"\n"
	"  --mirror ADDRESS       another gyre-block, which gets every write too; up to 8 of them\n"
	"  --resync               overwrite mirrors that hold unknown data\n"
	"  --drop-mirror ADDRESS  go on without the mirror that was there\n"
	"  --state PATH           the record of the volume's id and this copy's state (FILE.gyre)\n"
	"  --id UUID              serve the file as that volume, as after a move or a restore\n"
	"  --cores LIST           that each get a reactor, as in 0,2-3 (all)\n"
	"  --mode MODE            poll, event or adaptive (adaptive)\n"
	"  --pool SIZE            memory for requests (64m)\n"
	"  --strict-ordering      register RDMA memory without PCIe's relaxed ordering\n"
	"  --read-only            refuse every change\n"
	"  --no-key               listen beyond loopback and shm although anybody may connect\n"
	"  --help, --version\n"
	"\n" KEYS_SERVER_USAGE "SIGHUP has it read these files again.\n";

static enum gyre_mode mode_named(const char *name)
{
	for (enum gyre_mode mode = 0; gyre_mode_name(mode); mode++) {
		if (strcmp(name, gyre_mode_name(mode)) == 0)
			return mode;
	}
	refuse("--mode takes poll, event or adaptive, not '%s'", name);
}

static void add_address(const char **list, const char *address)
{
	unsigned count = 0;

	while (list[count])
		count++;
	if (count == BLOCK_MIRRORS_MAX)
		refuse("a target takes at most %u mirrors", BLOCK_MIRRORS_MAX);
	list[count] = address;
}

static void take_option(struct options *options, int option, const char *word)
{
	uint64_t bytes;

	switch (option) {
	case 'm':
		add_address(options->target.mirrors, optarg);
		break;
	case 'd':
		add_address(options->target.dropped, optarg);
		break;
	case 'R':
		options->target.resync = true;
		break;
	case 's':
		if (!*optarg)
			refuse("--state takes a path, not an empty one");
		options->target.record = optarg;
		break;
	case 'i':
		if (!block_id_parse(optarg, &options->target.id))
			refuse("--id takes a UUID that is not all zeroes, not '%s'", optarg);
		break;
	case 'c':
		if (!*optarg)
			refuse("--cores takes a list such as 0,2-3, not an empty one");
		options->runtime.cores = optarg;
		break;
	case 'M':
		options->runtime.reactor.mode = mode_named(optarg);
		break;
	case 'p':
		if (!parse_size(optarg, 8U << 20, UINT64_C(1) << 40, &bytes))
			refuse("--pool takes a size from 8m to 1024g, not '%s'", optarg);
		options->runtime.pool_bytes = bytes;
		break;
	case 'o':
		options->runtime.relaxed_ordering = false;
		break;
	case 'r':
		options->read_only = true;
		break;
	case 'n':
		options->no_key = true;
		break;
	case 'h':
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	case 'V':
		printf("gyre-block %s\n", gyre_version());
		exit(EXIT_SUCCESS);
	case ':':
		refuse("%s needs a value", word);
	default:
		if (!keys_take(&options->keys, option, optarg))
			refuse("cannot make sense of %s; see gyre-block --help", word);
	}
}

static void require_local(const char *list)
{
	char *copy = strdupa(list);

	for (const char *address; (address = strsep(&copy, ","));) {
		bool is_local;
		int error = gyre_address_is_local(address, &is_local);

		if (error)
			exit(console_fail(error == -EINVAL ? EXIT_USAGE : EXIT_FAILURE, "%s",
					  gyre_last_error()));
		if (!is_local)
			refuse("anybody who reaches %s could use the disk. Run `gyre-keygen "
			       "block.key`, and add --key-file block.key here and at the clients; "
			       "or, to do without a key, add --no-key",
			       address);
	}
}

static void check_keys(const struct options *options)
{
	const struct keys *keys = &options->keys;

	if (options->credentials && options->no_key)
		refuse("--no-key contradicts the key or the certificate; leave one out");
	if (keys->key_dir && options->target.mirrors[0] && !keys->key_file && !keys->certificate)
		refuse("a primary proves itself to its mirrors; give it --key-file or "
		       "--certificate");
	for (char **list = options->addresses; *list && !options->credentials && !options->no_key;
	     list++)
		require_local(*list);
}

int main(int argc, char **argv)
{
	static const struct option known[] = {
		{ "mirror", required_argument, NULL, 'm' },
		{ "drop-mirror", required_argument, NULL, 'd' },
		{ "resync", no_argument, NULL, 'R' },
		{ "state", required_argument, NULL, 's' },
		{ "id", required_argument, NULL, 'i' },
		{ "cores", required_argument, NULL, 'c' },
		{ "mode", required_argument, NULL, 'M' },
		{ "pool", required_argument, NULL, 'p' },
		{ "strict-ordering", no_argument, NULL, 'o' },
		{ "read-only", no_argument, NULL, 'r' },
		{ "no-key", no_argument, NULL, 'n' },
		KEYS_SERVER_OPTIONS,
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	struct options options = { 0 };

	standard_fds_fill();
	gyre_opts_init(&options.runtime, sizeof(options.runtime));
	options.runtime.reactor.mode = GYRE_MODE_ADAPTIVE;
	for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;)
		take_option(&options, option, argv[optind - 1]);

	if (argc - optind < 3 || strcmp(argv[optind], "serve") != 0)
		refuse("give the command serve, a file and an address; see gyre-block --help");
	if (options.read_only && options.target.mirrors[0])
		refuse("a target that is --read-only has nothing to send to a --mirror");
	if (options.target.resync && !options.target.mirrors[0])
		refuse("--resync belongs to the primary, with the --mirror that it is to "
		       "overwrite");
	options.file = argv[optind + 1];
	options.addresses = &argv[optind + 2];
	options.credentials = keys_load_or_exit(&options.keys);
	check_keys(&options);

	int status = serve(&options);

	gyre_credentials_release(options.credentials);
	return status;
}
