/* SPDX-License-Identifier: BSD-3-Clause */

#include "block/remote.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

int block_remote_create(const struct block_remote_opts *opts, struct block_remote **result)
{
	const char *name = strchr(opts->address, '#');
	size_t address_size = strlen(opts->address) + 1;

	if (name && strlen(name + 1) >= BLOCK_NAME_MAX)
		return -ENAMETOOLONG;

	struct block_remote *remote =
		malloc(sizeof(*remote) + 2 * address_size + strlen(opts->remedy) + 1);

	if (!remote)
		return -ENOMEM;
	*remote = (struct block_remote){
		.opts = *opts,
		.hello = { .magic = BLOCK_MAGIC },
		.references = 1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.info = opts->known,
	};

	char *rails = memcpy(remote->text, opts->address, address_size);

	rails[strcspn(rails, "#")] = '\0';
	remote->rails = rails;
	remote->opts.address = memcpy(rails + address_size, opts->address, address_size);
	remote->opts.remedy =
		memcpy(rails + 2 * address_size, opts->remedy, strlen(opts->remedy) + 1);
	snprintf(remote->hello.name, sizeof(remote->hello.name), "%s", name ? name + 1 : "");
	if (!block_id_is_set(&opts->known.volume))
		remote->hello.size = opts->known.size;
	gyre_credentials_hold(opts->security.credentials);
	*result = remote;
	return 0;
}

void block_remote_release(struct block_remote *remote)
{
	if (--remote->references > 0)
		return;
	gyre_credentials_release(remote->opts.security.credentials);
	free(remote);
}

bool block_remote_info(struct block_remote *remote, struct block_info *info)
{
	pthread_mutex_lock(&remote->lock);
	*info = remote->info;
	pthread_mutex_unlock(&remote->lock);
	return info->magic == BLOCK_MAGIC;
}

static bool is_another_volume(const struct block_remote *remote, const struct block_info *info,
			      char *cause)
{
	const struct block_info *known = &remote->info;
	bool has_id = block_id_is_set(&info->volume);

	if (block_id_is_set(&known->volume)) {
		if (block_id_equal(&known->volume, &info->volume))
			return false;
		snprintf(cause, BLOCK_CAUSE_MAX,
			 "it serves %s%s, and this client keeps to volume %s",
			 has_id ? "volume " : "a volume without an id",
			 has_id ? block_id_format(&info->volume).text : "",
			 block_id_format(&known->volume).text);
	} else if (known->magic && known->size != info->size) {
		snprintf(cause, BLOCK_CAUSE_MAX,
			 "it has %" PRIu64 " bytes, and this client keeps to a volume of %" PRIu64,
			 info->size, known->size);
	} else if (*remote->hello.name && !has_id) {
		snprintf(cause, BLOCK_CAUSE_MAX, "it is too old to have exports with names");
	} else {
		return false;
	}
	return true;
}

int remote_meet(struct block_remote *remote, const struct block_info *info, char *cause)
{
	int error = 0;

	*cause = '\0';
	pthread_mutex_lock(&remote->lock);
	if (remote->opts.is_mirror) {
		remote->info = *info;
	} else if (is_another_volume(remote, info, cause)) {
		error = -EMEDIUMTYPE;
	} else {
		/* Another client may have heard of growth that this greeting is too old for. */
		uint64_t size = MAX(remote->info.size, info->size);

		remote->info = *info;
		remote->info.size = size;
		error = info->features & BLOCK_STALE ? -ESTALE : 0;
	}
	pthread_mutex_unlock(&remote->lock);
	if (error == -ESTALE)
		snprintf(cause, BLOCK_CAUSE_MAX,
			 "that copy may lack acknowledged writes; its log says how to go on");
	return error;
}

/* A target cannot know whose changes an earlier run has lost, so each client compares `boot`. */
bool remote_accept(struct block_remote *remote, const struct block_request *request, uint64_t boot)
{
	bool flush = request->method == BLOCK_FLUSH;

	/* A mirror's record notices the reboot, and its primary repairs the loss. */
	if (remote->opts.is_mirror)
		return true;
	if (!flush && (!block_method_changes(request->method) || (request->flags & BLOCK_FUA)))
		return true;
	pthread_mutex_lock(&remote->lock);
	remote->lost |= remote->boot != boot && remote->changes > remote->flushed;
	remote->boot = boot;
	if (flush)
		remote->flushed = MAX(remote->flushed, request->mark);
	else
		remote->changes++;

	bool accepted = !flush || !remote->lost;

	pthread_mutex_unlock(&remote->lock);
	return accepted;
}
