/* SPDX-License-Identifier: BSD-3-Clause */

/* An nbdkit plugin that serves a block target: its settings, its start, and NBD's commands. */
#include "client.h"
#include "keys.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#define NBDKIT_API_VERSION 2
#include <nbdkit-plugin.h>

#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL

#define PROBE_NS      (5 * GYRE_SEC)
#define SIZE_NS       GYRE_SEC
#define NBD_BLOCK_MAX (64U << 10)

/* All of nbdkit's connections share it, so a flush or a fence covers every one of them. */
static struct client client = { .mode = GYRE_MODE_EVENT, .timeout_ns = 30 * GYRE_SEC };

static struct keys keys;

static int set_mode(const char *name)
{
	for (client.mode = 0; gyre_mode_name(client.mode); client.mode++) {
		if (strcmp(name, gyre_mode_name(client.mode)) == 0)
			return 0;
	}
	nbdkit_error("mode takes poll, event or adaptive, not '%s'", name);
	return -1;
}

static int set_timeout(const char *text)
{
	char *rest;
	double seconds = strtod(text, &rest);

	if (*rest || !(seconds >= 0.001 && seconds * GYRE_SEC <= GYRE_TIMEOUT_MAX)) {
		nbdkit_error("timeout takes seconds from 0.001 to 3600, not '%s'", text);
		return -1;
	}
	client.timeout_ns = (uint64_t)(seconds * GYRE_SEC);
	return 0;
}

static int set_volume(const char *text)
{
	if (block_id_parse(text, &client.known.volume))
		return 0;
	nbdkit_error("volume takes a UUID, not '%s'", text);
	return -1;
}

static int config(const char *key, const char *value)
{
	static const struct option key_options[] = { KEYS_OPTIONS, { 0 } };
	unsigned core;

	if (strcmp(key, "unsealed") == 0) {
		int unsealed = nbdkit_parse_bool(value);

		keys.unsealed = unsealed > 0;
		return MIN(unsealed, 0);
	}
	for (const struct option *option = key_options; option->name; option++) {
		if (strcmp(key, option->name) == 0 && keys_take(&keys, option->val, value))
			return 0;
	}
	if (strcmp(key, "mode") == 0)
		return set_mode(value);
	if (strcmp(key, "timeout") == 0)
		return set_timeout(value);
	if (strcmp(key, "volume") == 0)
		return set_volume(value);
	if (strcmp(key, "core") == 0) {
		client.core = value;
		return nbdkit_parse_unsigned(key, value, &core);
	}
	if (strcmp(key, "address") != 0) {
		nbdkit_error("there is no parameter '%s'; see nbdkit gyre --help", key);
		return -1;
	}
	if (client.address) {
		nbdkit_error("give one address, or the rails of one target with commas between");
		return -1;
	}
	client.address = value;
	return 0;
}

/* The files are read now, before nbdkit changes its folder or its user. */
static int config_complete(void)
{
	char cause[KEYS_CAUSE_MAX];

	if (!client.address) {
		nbdkit_error("give the target's address, as in address=tcp://192.0.2.1:7000");
		return -1;
	}
	client_take_log();
	client.security.unsealed = keys.unsealed;
	if (keys_load(&keys, &client.security.credentials, cause))
		return 0;
	nbdkit_error("%s", cause);
	return -1;
}

static void unload(void)
{
	gyre_credentials_release(client.security.credentials);
}

/*
 * This is the last moment at which an error reaches the user's terminal. But nbdkit may still fork,
 * and a runtime does not survive that. So a child asks the target, and leaves the answer behind.
 */
static int get_ready(void)
{
	struct block_info *answer = mmap(NULL, sizeof(*answer), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = answer == MAP_FAILED ? -1 : fork();

	if (child < 0) {
		nbdkit_error("cannot start a process to ask the target: %s", strerror(errno));
		return -1;
	}
	if (child == 0) {
		struct block_info info;

		if (client_start(&client) && client_ask(&client, PROBE_NS, &info))
			*answer = info;
		client_stop(&client);
		_exit(EXIT_SUCCESS);
	}
	while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
		continue;
	client.known = *answer;
	munmap(answer, sizeof(*answer));
	if (client.known.block_size <= BLOCK_TRANSFER_MAX)
		return client.known.magic == BLOCK_MAGIC ? 0 : -1;
	nbdkit_error("%s has blocks of more than %u bytes", client.address, BLOCK_TRANSFER_MAX);
	return -1;
}

static int after_fork(void)
{
	return client_start(&client) ? 0 : -1;
}

static void cleanup(void)
{
	client_stop(&client);
}

static void *open_connection(int read_only)
{
	return NBDKIT_HANDLE_NOT_NEEDED;
}

/* NBD fixes the size for each connection. If the target is away, it is the last one known. */
static int64_t get_size(void *handle)
{
	struct block_info info;

	client_ask(&client, MIN(client.timeout_ns, SIZE_NS), &info);
	return (int64_t)info.size;
}

/* NBD can tell of powers of two only. Any length will do, since long requests are split. */
static int block_size(void *handle, uint32_t *minimum, uint32_t *preferred, uint32_t *maximum)
{
	uint32_t least = client.known.block_size;
	uint32_t best = MAX(MAX(client.known.best_size, least), 512);
	bool tellable = powerof2(least) && least <= NBD_BLOCK_MAX;

	*minimum = tellable ? least : 0;
	*preferred = !tellable ? 0 : powerof2(best) && best <= NBD_BLOCK_MAX ? best : NBD_BLOCK_MAX;
	*maximum = tellable ? UINT32_MAX : 0;
	return 0;
}

static int can_write(void *handle)
{
	return !(client.known.features & BLOCK_READ_ONLY);
}

static int can_trim(void *handle)
{
	return block_offers(&client.known, BLOCK_TRIM, 0);
}

static int can_zero(void *handle)
{
	return block_offers(&client.known, BLOCK_ZERO, 0);
}

static int can_fua(void *handle)
{
	return client.known.features & BLOCK_CAN_FUA ? NBDKIT_FUA_NATIVE : NBDKIT_FUA_EMULATE;
}

static int can_multi_conn(void *handle)
{
	return true;
}

/* NBD has few errors, and nbdkit would turn a timeout and the like into EINVAL. */
static int nbd_errno(int error)
{
	switch (error) {
	case -ENOSPC:
	case -EDQUOT:
	case -EFBIG:
		return ENOSPC;
	case -EROFS:
	case -EPERM:
		return EPERM;
	case -ERANGE:
	case -EINVAL:
		return EINVAL;
	default:
		return EIO;
	}
}

static int pass_on(enum block_method method, void *data, uint32_t count, uint64_t offset,
		   uint32_t nbd_flags)
{
	uint32_t flags = (nbd_flags & NBDKIT_FLAG_FUA ? BLOCK_FUA : 0) |
			 (nbd_flags & NBDKIT_FLAG_MAY_TRIM ? BLOCK_MAY_TRIM : 0);
	int error = client_request(&client, method, data, offset, count, flags);

	if (error)
		nbdkit_set_error(nbd_errno(error));
	return error ? -1 : 0;
}

static int do_read(void *handle, void *data, uint32_t count, uint64_t offset, uint32_t flags)
{
	return pass_on(BLOCK_READ, data, count, offset, flags);
}

static int do_write(void *handle, const void *data, uint32_t count, uint64_t offset, uint32_t flags)
{
	return pass_on(BLOCK_WRITE, (void *)data, count, offset, flags);
}

static int do_flush(void *handle, uint32_t flags)
{
	return pass_on(BLOCK_FLUSH, NULL, 0, 0, flags);
}

static int do_trim(void *handle, uint32_t count, uint64_t offset, uint32_t flags)
{
	return pass_on(BLOCK_TRIM, NULL, count, offset, flags);
}

static int do_zero(void *handle, uint32_t count, uint64_t offset, uint32_t flags)
{
	return pass_on(BLOCK_ZERO, NULL, count, offset, flags);
}

static struct nbdkit_plugin plugin = {
	.name = "gyre",
	.longname = "nbdkit plugin for Gyre's block targets",
	.version = GYRE_VERSION,
	.magic_config_key = "address",
	.config_help = "address=ADDRESS  (required) The target, or its rails with commas between.\n"
		       "volume=UUID      The only volume to accept (the first that it sees).\n"
		       "timeout=SECONDS  For each request (30).\n"
		       "mode=MODE        Of the reactor: poll, event or adaptive (event).\n"
		       "core=NUMBER      For the reactor (the one that nbdkit starts on).\n"
		       "key-file=FILE    32 bytes that the target has too; see gyre-keygen.\n"
		       "identity=NAME    That key's name at the target (none).\n"
		       "certificate=FILE In PEM, in place of a key; with the next two.\n"
		       "private-key=FILE Of that certificate.\n"
		       "authority=FILE   Whose signature the target's certificate needs.\n"
		       "server-name=NAME In the target's certificate (its address's host).\n"
		       "unsealed=BOOL    Only authenticate, if the target says so too (false).",
	.unload = unload,
	.config = config,
	.config_complete = config_complete,
	.get_ready = get_ready,
	.after_fork = after_fork,
	.cleanup = cleanup,
	.open = open_connection,
	.get_size = get_size,
	.block_size = block_size,
	.can_write = can_write,
	.can_trim = can_trim,
	.can_zero = can_zero,
	.can_fua = can_fua,
	.can_multi_conn = can_multi_conn,
	.pread = do_read,
	.pwrite = do_write,
	.flush = do_flush,
	.trim = do_trim,
	.zero = do_zero,
};

struct nbdkit_plugin *plugin_init(void);
NBDKIT_REGISTER_PLUGIN(plugin)
